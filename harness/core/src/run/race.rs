//! An overlap of the program's own writes, with its verdict.

use crate::evidence::{Overlap, OverlappingWrite};
use crate::scratch::TableChanges;
use crate::setup::SerialRun;
use staleproof_model::{Mismatch, Tick, Visible};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Race {
    pub overlap: Overlap,
    pub verdict: RaceVerdict,
    /// The names of the reads that were made afterwards.
    pub reads: Vec<String>,
    /// What varied between identical serial runs, and so was not compared.
    pub left_out: BTreeSet<String>,
    pub changes: TableChanges,
    /// The first serial run that it was compared with.
    pub serial: Arc<SerialRun>,
}

pub enum RaceVerdict {
    /// Callers see what some serial order gives.
    Right {
        /// The tables whose rows are not what that order leaves.
        other_rows: Vec<String>,
    },
    Wrong {
        seen: Visible,
        /// Each order as the indexes of its writes, with what it gives. The closest comes first.
        orders: Vec<(Vec<usize>, Visible)>,
        /// From the closest.
        mismatch: Mismatch,
    },
    /// Serial runs of one order do not agree with each other.
    TooVaried,
}

impl Race {
    pub fn began(&self) -> Tick {
        self.overlap.writes[0].called
    }

    pub fn ended(&self) -> Tick {
        self.overlap.writes.iter().map(|write| write.returned).max().unwrap_or_default()
    }

    /// Sorted, and each only once.
    pub fn names(&self) -> Vec<&str> {
        let names: BTreeSet<_> = self.overlap.writes.iter().map(|write| &*write.name).collect();
        names.into_iter().collect()
    }

    /// Of the write whose name comes first.
    pub fn title(&self) -> String {
        let first = self.overlap.writes.iter().min_by_key(|write| &write.name);
        first.map(OverlappingWrite::title).unwrap_or_default()
    }

    /// What that write has met.
    pub fn rival(&self) -> String {
        match &self.names()[1..] {
            _ if !self.overlap.is_race => "against a held lock".into(),
            [] => "against itself".into(),
            others => format!("against {}", others.join(" and ")),
        }
    }
}
