//! The reader may write neither the database nor its folder, so it cannot make sidecars.

use crate::catalogue::steps::{close, grow, open, plain_changes};
use crate::catalogue::{Entry, Profile, Requirement, Script};
use crate::schedule::{Checkpoint, Schedule, Start};

pub struct ReadOnlyDir;

impl Entry for ReadOnlyDir {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let quiet =
            Script::warm(profile, plain_changes()).with_start(|start| start.read_only = true);
        let changes = vec![vec![close()], vec![grow()], profile.checkpoint(Checkpoint::Truncate)];
        let live = Script { changes, ..quiet.clone() }.after(vec![open(), grow()]);
        vec![quiet, live.optional()]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("a read-only folder")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Helper, Requirement::FileModes]
    }

    fn is_set_in(&self, start: &Start) -> bool {
        start.read_only
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.with_start(Start { read_only: false, ..schedule.start })]
    }
}
