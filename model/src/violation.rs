//! A broken invariant.

use crate::Tick;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// Which invariant broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    /// What overlapping writes gave matches no order in which they could have run one by one.
    Race,
    /// A call failed as busy with no wait, or because the program itself held the lock too long.
    Locked,
    /// A crash left a write or a migration half done, and a restart did not mend it.
    HalfDone,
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
