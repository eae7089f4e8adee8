use super::reproduce::Target;
use crate::render::trace;
use crate::report::{CaseId, Identity};
use crate::schedule::Schedule;

/// A failure whose identity is known, and which is yet to be confirmed and minimised.
pub struct Lead {
    pub case: CaseId,
    pub identity: Identity,
    pub target: Target,
    pub reduced: Schedule,
    pub original: Schedule,
    /// The trace in which it first showed.
    pub rows: Vec<trace::TraceRow>,
}
