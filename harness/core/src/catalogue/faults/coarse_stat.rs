//! File times count whole seconds.

use crate::Fault;
use crate::catalogue::steps::{cycle, open, rewrite};
use crate::catalogue::{Entry, Profile, Reads, Requirement, Script};
use crate::schedule::{Action, Schedule, Times};

pub struct CoarseStat;

impl Entry for CoarseStat {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let coarse = same_size_changes(profile).after(vec![Action::Stat(Times::Coarse)]);
        let thaw = [vec![Action::Stat(Times::Running)], cycle(rewrite())].concat();
        vec![
            // Frozen times hide all that coarse ones do.
            Script { is_essential: !profile.has(Fault::FrozenStat), ..coarse.clone() },
            Script { changes: vec![thaw], ..coarse }.optional(),
        ]
    }

    fn summary(&self, profile: &Profile) -> Option<&'static str> {
        (!profile.has(Fault::FrozenStat)).then_some("coarse file times")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Tracing]
    }

    fn applies(&self, profile: &Profile, is_listed: bool) -> bool {
        is_listed || profile.has(Fault::FrozenStat)
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Stat(Times::Coarse | Times::Running))
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.dropping(|_, action| matches!(action, Action::Stat(_)))]
    }
}

/// Changes that only a file's time can give away.
pub fn same_size_changes(profile: &Profile) -> Script {
    let changes = vec![cycle(rewrite()), vec![open(), rewrite()], profile.reuse_wal()];
    Script::warm(profile, changes).on(Reads::Cached)
}
