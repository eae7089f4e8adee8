//! One worker: it takes cases from the queues, counts them, and hands their failures to triage.

use super::shared::Shared;
use super::tally;
use super::triage::{follow, investigate};
use crate::error::Result;
use crate::report::CaseId;
use crate::run::{Run, Runner};
use crate::schedule::Schedule;
use staleproof_model::Violation;
use std::sync::atomic::{AtomicU64, Ordering};

/// The share of `--time` at which no more cases are started. What is left is for minimising the
/// last findings.
pub const LAST_CASE: f64 = 0.88;

/// A list of cases that the workers share.
pub struct Queue {
    position: AtomicU64,
    /// The share of `--time` at which it closes.
    closes_at: f64,
}

impl Default for Queue {
    fn default() -> Self {
        Queue::closing_at(LAST_CASE)
    }
}

impl Queue {
    pub fn closing_at(closes_at: f64) -> Self {
        Queue { position: AtomicU64::new(0), closes_at }
    }

    pub fn take(&self) -> u64 {
        self.position.fetch_add(1, Ordering::Relaxed)
    }
}

pub(super) struct Worker<'a> {
    pub shared: &'a Shared<'a>,
    pub runner: Runner<'a>,
}

impl Worker<'_> {
    pub fn is_stopped(&self) -> bool {
        self.runner.setup.halt.is_set()
    }

    pub fn may_go_on(&self, queue: &Queue) -> bool {
        let Shared { plan, started, enough, .. } = self.shared;
        let in_time =
            plan.time.is_none_or(|time| started.elapsed() < time.mul_f64(queue.closes_at));
        in_time && !enough.load(Ordering::Relaxed) && !self.is_stopped()
    }

    /// Shard K of N takes every Nth case, beginning with the Kth.
    pub fn next(&self, queue: &Queue, total: u64) -> Option<u64> {
        if !self.may_go_on(queue) {
            return None;
        }
        let (shard, shards) = self.shared.plan.shard;
        let index = queue.take().checked_mul(shards)?.checked_add(shard - 1)?;
        (index < total).then_some(index)
    }

    /// Returns whether the case ran to its end, and so was counted.
    pub fn count(&mut self, run: &Run) -> bool {
        let finished = !self.is_stopped();
        if finished {
            tally::count(&mut self.shared.results(), run);
        } else {
            for violation in run.first_violations() {
                self.shared.leave_unconfirmed(&run.symptom(violation));
            }
        }
        if self.shared.always_fresh.load(Ordering::Relaxed) {
            self.runner.refresh();
        }
        finished
    }

    /// The clock skips ticks only where a pass rests on the essentials, and a failure runs again.
    pub fn run_further_case(&mut self, schedule: &Schedule) -> Result<Run> {
        if self.shared.plan.essentials {
            let run = self.runner.with_fast_clock(|runner| runner.explore(schedule))?;
            if !run.skipped_ticks || run.violations.is_empty() {
                return Ok(run);
            }
        }
        self.runner.explore(schedule)
    }

    /// Returns whether the case ran to its end.
    pub fn triage(&mut self, case: CaseId, run: &Run) -> Result<bool> {
        if !self.count(run) {
            return Ok(false);
        }
        self.shared.results().further_cases += 1;
        for violation in run.first_violations() {
            self.investigate(case, run, violation)?;
        }
        Ok(true)
    }

    pub fn investigate(&mut self, case: CaseId, run: &Run, violation: &Violation) -> Result<()> {
        investigate(self.shared, &mut self.runner, case, run, violation)
    }

    pub fn follow_postponed(&mut self) -> Result<()> {
        loop {
            let Some(lead) = self.shared.postponed().pop_front() else { return Ok(()) };
            if self.is_stopped() {
                self.shared.leave_unconfirmed(&lead.identity.symptom);
            } else {
                follow(self.shared, &mut self.runner, lead)?;
            }
        }
    }
}
