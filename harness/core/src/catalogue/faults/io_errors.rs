//! The operation at which a reader is paused fails, as it may on a real system.

use crate::catalogue::{Aim, Entry, Interruption, PausedCall, Profile, Requirement};
use crate::schedule::{Action, Caller, ProcessId, Schedule};

pub struct IoErrors;

impl Entry for IoErrors {
    fn interruptions(&self, _: &Profile, call: &PausedCall) -> Vec<Interruption> {
        let ProcessId::Reader(number) = call.caller.process else { return Vec::new() };
        vec![Interruption { steps: vec![Action::Fail(number)], aim: Aim::FallibleOperations }]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("I/O errors")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Tracing]
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Fail(_))
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        let resumed = schedule.replacing(|action| match action {
            Action::Fail(number) => Some(Action::Resume(Caller::reader(*number))),
            _ => None,
        });
        vec![schedule.dropping(|_, action| self.owns(action)), resumed]
    }
}
