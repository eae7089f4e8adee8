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

use staleproof_model::{Read, ReadKind};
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
    /// The program has never run on it. It may be missing, or have an old schema.
    pub first: bool,
}

impl Default for Start {
    fn default() -> Self {
        Start::sized(1, 5)
    }
}

impl Start {
    pub fn first() -> Self {
        Start { first: true, ..Start::default() }
    }

    /// Keeps its size, and adds whatever else `other` sets.
    pub fn combined_with(self, other: Start) -> Self {
        Start {
            rollback_journal: self.rollback_journal || other.rollback_journal,
            path: self.path.or(other.path),
            read_only: self.read_only || other.read_only,
            writers_in_children: self.writers_in_children || other.writers_in_children,
            old_writer: self.old_writer.or(other.old_writer),
            aged: self.aged || other.aged,
            silent_commits: self.silent_commits || other.silent_commits,
            first: self.first || other.first,
            rows: self.rows,
            width: self.width,
        }
    }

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
            first: false,
        }
    }
}

/// A few rows to a page and a few pages, which is what tearing takes.
pub const SEVERAL_PAGES: Start = Start::sized(12, 700);
/// More rows than the round numbers at which readers batch and page.
pub const MANY_ROWS: usize = 2100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray)]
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
    pub fn new(start: Start, actions: impl IntoIterator<Item = Action>) -> Self {
        Schedule { start, steps: actions.into_iter().map(Step::from).collect() }
    }

    pub fn with_start(&self, start: Start) -> Self {
        Schedule { start, steps: self.steps.clone() }
    }

    /// Without the steps that are chosen, by their indexes and actions.
    pub fn dropping(&self, is_chosen: impl Fn(usize, &Action) -> bool) -> Self {
        let kept =
            self.steps.iter().enumerate().filter(|(index, step)| !is_chosen(*index, &step.action));
        Schedule { start: self.start, steps: kept.map(|(_, step)| step.clone()).collect() }
    }

    /// With other actions wherever `replacement` gives one.
    pub fn replacing(&self, replacement: impl Fn(&Action) -> Option<Action>) -> Self {
        let mut schedule = self.clone();
        for step in &mut schedule.steps {
            if let Some(action) = replacement(&step.action) {
                step.action = action;
            }
        }
        schedule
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
