//! Learns from the files what a call has committed, and checks each such state.

use super::disk::Disk;
use crate::backend::How;
use crate::error::Result;
use crate::evidence::Observation;
use crate::image::Image;
use crate::schedule::{Caller, MANY_ROWS, Operation, Start, WriterStep};
use crate::scratch::{Recovered, broken_invariants};
use crate::setup::Setup;
use crate::sql::damage;
use staleproof_intercept::{PRIVATE_FOLDER, Role};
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
    /// The schema may not be there yet, so only what a call leaves at its end must keep the invariants.
    is_first_start: bool,
}

/// Which of the files beside the database a call may have changed for good.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherFileChanges {
    /// It is a read, which makes no new state by writing to a log.
    WithCommitsOnly,
    /// The contract's `own_files` are taken for caches, which a clean copy must not have.
    NotOwnFiles,
    Any,
}

/// What the files hold now, or why they cannot be read.
pub type Contents = std::result::Result<Recovered, String>;

impl<'a> StateLearner<'a> {
    pub fn new(setup: &'a Setup, start: &Start) -> Self {
        StateLearner {
            setup,
            checks_invariants: start.rows <= MANY_ROWS,
            is_first_start: start.first,
        }
    }

    /// Whether each commit must keep some.
    pub fn has_invariants(&self) -> bool {
        self.checks_invariants
            && !self.is_first_start
            && !self.setup.backend.database.invariant.is_empty()
    }

    /// With `wal`, that file takes the place of the WAL.
    pub fn read(&self, disk: &mut Disk, wal: Option<&Path>, latest: &Image) -> Result<Contents> {
        if !disk.path(Role::Db).exists() {
            return Ok(Err("the database file is gone".into()));
        }
        let recovered = disk.copy_files(wal, latest)?.recover(latest, &self.setup.halt)?;
        Ok(recovered.map_err(|error| error.to_string()))
    }

    /// `None` if the files cannot be read. They may be in the middle of a change, and are judged when the call ends.
    pub fn state(
        &self,
        contents: &Contents,
        disk: &Disk,
        latest: &Image,
        changes: OtherFileChanges,
    ) -> Result<Option<Image>> {
        let Ok(recovered) = contents else { return Ok(None) };
        let image = recovered.image.clone();
        let is_unchanged =
            changes == OtherFileChanges::WithCommitsOnly && image.digest() == latest.digest();
        // Opening a second database would drop the locks of a reader in this process.
        if is_unchanged || self.setup.capabilities.shares_process {
            return Ok(Some(image));
        }
        let own_files = &self.setup.contract.own_files;
        let is_private = |name: &str| {
            // A program that only reads keeps no data in its overlay, but may keep a cache there.
            let is_cache = own_files.iter().any(|ending| name.ends_with(ending))
                || (name == PRIVATE_FOLDER && !self.setup.program_writes());
            changes != OtherFileChanges::Any && is_cache
        };
        let files = disk.read_other_files(latest.other_files(), is_private)?;
        Ok(Some(image.with_other_files(files).found_in(disk.root())))
    }

    pub fn broken_invariants(&self, contents: &Contents) -> Vec<Observation> {
        let (Ok(recovered), true) = (contents, self.checks_invariants) else { return Vec::new() };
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
