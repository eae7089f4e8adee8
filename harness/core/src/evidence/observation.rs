//! The things that the recorder can be told.

use crate::files::Files;
use crate::process::Activity;
use crate::schedule::{Caller, FileStep, Operation, Point, ProcessId, Start, Times};
use crate::workload::WriterOutcome;
use staleproof_model::{Outcome, StateId, Tick};
use std::sync::Arc;

#[derive(Debug)]
pub struct Observed {
    /// The trace line that it belongs to.
    pub at: Tick,
    pub what: Observation,
}

#[derive(Debug)]
pub enum Observation {
    Began(Start, Files),
    /// The harness takes up a step. `reader` is set if it is a request to one.
    Step {
        index: usize,
        reader: Option<u8>,
    },
    Skipped(String),
    Called(Caller, Arc<Operation>),
    /// One stretch in which only this actor ran, and what it did to the files.
    Ran(Caller, Activity, Box<FileChange>),
    Paused(Caller, Point),
    /// The actor that ran last waits for a lock.
    Yielded,
    /// A second call waits for its process to be free. Nothing of the harness's holds it.
    Blocked(Caller),
    /// The call did not return while a peer was in its way, so the case is abandoned.
    Stuck(Caller),
    Replied(Caller, Outcome),
    Inspected(Caller, Vec<(String, String)>),
    /// The reply of a write that is a command, just before `Wrote`.
    Printed(Caller, Outcome),
    Wrote(Caller, WriterOutcome),
    NeverReached(Point),
    /// With `undid_doubt`, it first wrote again the rows that commits in doubt had touched.
    Committed {
        /// `None` for a restore.
        by: Option<Caller>,
        state: StateId,
        undid_doubt: bool,
    },
    /// A state breaks one of the backend's invariants.
    Broke(String),
    /// The user's code has left the files damaged, so the case ends.
    Corrupted(String),
    /// With `matters`, some row depends on whether the commit survived.
    LeftInDoubt {
        state: StateId,
        matters: bool,
    },
    /// The kill that follows is one that the program must recover from.
    Crashed(ProcessId),
    Killed(ProcessId, Box<FileChange>),
    /// The writer removed the sidecars as only older SQLite would.
    CleanedUp(Box<FileChange>),
    Edited(FileStep, Box<FileChange>),
    BackedUp(StateId),
    Times(Times),
    /// What the virtual clock shows as a step begins.
    Time(std::time::Duration),
    /// A step that has nothing to show but that it ran.
    Passed,
    /// A reader has nothing more to do in the background.
    Settled(Caller),
    /// The reads from here on must succeed.
    ExcusesEnded,
    /// The texts that a fresh connection found at the very end.
    Audited(Vec<String>),
}

impl Observation {
    pub fn change(&self) -> Option<&FileChange> {
        use Observation::*;
        match self {
            Ran(_, _, change) | Killed(_, change) | CleanedUp(change) | Edited(_, change) => {
                Some(change)
            }
            _ => None,
        }
    }
}

/// The files before and after something happened. The arrays are in the order of [`Role::FILES`].
#[derive(Debug, Default)]
pub struct FileChange {
    pub before: Files,
    pub after: Files,
    /// It was written, or has another size or inode.
    pub changed: [bool; 4],
    /// Its bytes differ. This and `created` are looked at only after the user's code has run.
    pub rewritten: [bool; 4],
    /// The names of new files that are neither the database nor its sidecars.
    pub created: Vec<String>,
}
