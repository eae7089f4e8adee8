//! What a crash of the program interrupted.

use super::{Observation, Observed, walk};
use crate::schedule::{Caller, Operation, Point};
use staleproof_model::Tick;
use std::sync::Arc;

/// A crash, with any further ones inside the restart.
#[derive(Clone, Debug)]
pub struct Crash {
    pub first: Tick,
    pub last: Tick,
    /// `None` if the program was idle.
    pub call: Option<InterruptedCall>,
    /// What the last of the further crashes interrupted.
    pub restart: Option<InterruptedCall>,
}

#[derive(Clone, Debug)]
pub struct InterruptedCall {
    pub caller: Caller,
    pub operation: Arc<Operation>,
    /// The index of the step that began it.
    pub step: usize,
    pub called: Tick,
    pub has_replied: bool,
    pub has_changed_other_files: bool,
    /// Where it stood.
    pub paused_at: Option<Point>,
}

impl Crash {
    /// The name and the number of the write that it interrupted.
    pub fn write(&self) -> Option<(&str, usize)> {
        self.call.as_ref()?.operation.named_write()
    }

    pub fn was_acknowledged(&self) -> bool {
        self.write().is_some() && self.call.as_ref().is_some_and(|call| call.has_replied)
    }
}

pub fn crash(observations: &[Observed]) -> Option<Crash> {
    let mut found: Option<Crash> = None;
    // Of the call that ran last, since no peer may have run inside the one that is crashed.
    let (mut has_replied, mut has_changed_other_files, mut paused_at) = (false, false, None);
    walk(observations, |now, at, what| match (what, &mut found) {
        (Observation::Called(..), _) => has_changed_other_files = false,
        (Observation::Ran(_, activity, _), _) => {
            has_replied = activity.has_replied;
            has_changed_other_files |= !activity.other_changes.is_empty();
        }
        (Observation::Paused(_, point), _) => paused_at = Some(*point),
        (Observation::Crashed(_), earlier) => {
            let call = now.calls.first_key_value().map(|(caller, call)| InterruptedCall {
                caller: *caller,
                operation: call.operation.clone(),
                step: call.step,
                called: call.called,
                has_replied,
                has_changed_other_files,
                paused_at,
            });
            match earlier {
                Some(crash) => (crash.last, crash.restart) = (at, call),
                None => found = Some(Crash { first: at, last: at, call, restart: None }),
            }
        }
        _ => {}
    });
    found
}
