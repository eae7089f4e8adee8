//! No file event follows the instant at which a paused commit becomes visible.

use crate::catalogue::Entry;
use crate::schedule::{Schedule, Start};

pub struct SilentCommit;

impl Entry for SilentCommit {
    fn start_for_paused_writer(&self, start: Start) -> Start {
        Start { silent_commits: true, ..start }
    }

    fn is_set_in(&self, start: &Start) -> bool {
        start.silent_commits
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.with_start(Start { silent_commits: false, ..schedule.start })]
    }
}
