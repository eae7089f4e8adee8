//! The database has a rollback journal, so a writer changes the main file under its lock.

use crate::Fault;
use crate::catalogue::steps::plain_changes;
use crate::catalogue::{Entry, Profile, Requirement, Script};
use crate::schedule::{Action, Edit, Schedule, Start, WriterStep};

pub struct RollbackJournal;

impl Entry for RollbackJournal {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let spill =
            vec![Action::open_writer(2), Action::Writer(2, WriterStep::Spill(vec![Edit::Rewrite]))];
        let mut changes = plain_changes();
        changes.push(spill);
        if profile.has(Fault::Kill) {
            changes.push(vec![Action::kill_writer(2)]);
        }
        vec![
            Script::warm(profile, changes)
                .with_start(|start| start.rollback_journal = profile.uses_wal),
        ]
    }

    fn summary(&self, profile: &Profile) -> Option<&'static str> {
        profile.uses_wal.then_some("rollback journals")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Wal]
    }

    fn applies(&self, profile: &Profile, is_listed: bool) -> bool {
        is_listed || !profile.uses_wal
    }

    fn is_set_in(&self, start: &Start) -> bool {
        start.rollback_journal
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.with_start(Start { rollback_journal: false, ..schedule.start })]
    }
}
