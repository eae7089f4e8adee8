//! A writer leaves out `on_commit`, and so does not tell readers of its change.

use crate::Fault;
use crate::catalogue::steps::{cycle, open};
use crate::catalogue::{Entry, Profile, Script};
use crate::schedule::{Action, Edit, Schedule, Times, WriterStep};

pub struct SkipGeneration;

impl Entry for SkipGeneration {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let bare = Action::Writer(1, WriterStep::Commit { edits: vec![Edit::Rewrite], bare: true });
        let script = Script::warm(profile, vec![cycle(bare.clone()), vec![open(), bare]]);
        if profile.has(Fault::FrozenStat) {
            return vec![
                script.clone().after(vec![Action::Stat(Times::Frozen)]),
                script.optional(),
            ];
        }
        vec![script]
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Writer(_, WriterStep::Commit { bare: true, .. }))
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        let told = schedule.replacing(|action| match action {
            Action::Writer(number, WriterStep::Commit { edits, .. }) => {
                Some(Action::commit(*number, edits.clone()))
            }
            _ => None,
        });
        vec![schedule.dropping(|_, action| self.owns(action)), told]
    }
}
