//! A broken invariant.

use crate::Tick;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Which invariant broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// The answer matches only states older than the last commit before the call.
    Stale,
    /// The answer matches no committed state.
    Torn,
    /// The answer shows a transaction that had not committed.
    Uncommitted,
    /// The answer is older than one that had already been given.
    Backwards,
    /// An error or crash that nothing excuses.
    Error,
    /// The reader changed the database's folder.
    SideEffect,
    /// An idle reader blocked a writer.
    Obstruction,
    /// A write or a use after close succeeded, or a scenario's expectation failed.
    Contract,
    /// An acknowledged commit is gone.
    LostWrite,
    /// No answer came.
    Hang,
    /// A committed state breaks one of the backend's SQL invariants.
    Invariant,
    /// A write left the database damaged or unreadable.
    Corrupt,
}

/// The names of the kinds in files and reports.
pub const KINDS: [(Kind, &str); 12] = [
    (Kind::Stale, "stale"),
    (Kind::Torn, "torn"),
    (Kind::Uncommitted, "uncommitted"),
    (Kind::Backwards, "backwards"),
    (Kind::Error, "error"),
    (Kind::SideEffect, "side-effect"),
    (Kind::Obstruction, "obstruction"),
    (Kind::Contract, "contract"),
    (Kind::LostWrite, "lost-write"),
    (Kind::Hang, "hang"),
    (Kind::Invariant, "invariant"),
    (Kind::Corrupt, "corrupt"),
];

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(KINDS[*self as usize].1)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub kind: Kind,
    pub at: Tick,
    /// The name of the reader's request, if one is to blame.
    pub request: Option<String>,
    /// What went wrong, where the kind alone does not say it.
    pub message: String,
}
