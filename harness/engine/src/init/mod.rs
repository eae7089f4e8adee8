//! Writes a first backend.

mod adapters;
mod candidates;
mod change;
mod column;
mod copies;
mod draft;
mod existing;
mod file;
mod internal;
mod labels;
mod parameters;
mod program;
mod reads;
mod schema;
mod selection;
mod trial;
mod usual;
mod writes;

use crate::{Error, Result};
use existing::Existing;
use program::Requests;
use staleproof_core::error::Doing;
use staleproof_core::halt::Halt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const BACKEND_FILE: &str = "staleproof.toml";

/// The language of an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// With the standard library's `sqlite3`.
    Python,
    /// With better-sqlite3.
    Node,
    /// With rusqlite.
    Rust,
}

/// A first backend, to be written into a folder.
pub struct Scaffold {
    kind: Kind,
    halt: Halt,
    shows_values: bool,
}

enum Kind {
    Adapter(Language),
    Existing(Existing),
}

impl Scaffold {
    /// An adapter and a backend file that pass as they are.
    pub fn adapter(language: Language) -> Self {
        Scaffold { kind: Kind::Adapter(language), halt: Halt::default(), shows_values: false }
    }

    /// A backend file that tests a command on copies of a database. It writes to `table`, or else
    /// to each table that changes the command's output.
    pub fn command(database: &Path, words: &[String], table: Option<&str>) -> Self {
        let existing = Existing {
            database: database.into(),
            words: words.into(),
            table: table.map(Into::into),
            requests: Requests::None,
        };
        Scaffold { kind: Kind::Existing(existing), halt: Halt::default(), shows_values: false }
    }

    /// The [`command`](Self::command) starts an HTTP server, from which to get these paths.
    pub fn http(self, paths: &[String]) -> Self {
        self.requesting(Requests::Http(paths.into()))
    }

    /// The [`command`](Self::command) starts an MCP server. Each call is `TOOL` or `TOOL=JSON`;
    /// with none, those of its tools are called that read and need no argument.
    pub fn mcp(self, calls: &[String]) -> Self {
        self.requesting(Requests::Mcp(calls.into()))
    }

    fn requesting(mut self, requests: Requests) -> Self {
        if let Kind::Existing(existing) = &mut self.kind {
            existing.requests = requests;
        }
        self
    }

    /// With `true`, its messages may show values from the database. The file never holds one.
    pub fn show_values(self, shows_values: bool) -> Self {
        Scaffold { shows_values, ..self }
    }

    /// Raising this flag ends the trial runs.
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Scaffold { halt: Halt::on(flag), ..self }
    }

    /// Returns what it did, in words. It overwrites nothing.
    pub fn write(&self, folder: &Path) -> Result<String> {
        let (reader, files) = match self.kind {
            Kind::Adapter(language) => adapters::of(language, folder),
            Kind::Existing(_) => Default::default(),
        };
        let mut names = files.iter().map(|(name, _)| *name).chain([BACKEND_FILE]);
        if let Some(name) = names.find(|name| folder.join(name).exists()) {
            return Err(Error::Usage(format!("{name} exists already; nothing was written")));
        }
        let mut told = Vec::new();
        let backend = match &self.kind {
            Kind::Adapter(_) => format!("{reader}\n{}", adapters::DATABASE),
            Kind::Existing(existing) => {
                existing.backend_file(folder, &self.halt, self.shows_values, &mut told)?
            }
        };
        for (name, text) in [(BACKEND_FILE, &*backend)].iter().chain(&files) {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, text))
                .doing("write", name)?;
            told.push(format!("wrote {name}"));
        }
        Ok(staleproof_core::text::inert(&told.join("\n")))
    }
}
