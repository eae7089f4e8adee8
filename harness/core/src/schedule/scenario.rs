//! A schedule saved as text, with what is known about it.

use super::Schedule;
use crate::error::{Error, Result};
use crate::text::read_text;
use serde::{Deserialize, Serialize};
use staleproof_model::Kind;
use std::path::Path;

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

impl Scenario {
    pub fn load(path: &Path) -> Result<Self> {
        Scenario::parse(&read_text(path)?, &path.to_string_lossy())
    }

    /// `name` stands for the file in error messages.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        super::parse::scenario(text).map_err(|mistake| Error::Usage(format!("{name}:{mistake}")))
    }
}

impl From<Schedule> for Scenario {
    fn from(schedule: Schedule) -> Self {
        Scenario { schedule, ..Scenario::default() }
    }
}

impl std::str::FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Scenario::parse(text, "scenario")?.schedule)
    }
}
