use crate::image::Image;
use crate::scratch::TableChanges;
use staleproof_model::Outcome;

/// What some of the program's own writes gave when they ran one after another.
pub struct SerialRun {
    pub calls: Vec<SerialCall>,
    /// The state afterwards.
    pub image: Image,
    pub changes: TableChanges,
}

pub struct SerialCall {
    pub outcome: Outcome,
    /// How often it took the write lock.
    pub transactions: usize,
    pub has_committed: bool,
    pub reads_after_commit: bool,
}
