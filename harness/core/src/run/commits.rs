//! Learns from the files what a call has committed, and checks each such state.

use super::disk::Disk;
use super::ledger::Ledger;
use crate::backend::How;
use crate::error::Result;
use crate::evidence::Observation;
use crate::schedule::{Caller, Operation, WriterStep};
use crate::scratch::{Recovered, broken_invariants};
use crate::setup::Setup;
use crate::sql::damage;
use staleproof_intercept::Role;
use staleproof_model::Tick;
use std::path::Path;

/// How many commits the files may have to tell of, in one call.
#[derive(Clone, Copy, PartialEq)]
pub enum Commits {
    None,
    /// It is the harness's own SQL.
    One,
    /// It is the user's code, which is stopped after each.
    Any,
}

impl Commits {
    pub fn of(setup: &Setup, caller: Caller, operation: &Operation) -> Self {
        match operation {
            _ if !setup.learns_states => Commits::None,
            Operation::Write(_) if is_users_code(setup, caller, operation) => Commits::Any,
            Operation::Write(WriterStep::Commit { .. } | WriterStep::Vacuum) => Commits::One,
            Operation::Write(_) => Commits::None,
            _ if setup.contract.rules.commits => Commits::Any,
            _ => Commits::None,
        }
    }
}

pub fn is_users_code(setup: &Setup, caller: Caller, operation: &Operation) -> bool {
    let Operation::Write(step) = operation else { return true };
    match step.named() {
        Some((name, _)) => matches!(setup.write(name), Some(How::Run(_))),
        None => setup.is_application(caller.number()),
    }
}

pub struct StateLearner<'a> {
    setup: &'a Setup,
    pub checks_invariants: bool,
}

/// What the files hold now, or why they cannot be read.
pub type Contents = std::result::Result<Recovered, String>;

impl<'a> StateLearner<'a> {
    pub fn new(setup: &'a Setup, checks_invariants: bool) -> Self {
        StateLearner { setup, checks_invariants }
    }

    pub fn has_invariants(&self) -> bool {
        self.checks_invariants && !self.setup.backend.database.invariant.is_empty()
    }

    /// With `wal`, that file takes the place of the WAL.
    pub fn read(&self, disk: &mut Disk, wal: Option<&Path>) -> Result<Contents> {
        if !disk.path(Role::Db).exists() {
            return Ok(Err("the database file is gone".into()));
        }
        Ok(disk.copy_files(wal)?.recover(&self.setup.halt).map_err(|error| error.to_string()))
    }

    /// Adds the state to the ledger. If it is new, returns the invariants that it breaks.
    pub fn learn(
        &self,
        contents: &Contents,
        caller: Caller,
        ledger: &mut Ledger,
        now: Tick,
    ) -> Result<Vec<Observation>> {
        // Files that cannot be read may be in the middle of a change. They are judged when the call ends.
        let Ok(recovered) = contents else { return Ok(Vec::new()) };
        let image = recovered.image(ledger.latest_image())?;
        let is_new = ledger.learn(caller, image, now);
        Ok(if is_new { self.broken_invariants(contents) } else { Vec::new() })
    }

    pub fn broken_invariants(&self, contents: &Contents) -> Vec<Observation> {
        let (Ok(recovered), true) = (contents, self.has_invariants()) else { return Vec::new() };
        let backend = &self.setup.backend;
        let mut broken = broken_invariants(
            &recovered.connection,
            &backend.database.invariant,
            &backend.redactor,
        );
        // A damaged file is a finding of its own, and the end of the run interrupts any query.
        broken.retain(|broken| !broken.is_damage() && !self.setup.halt.is_set());
        broken.iter().map(|broken| Observation::Broke(broken.to_string())).collect()
    }

    pub fn damage(&self, contents: Contents) -> Option<Observation> {
        let problem = match contents {
            Ok(recovered) if self.setup.checks_integrity => damage(&recovered.connection)?,
            Ok(_) => return None,
            Err(reason) => reason,
        };
        (!self.setup.halt.is_set()).then_some(Observation::Corrupted(problem))
    }
}
