//! A writer keeps its lock from its open to its close.

use crate::catalogue::{Entry, Profile, Script};
use crate::schedule::{Action, Edit, Schedule, WriterStep};

pub struct ExclusiveLock;

impl Entry for ExclusiveLock {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let steps = vec![Action::Writer(2, EXCLUSIVE), Action::commit(2, vec![Edit::Rewrite])];
        vec![Script::cold(profile, steps.clone()), Script::warm(profile, vec![steps])]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("exclusive locks")
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Writer(_, step) if *step == EXCLUSIVE)
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        let shared = schedule.replacing(|action| match action {
            Action::Writer(number, step) if *step == EXCLUSIVE => {
                Some(Action::open_writer(*number))
            }
            _ => None,
        });
        vec![schedule.dropping(|_, action| self.owns(action)), shared]
    }
}

const EXCLUSIVE: WriterStep = WriterStep::Open { exclusive: true };
