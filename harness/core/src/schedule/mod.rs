//! Schedules: a starting state and a list of steps.

mod call;
mod point;
mod print;
mod step;
pub mod values;

pub use call::{Caller, ProcessId, Slot};
pub use point::{CallPoint, FILES, OPS, Point, Until};
pub use print::{ends_word, is_word, quoted, word};
pub use step::{Action, Checkpoint, Edit, FileStep, Operation, Step, Times, WriterStep};

use crate::contract::Fault;
use staleproof_model::{Read, ReadKind};
use std::collections::BTreeSet;
use strum::{Display, IntoStaticStr, VariantArray};

/// A starting state and a list of steps. It prints as a scenario file and parses from one.
#[derive(Clone, Default, PartialEq)]
pub struct Schedule {
    pub start: Start,
    pub steps: Vec<Step>,
}

/// The database before the first step, with every connection closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Start {
    pub rows: usize,
    /// The length of each row's text.
    pub width: usize,
    pub rollback_journal: bool,
    pub path: Option<OddPath>,
    pub read_only: bool,
    /// Writers run in child processes even where no kill calls for it.
    pub writers_in_children: bool,
    /// Whether the harness's writer cleans up as older SQLite does. With `None`, it does if the
    /// contract has the fault.
    pub old_writer: Option<bool>,
    /// The files were last written an hour ago, and not just now.
    pub aged: bool,
    /// No file event follows the instant at which a paused commit becomes visible.
    pub silent_commits: bool,
}

impl Default for Start {
    fn default() -> Self {
        Start::sized(1, 5)
    }
}

impl Start {
    pub const fn sized(rows: usize, width: usize) -> Self {
        Start {
            rows,
            width,
            rollback_journal: false,
            path: None,
            read_only: false,
            writers_in_children: false,
            old_writer: None,
            aged: false,
            silent_commits: false,
        }
    }
}

/// More rows than the round numbers at which readers batch and page.
pub const MANY_ROWS: usize = 2100;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum OddPath {
    Space,
    Hash,
    Question,
    Percent,
    Unicode,
    Symlink,
}

impl Schedule {
    pub(crate) fn faults(&self) -> BTreeSet<Fault> {
        let surroundings = [
            self.start.rollback_journal.then_some(Fault::RollbackJournal),
            self.start.path.map(|_| Fault::OddPaths),
            self.start.read_only.then_some(Fault::ReadOnlyDir),
            self.start.silent_commits.then_some(Fault::SilentCommit),
            (self.start.old_writer == Some(true)).then_some(Fault::OldWriter),
        ];
        let steps = self.steps.iter().map(|step| step.action.fault());
        let mut faults: BTreeSet<_> = surroundings.into_iter().chain(steps).flatten().collect();
        if faults.contains(&Fault::FrozenStat) {
            faults.remove(&Fault::CoarseStat);
        }
        faults
    }
}

/// A read of this kind that depends on as much of the database as it can.
pub fn broad_read(kind: ReadKind) -> Read {
    match kind {
        ReadKind::Get => Read::Get(Vec::new()),
        ReadKind::Scan => Read::Scan,
        ReadKind::Nearest => Read::Nearest { vector: vec![0.0, 1.0], k: 5 },
        ReadKind::Own(verb) => Read::Own(verb, (verb.0.broad)()),
        ReadKind::Query(name) => Read::Query(name),
        ReadKind::Run(command) => Read::Run(command),
        _ => Read::Count,
    }
}
