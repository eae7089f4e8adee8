//! A schedule with what is known about it.

use crate::schedule::Schedule;
use serde::{Deserialize, Serialize};
use staleproof_model::Kind;

/// The newest format that this release reads, and the one it writes.
pub const FORMAT: usize = 1;

/// How a failure shows, as far as that can tell findings apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Symptom {
    pub kind: Kind,
    /// The reader's request that failed.
    pub request: Option<String>,
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    /// The backend that the expectations bind. With none named, they bind every backend.
    pub backend: Option<String>,
    /// A finding that must occur: a known limit.
    pub expect: Option<Kind>,
    /// What the scenario showed when it was found.
    pub finding: Option<Symptom>,
    /// Why that finding does not fail the gate.
    pub accept: Option<String>,
    /// The same goes for every finding of the same cause.
    pub whole_cause: bool,
    /// Versions, seed and digests at the time it was found.
    pub origin: Vec<(String, String)>,
    pub schedule: Schedule,
}

impl From<Schedule> for Scenario {
    fn from(schedule: Schedule) -> Self {
        Scenario { schedule, ..Scenario::default() }
    }
}
