//! File times stand still, as they do on some file systems and within one tick of the kernel.

use super::coarse_stat::{CoarseStat, same_size_changes};
use crate::catalogue::steps::{open, rewrite};
use crate::catalogue::{Entry, Profile, Requirement, Script};
use crate::schedule::{Action, Schedule, Times};

pub struct FrozenStat;

impl Entry for FrozenStat {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let freeze = Action::Stat(Times::Frozen);
        let live = vec![freeze.clone(), open(), rewrite()];
        vec![
            same_size_changes(profile).after(vec![freeze]),
            Script::warm(profile, vec![profile.reuse_wal()]).after(live).optional(),
        ]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("frozen file times")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Tracing]
    }

    fn owns(&self, action: &Action) -> bool {
        *action == Action::Stat(Times::Frozen)
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        CoarseStat.without(schedule)
    }
}
