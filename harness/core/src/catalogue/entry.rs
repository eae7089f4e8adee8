//! What a fault or a kind of change says about itself.

use super::{FileEdit, Interruption, PausedCall, Profile, Script};
use crate::schedule::{Action, Schedule, Start};

/// Every method has a default. Most entries need `scripts`, and a fault with steps of its own
/// needs `file_edits` too.
pub trait Entry: Sync {
    /// What it does between two reads.
    fn scripts(&self, _: &Profile) -> Vec<Script> {
        Vec::new()
    }

    /// What it does to a call that is paused.
    fn interruptions(&self, _: &Profile, _: &PausedCall) -> Vec<Interruption> {
        Vec::new()
    }

    /// Its `files` steps: their names, when they are legal, and their effects.
    fn file_edits(&self) -> &'static [FileEdit] {
        &[]
    }

    /// Its words in the line "held against ...".
    fn summary(&self, _: &Profile) -> Option<&'static str> {
        None
    }

    /// Without these, the set-up check takes the fault out of the contract.
    fn requirements(&self) -> &'static [Requirement] {
        &[]
    }

    /// Whether a backend is to meet it, given whether its contract lists it. A change counts as listed.
    fn applies(&self, _: &Profile, is_listed: bool) -> bool {
        is_listed
    }

    /// Whether a schedule with this step needs the fault.
    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Files(step) if self.file_edits().iter().any(|edit| edit.step == *step))
    }

    /// Whether a schedule with this start needs the fault.
    fn is_set_in(&self, _: &Start) -> bool {
        false
    }

    fn start_for_paused_writer(&self, start: Start) -> Start {
        start
    }

    /// Ways to do without the fault, which triage tries in turn to learn whether a failure needs it.
    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.dropping(|_, action| self.owns(action))]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    Wal,
    /// The reader's file operations can be seen and changed.
    Tracing,
    /// The harness's writer can run in a child process.
    Helper,
    /// A process can be made to obey file modes, even as root.
    FileModes,
}
