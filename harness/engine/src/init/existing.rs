//! Drafts a backend file for a program, from its command and the requests that the user names.

use super::credentials::{is_credential, split_scheme};
use super::own_write::Candidate;
use super::program::{self, Requests};
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::error::Doing;
use std::path::PathBuf;

#[derive(Default)]
pub struct Existing {
    pub words: Vec<String>,
    pub database: Option<PathBuf>,
    pub table: Option<String>,
    pub requests: Requests,
    /// Command lines.
    pub writes: Vec<String>,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
}

impl Existing {
    pub fn draft(&self, trial: &mut Trial) -> Result<()> {
        trial.file.requests = self.requests.listed(&mut trial.file.credentials)?;
        self.add_headers(trial)?;
        let commands = program::writing_commands(&self.writes, &self.words)?;
        let is_told_path = program::names_copy(&self.words);
        if is_told_path {
            self.start_from_given(trial)?;
        }
        let mut tools = Vec::new();
        // Only under an overlay is it safe to call a tool whose effects are unknown.
        let tries_tools = !is_told_path && self.table.is_none();
        if let Requests::Mcp(calls) = &self.requests
            && (calls.is_empty() || tries_tools)
        {
            tools = trial.list_tools()?;
            if calls.is_empty() {
                trial.choose_reading_tools(&tools, tries_tools)?;
            }
        }
        let writing_tools = if tries_tools { trial.writing_tools(&tools) } else { Vec::new() };
        if !is_told_path {
            trial.file.own_writes = Trial::first_calls(&writing_tools);
            trial.file.own_writes.extend(commands.iter().flat_map(Candidate::all_forms));
            trial.discover(self.database.as_deref())?;
            trial.file.own_writes.clear();
        }
        trial.choose_reads()?;

        let mut candidates = commands.clone();
        if !writing_tools.is_empty() {
            candidates.extend(trial.tool_candidates(&writing_tools)?);
        }
        if !candidates.is_empty() {
            trial.steady_reads()?;
            let tried = trial.try_own_writes(&candidates)?;
            trial.require_commands(&commands, &tried)?;
            if trial.keep_own_writes(tried) {
                return trial.prune();
            }
        }
        trial.draft_sql(self.table.as_deref())
    }

    fn start_from_given(&self, trial: &mut Trial) -> Result<()> {
        let from = self.database.as_ref().ok_or_else(|| {
            Error::Usage(
                "a command with {db} or {dir} needs --db; or give the command as you usually type it".into(),
            )
        })?;
        let database = trial.folder.join(from);
        database.metadata().doing("read", &database)?;
        trial.file.name = database.file_name().unwrap_or_default().to_string_lossy().into();
        trial.start_from(&database, from.clone())
    }

    fn add_headers(&self, trial: &mut Trial) -> Result<()> {
        for (header, number) in self.headers.iter().zip(1..) {
            // The text itself may be a secret.
            let (name, value) = header.split_once(':').ok_or_else(|| {
                Error::Usage(format!("header number {number} must be \"Name: value\""))
            })?;
            let (name, mut value) = (name.trim(), value.trim().to_owned());
            let (scheme, rest) = split_scheme(name, &value);
            if is_credential(name, rest) {
                value = format!("{scheme}{}", trial.file.credentials.keep(name, rest));
            }
            trial.file.headers.insert(name.into(), value.into());
        }
        Ok(())
    }
}
