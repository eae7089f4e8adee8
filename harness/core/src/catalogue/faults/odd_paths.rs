//! The database's path holds a character that means something in a URI, or leads through a link.

use crate::catalogue::steps::plain_changes;
use crate::catalogue::{Entry, Profile, Script};
use crate::schedule::{OddPath, Schedule, Start};
use strum::VariantArray;

pub struct OddPaths;

impl Entry for OddPaths {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let script = |path: &OddPath| {
            Script::warm(profile, plain_changes()).with_start(|start| start.path = Some(*path))
        };
        OddPath::VARIANTS.iter().map(script).collect()
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("odd paths")
    }

    fn is_set_in(&self, start: &Start) -> bool {
        start.path.is_some()
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.with_start(Start { path: None, ..schedule.start })]
    }
}
