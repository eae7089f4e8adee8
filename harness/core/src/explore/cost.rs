//! What cases take, in the reader's calls and in seconds.

use crate::catalogue::Profile;
use crate::schedule::{Action, Schedule};
use crate::setup::Setup;
use staleproof_model::Request;

/// The harness's own share of a case, for each call or commit.
const OVERHEAD_SECONDS: f64 = 0.0003;

#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub opens: u64,
    pub reads: u64,
    pub commits: u64,
}

impl Effort {
    /// Of a generated case.
    pub const TYPICAL: Effort = Effort { opens: 2, reads: 12, commits: 6 };

    pub fn of(profile: &Profile, schedule: &Schedule) -> Effort {
        let count = |test: fn(&Action) -> bool| {
            schedule.steps.iter().filter(|step| test(&step.action)).count() as u64
        };
        Effort {
            opens: count(|action| matches!(action, Action::Reader(_, Request::Open))).max(1),
            reads: count(Action::is_read) + profile.reads.len() as u64,
            commits: count(|action| action.commits() || action.named_write().is_some()),
        }
    }

    /// On one worker, at the pace so far.
    pub fn seconds(self, setup: &Setup) -> f64 {
        // A new state's right answer takes a fresh reader, but cases share many of their states.
        let copies =
            if setup.capabilities.judged_by_reference { self.commits.div_ceil(2) } else { 0 };
        (self.opens + copies) as f64 * setup.pace.opens.seconds()
            + (self.reads + copies) as f64 * setup.pace.reads.seconds()
            + self.commits as f64 * setup.pace.commits.seconds()
            + (self.opens + self.reads + self.commits) as f64 * OVERHEAD_SECONDS
    }
}

impl std::ops::Add for Effort {
    type Output = Effort;

    fn add(self, other: Effort) -> Effort {
        Effort {
            opens: self.opens + other.opens,
            reads: self.reads + other.reads,
            commits: self.commits + other.commits,
        }
    }
}
