//! Which write changes which read, as the set-up check has learnt it.

use crate::catalogue::OwnWrite;
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::time::Duration;

/// Writes are known by their names.
#[derive(Default)]
pub struct Effects {
    pub changing: Vec<(ReadKind, String)>,
    /// Writes in SQL that add rows and can be repeated: one for each read that shows such a write.
    pub growers: Vec<String>,
    /// The writes that changed the database, each after any that it needs.
    pub effective: Vec<String>,
    /// Those of them that the program makes, and that can be raced.
    pub own_writes: Vec<OwnWrite>,
    /// How long each of these took by itself.
    pub durations: BTreeMap<String, Duration>,
}

impl Effects {
    pub fn duration(&self, write: &str) -> Duration {
        self.durations.get(write).copied().unwrap_or_default()
    }

    pub fn changing(&self, read: Option<ReadKind>) -> Option<&String> {
        let known = self.changing.iter().find(|(kind, _)| Some(*kind) == read);
        known.or(self.changing.first()).map(|(_, write)| write)
    }
}
