//! Steps that come between two reads.

use super::Profile;
use crate::schedule::{Action, Start};

/// It is written for `r1`, `w1` and `w2`, which are all closed at first.
///
/// The essentials run its changes in a row, with a read after each. The sweep runs each change by
/// itself, between two reads and at each point of one. The fuzzer mixes them with its own steps.
#[derive(Clone)]
pub struct Script {
    pub start: Start,
    /// These come before the reader opens.
    pub before: Vec<Action>,
    pub changes: Vec<Vec<Action>>,
    /// The reader opens only after the change, as is needed where its lock would forbid that.
    pub is_cold: bool,
    pub reads: Reads,
    pub is_essential: bool,
}

/// Which reads the essentials try a script on.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Each,
    /// The widest, and each that seems to have a cache.
    Cached,
    Widest,
}

impl Script {
    /// The reader has answered once before the first change.
    pub fn warm(profile: &Profile, changes: Vec<Vec<Action>>) -> Self {
        let start = profile.usual_start();
        Script {
            start,
            before: Vec::new(),
            changes,
            is_cold: false,
            reads: Reads::Widest,
            is_essential: true,
        }
    }

    pub fn cold(profile: &Profile, change: Vec<Action>) -> Self {
        Script { is_cold: true, ..Script::warm(profile, vec![change]) }
    }

    pub fn after(self, before: Vec<Action>) -> Self {
        Script { before, ..self }
    }

    pub fn with_start(mut self, change: impl FnOnce(&mut Start)) -> Self {
        change(&mut self.start);
        self
    }

    pub fn on(self, reads: Reads) -> Self {
        Script { reads, ..self }
    }

    /// Leaves it to the sweep and the fuzzer.
    pub fn optional(self) -> Self {
        Script { is_essential: false, ..self }
    }
}
