//! A crash of the program, with the verdict on its recovery.

use crate::evidence::{Crash, THE_START};
use crate::setup::Restart;
use staleproof_model::Outcome;
use std::sync::Arc;

pub struct Recovery {
    pub crash: Crash,
    /// On the files that the crash left.
    pub restart: Arc<Restart>,
    pub verdict: RecoveryVerdict,
    pub is_first_start: bool,
}

pub enum RecoveryVerdict {
    Right,
    Damaged(String),
    /// The first invariant that the restart leaves broken.
    BreaksInvariant(String),
    /// The write has left no trace that a read shows, and yet it cannot be made again. This is its reply.
    BlocksRetry(Outcome),
    Wrong {
        /// The first thing that differs. `None` is the start itself, or else it is the name of a read or a table.
        subject: Option<String>,
        seen: Outcome,
        after_retry: Option<Outcome>,
        allowed: Vec<(Whole, Outcome)>,
        evidence: RecoveryEvidence,
    },
    /// Undisturbed runs do not agree with each other.
    TooVaried,
    /// The write fails in a new process even undisturbed, so its whole effect is not known.
    NotRepeatable,
}

/// What tells one cause from another.
#[derive(Clone, Copy, Default)]
pub struct RecoveryEvidence {
    /// The interrupted call would have changed the schema.
    pub migrates: bool,
    /// It had got as far as to leave the new one.
    pub has_new_schema: bool,
}

/// An undisturbed run, which a recovery may match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whole {
    /// A start, and nothing else.
    WithoutWrite,
    WithWrite,
    /// A retry may finish the first attempt, and then make its own.
    WithTwoWrites,
}

impl Recovery {
    pub fn title(&self) -> String {
        match (self.crash.write(), &self.crash.call) {
            (Some((name, _)), _) => format!("write {name}"),
            (None, None) if !self.is_first_start => "the restart".into(),
            _ => THE_START.into(),
        }
    }
}
