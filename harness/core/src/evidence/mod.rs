//! What happened in a case, as one list of observations, and the pure functions that give it a
//! meaning. Nothing here touches a file or an actor.

mod blocked;
mod call_traces;
mod calls;
mod circumstances;
pub mod crash_diagnosis;
pub mod crash_points;
mod crashes;
mod diagnosis;
mod exposure;
mod lag;
mod lines;
mod observation;
mod overlaps;
mod side_effects;
mod situations;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod traces;
mod transactions;
mod windows;
pub mod write_diagnosis;
mod write_windows;

pub use blocked::blocked_writes;
pub use calls::{Visibility, calls};
pub use circumstances::{Circumstance, circumstances};
pub use crashes::{Crash, crash};
pub use diagnosis::{Diagnosis, Failure, Why, diagnose};
pub use lag::{beyond, lags};
pub use lines::{Line, Note, Part, lines};
pub use observation::{FileChange, Observation, Observed};
pub use overlaps::{Overlap, OverlappingWrite, THE_START, overlaps};
pub use side_effects::side_effects;
pub use situations::{Situation, situations};
pub use state::{CaseState, OngoingCall, WriterState, walk};
pub use traces::{Shape, Trace, traces};
pub use windows::{Stage, Window, stages, windows, writer_windows};
pub use write_windows::{WriteGap, WriteWindow, spread, write_windows};
