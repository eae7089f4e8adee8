//! All that the catalogue and the explorers' plans know about a backend.

use super::Fault;
use super::steps::rewrite;
use crate::schedule::{Action, Checkpoint, SEVERAL_PAGES, Start, WriterStep, broad_read};
use staleproof_model::{Read, ReadKind};
use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Profile {
    pub reads: Vec<ReadKind>,
    pub writes: Vec<Write>,
    pub own_writes: Vec<OwnWrite>,
    pub first_start: Option<FirstStart>,
    /// How many copies of the reader may write at once.
    pub instances: u8,
    pub faults: BTreeSet<Fault>,
    pub stale_for: Option<Duration>,
    pub refuses_writes: bool,
    pub close_is_final: bool,
    pub uses_wal: bool,
    /// The harness can put rows.
    pub has_rows: bool,
    pub is_append_only: bool,
    /// `w1` is the application's own writer.
    pub has_application: bool,
    /// The reader's calls can be paused.
    pub pauses: bool,
    /// The reader runs in the harness's process.
    pub in_process: bool,
    /// The reader lives from one read to the next, as a command does not.
    pub is_persistent: bool,
    pub concurrent: bool,
    pub works_in_background: bool,
    /// No read took a snapshot in the set-up check.
    pub skips_snapshots: bool,
}

/// How the program makes or migrates its database.
#[derive(Clone)]
pub struct FirstStart {
    pub steps: Vec<Action>,
    /// Every other case starts from the database that it leaves.
    pub is_in_base: bool,
}

/// A named write.
#[derive(Clone)]
pub struct Write {
    pub name: String,
    /// The reader's own process makes it.
    pub is_readers: bool,
}

/// A write that the program's own code makes.
#[derive(Clone, Default)]
pub struct OwnWrite {
    pub name: String,
    /// The reader's own process makes it. If not, it is a command.
    pub is_readers: bool,
    /// Its arguments hold `{n}` or `{text}`.
    pub takes_number: bool,
    /// The writes that must come first for it to change anything.
    pub needs: Vec<String>,
    /// The tables that it uses, or `None` if that cannot be seen.
    pub tables_used: Option<BTreeSet<String>>,
    pub tables_changed: BTreeSet<String>,
}

impl OwnWrite {
    /// Whether one of the two changes a table that the other uses.
    pub fn conflicts_with(&self, other: &OwnWrite) -> bool {
        let affects = |writer: &OwnWrite, user: &OwnWrite| {
            user.tables_used.as_ref().is_none_or(|used| !used.is_disjoint(&writer.tables_changed))
        };
        self.name == other.name || affects(self, other) || affects(other, self)
    }
}

impl Profile {
    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// There is no write, so nothing else can be tested.
    pub fn has_only_first_start(&self) -> bool {
        self.first_start.is_some() && !self.has_rows && self.writes.is_empty()
    }

    /// Named writes leave a few rows only, so that a read with a limit still shows the next.
    pub fn usual_start(&self) -> Start {
        if self.has_rows { SEVERAL_PAGES } else { Start::sized(4, Start::default().width) }
    }

    /// The application's writer only commits rows, so a second one does everything else.
    pub fn harness_writer(&self) -> u8 {
        if self.has_application { 2 } else { 1 }
    }

    /// A step that is no commit, for when `w1` is open.
    pub fn housekeeping(&self, step: WriterStep) -> Vec<Action> {
        let step = Action::Writer(self.harness_writer(), step);
        if self.has_application { vec![Action::open_writer(2), step] } else { vec![step] }
    }

    pub fn checkpoint(&self, mode: Checkpoint) -> Vec<Action> {
        self.housekeeping(WriterStep::Checkpoint(mode))
    }

    /// Starting the WAL again overwrites it in place, so its size stays.
    pub fn reuse_wal(&self) -> Vec<Action> {
        [self.checkpoint(Checkpoint::Restart), vec![rewrite()]].concat()
    }

    pub fn write(&self, write: &Write) -> Action {
        Action::write(self.harness_writer(), &write.name)
    }

    pub fn named_writes(&self) -> Vec<Action> {
        self.writes.iter().map(|write| self.write(write)).collect()
    }

    pub fn each_read(&self, reader: u8) -> Vec<Action> {
        self.reads.iter().map(|kind| Action::read(reader, broad_read(*kind))).collect()
    }

    /// The read that depends on most of the database.
    pub fn widest_read(&self) -> Action {
        let mut wide = [ReadKind::Scan, ReadKind::Get].into_iter();
        let kind = wide.find(|kind| self.reads.contains(kind)).unwrap_or(self.reads[0]);
        Action::read(1, broad_read(kind))
    }

    /// Reads that warm a part of the reader's cache: a first row, or the header and an index.
    pub fn partial_reads(&self) -> Vec<Action> {
        let mut reads = vec![Read::Get(vec!["a".into()]), Read::Count];
        reads.retain(|read| self.is_persistent && self.reads.contains(&read.kind()));
        reads.into_iter().map(|read| Action::read(1, read)).collect()
    }
}
