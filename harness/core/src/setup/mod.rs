//! A backend that has passed its set-up check, and what all workers share about it.

pub(crate) mod base;
mod cache;
mod effects;
mod first_start;
mod pace;
mod restart;
mod serial;
pub(crate) mod template;
mod workspace;

pub(crate) use cache::Cache;
pub use effects::Effects;
pub(crate) use first_start::FirstStart;
pub(crate) use restart::{EndState, Restart};
pub(crate) use serial::{SerialCall, SerialRun};

pub(crate) use workspace::Workspace;

use crate::backend::{BackendSpec, How, NamedWrite, WriterKind};
use crate::catalogue::Profile;
use crate::contract::Contract;
use crate::database::Journal;
use crate::driver::Capabilities;
use crate::error::Result;
use crate::halt::Halt;
use crate::scenario::{Scenario, Symptom};
use crate::schedule::{Action, Start, WriterStep};
use crate::text::excerpt;
use crate::{Fault, catalogue};
use staleproof_model::{Outcome, Read, ReadKind, Request, Table};
use std::sync::Arc;
use std::time::Duration;
use template::Template;

pub struct Setup {
    pub backend: BackendSpec,
    pub capabilities: Capabilities,
    /// The backend's contract, less the faults that cannot reach it here.
    pub(crate) contract: Contract,
    /// What had to be left out, and why.
    pub notes: Vec<String>,
    pub halt: Halt,
    /// Whether states are learnt from the files, since the rows alone do not tell them.
    pub(crate) learns_states: bool,
    /// Whether the starting database is sound, so that damage can be laid on a write.
    pub(crate) checks_integrity: bool,
    pub(crate) effects: effects::Effects,
    /// Set if the program makes or migrates its database.
    pub(crate) first_start: Option<FirstStart>,
    /// The writes that may commit a while after their replies.
    pub(crate) late_writes: std::collections::BTreeSet<String>,
    /// What was first seen to vary on one state.
    pub(crate) variation: std::sync::OnceLock<crate::answers::Variation>,
    pub(crate) pace: pace::Pace,
    /// How many windows the reads had in the set-up check.
    pub(crate) quiet_windows: usize,
    /// None of them took a snapshot there.
    pub(crate) skips_snapshots: bool,
    /// It works with no call: it has a virtual clock, or watches files.
    pub(crate) works_in_background: bool,
    /// Whether child processes are traced.
    pub(crate) traced: bool,
    /// Whether the reader's file operations are visible, so that calls can be paused.
    pub(crate) pauses: bool,
    pub(crate) has_helper: bool,
    /// How long a call may take.
    pub(crate) timeout: Duration,
    /// Enough to tell a hang that is already known from an answer.
    pub(crate) brief_timeout: Duration,
    /// Whether the reader looks at file times.
    pub(crate) reads_times: bool,
    /// The rows that an existing database already holds.
    pub(crate) existing_rows: Table,
    /// A query for every stored text, where the schema allows one.
    pub(crate) texts_query: Option<String>,
    pub(crate) base: crate::image::Image,
    pub(crate) templates: Cache<(usize, usize, bool), Template>,
    /// What each read gave on a clean copy, by the copy's digest and the read.
    pub(crate) outputs: Cache<(String, String), Outcome>,
    /// By their steps, and by which run of those it was.
    pub(crate) serial_runs: Cache<(String, usize), SerialRun>,
    /// By their states and tasks, and by which run of those it was.
    pub(crate) restarts: Cache<(String, usize), Restart>,
    pub(crate) idle_workspaces: std::sync::Mutex<Vec<Workspace>>,
}

impl Setup {
    pub(crate) fn template(&self, start: &Start) -> Result<Arc<Template>> {
        if let (true, Some(first)) = (start.first, &self.first_start) {
            return Ok(Arc::new(Template::of(first.image.clone(), self)));
        }
        let start = &self.effective(*start);
        let key = (start.rows, start.width, start.rollback_journal);
        if let Some(template) = self.templates.get(&key) {
            return Ok(template);
        }
        let template = template::build(self, start)?;
        let bytes = template.image.size();
        Ok(self.templates.insert(key, template, bytes))
    }

    pub fn profile(&self) -> Profile {
        let Setup { backend, contract, capabilities, .. } = self;
        let write = |write: &NamedWrite| catalogue::Write {
            name: write.name.clone(),
            is_readers: matches!(write.how, How::Reader),
        };
        Profile {
            reads: contract.reads.clone(),
            writes: backend.writes.iter().map(write).collect(),
            own_writes: self.effects.own_writes.clone(),
            first_start: self.first_start.as_ref().map(|first| catalogue::FirstStart {
                steps: first.steps.clone(),
                is_in_base: first.is_in_base,
            }),
            instances: backend.instances(),
            faults: contract.faults.clone(),
            stale_for: contract.stale_for,
            refuses_writes: contract.refuses_writes,
            close_is_final: contract.close_is_final,
            uses_wal: self.uses_wal(),
            has_rows: self.has_rows(),
            is_append_only: self.is_append_only(),
            has_application: backend.writer.is_some(),
            pauses: self.pauses,
            in_process: capabilities.shares_process,
            is_persistent: capabilities.is_persistent,
            concurrent: capabilities.concurrent,
            works_in_background: self.works_in_background,
            skips_snapshots: self.skips_snapshots,
        }
    }

    pub fn uses_wal(&self) -> bool {
        self.backend.database.journal == Journal::Wal
    }

    pub(crate) fn effective(&self, start: Start) -> Start {
        Start { rollback_journal: start.rollback_journal || !self.uses_wal(), ..start }
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.backend.workload.has_rows(&self.backend.database)
    }

    pub(crate) fn is_append_only(&self) -> bool {
        self.has_rows() && !self.backend.workload.deletes(&self.backend.database)
    }

    pub(crate) fn write(&self, name: &str) -> Option<&How> {
        self.backend.writes.iter().find(|write| write.name == name).map(|write| &write.how)
    }

    /// Whether the program's own code makes it.
    pub(crate) fn is_own_write(&self, name: &str) -> bool {
        self.backend.writes.iter().any(|write| write.name == name && write.is_own())
    }

    pub(crate) fn has_own_writes(&self) -> bool {
        self.backend.writes.iter().any(NamedWrite::is_own)
    }

    /// In a write of its own, or as it first starts.
    pub(crate) fn program_writes(&self) -> bool {
        self.has_own_writes() || self.first_start.is_some()
    }

    pub(crate) fn can_crash(&self) -> bool {
        self.traced && self.program_writes()
    }

    /// With none, only the first start is tested.
    pub(crate) fn has_writes(&self) -> bool {
        self.has_rows() || !self.backend.writes.is_empty()
    }

    /// The query with this name, or else with this number, counted from 1.
    pub(crate) fn query(&self, name: &str) -> Option<&'static str> {
        let name = self.shown_name(name);
        let mut all = self
            .contract
            .reads
            .iter()
            .filter_map(|kind| if let ReadKind::Query(it) = kind { Some(*it) } else { None });
        all.clone()
            .find(|known| *known == name)
            .or_else(|| all.nth(name.parse::<usize>().ok()?.checked_sub(1)?))
    }

    /// A scenario may spell a query out, secrets and all.
    fn shown_name<'a>(&self, name: &'a str) -> &'a str {
        let mut names = self.backend.driver.full_names().iter();
        names.find(|(full, _)| *full == name).map_or(name, |(_, shown)| shown)
    }

    /// What a saved finding showed.
    pub fn recorded_symptom(&self, scenario: &Scenario) -> Option<Symptom> {
        let symptom = scenario.finding.clone()?;
        let request = symptom.request.as_deref().map(|name| self.shown_name(name).into());
        Some(Symptom { request, ..symptom })
    }

    /// The database's file name.
    pub fn file(&self) -> &str {
        &self.backend.database.file
    }

    /// Whether a scenario's expectations apply to this backend.
    pub fn is_bound_by(&self, scenario: &Scenario) -> bool {
        let file = |name: &str| std::path::Path::new(name).file_name().map(ToOwned::to_owned);
        scenario.backend.as_ref().is_none_or(|name| file(name) == file(&self.backend.name))
    }

    /// Why a scenario cannot run on this backend, if it cannot. One that names the backend may go
    /// beyond its contract, to pin a known limit.
    pub fn obstacle(&self, scenario: &Scenario) -> Option<String> {
        let schedule = &scenario.schedule;
        let beyond_contract = scenario.backend.is_some() && self.is_bound_by(scenario);
        let allowed = |fault: &Fault| {
            (*fault == Fault::RollbackJournal && !self.uses_wal())
                || self.contract.has(*fault)
                || (beyond_contract && !self.backend.contract.has(*fault))
        };
        if let Some(fault) = Fault::all_in(schedule).into_iter().find(|fault| !allowed(fault)) {
            return Some(format!("needs the fault {fault}"));
        }
        if schedule.start.first && self.first_start.is_none() {
            return Some("needs a program that makes or migrates its database".into());
        }
        let expects =
            self.is_bound_by(scenario) && schedule.steps.iter().any(|step| !step.expect.is_empty());
        let minds_time = schedule.steps.iter().any(|step| matches!(step.action, Action::Clock(_)));
        if expects && scenario.backend.is_none() && self.contract.stale_for.is_some() && !minds_time
        {
            return Some("expects answers with no lag".into());
        }
        let lacks = |name: &str| {
            self.write(name).is_none().then(|| format!("needs the write {}", excerpt(name, 100)))
        };
        schedule.steps.iter().find_map(|step| match &step.action {
            Action::Clock(_) if !self.traced => Some("needs a traced reader, for its clock".into()),
            _ if step.until.is_some() && !self.pauses => Some("needs pause points".into()),
            Action::Reader(_, Request::Read(Read::Query(name))) => self
                .query(name)
                .is_none()
                .then(|| format!("needs the query {}", excerpt(name, 100))),
            Action::Reader(_, Request::NamedWrite { name, .. }) => lacks(name),
            Action::Writer(_, write @ (WriterStep::Commit { .. } | WriterStep::Spill(_))) => {
                match write.named() {
                    Some((name, _)) => lacks(name),
                    // Other writes would take the place of its edits, and give other answers.
                    None if !self.has_writes() => Some("needs a write".into()),
                    None => (expects && (!self.has_rows() || self.is_append_only()))
                        .then(|| "needs `put` and `delete`".into()),
                }
            }
            Action::Reader(_, Request::Read(read))
                if !self.contract.reads.contains(&read.kind()) =>
            {
                Some(format!("needs the read {}", read.kind()))
            }
            _ => None,
        })
    }

    /// What a finding records, so that a replay can tell what has changed since.
    pub fn identity(&self) -> Vec<(String, String)> {
        let versions = [
            ("staleproof", env!("CARGO_PKG_VERSION").into()),
            ("sqlite", rusqlite::version().into()),
        ];
        let digests = self
            .backend
            .digests
            .iter()
            .map(|(name, digest)| (format!("sha256:{name}"), digest.clone()));
        versions.into_iter().map(|(name, value)| (name.into(), value)).chain(digests).collect()
    }

    /// Whether `[writer]` plays this writer.
    pub(crate) fn is_application(&self, writer: u8) -> bool {
        WriterKind::of(&self.backend, writer, false) == WriterKind::Application
    }
}
