use crate::Kind;
use serde::{Deserialize, Serialize};
use staleproof_core::report;
use std::fmt;

/// A broken invariant, with the shortest scenario found for it. It prints as a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Finding(pub(crate) report::Finding);

impl Finding {
    /// Which invariant broke.
    pub fn kind(&self) -> Kind {
        self.0.kind()
    }

    /// The protocol's name for the request that went wrong, if one did.
    pub fn read(&self) -> Option<&str> {
        self.0.read()
    }

    /// The text of a scenario file that replays it.
    pub fn scenario(&self) -> &str {
        self.0.scenario()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
