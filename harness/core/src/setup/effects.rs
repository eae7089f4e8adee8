//! Which write changes which read, as the set-up check has learnt it.

use staleproof_model::ReadKind;

/// Writes are known by their names.
#[derive(Default)]
pub struct Effects {
    pub changing: Vec<(ReadKind, String)>,
    /// Writes in SQL that add rows and can be repeated: one for each read that shows such a write.
    pub growers: Vec<String>,
    /// The writes that changed the database, each after any that it needs.
    pub effective: Vec<String>,
}

impl Effects {
    pub fn changing(&self, read: Option<ReadKind>) -> Option<&String> {
        let known = self.changing.iter().find(|(kind, _)| Some(*kind) == read);
        known.or(self.changing.first()).map(|(_, write)| write)
    }
}
