//! The fuzzer's feedback: a case whose trace has a new shape gets its windows tried.
//!
//! Cases are dealt into queues. Each queue learns only from its own earlier cases, so what runs does
//! not depend on workers, nor on shards, which take whole queues.

use crate::catalogue;
use crate::catalogue::{Gap, PausedCall, Profile};
use crate::evidence::{Trace, traces, windows};
use crate::run::Run;
use crate::schedule::{Caller, Schedule, Step};
use std::collections::{BTreeSet, VecDeque};

pub const QUEUES: u64 = 64;
/// These bound a queue's memory.
const MAX_WAITING: usize = 8;
const MAX_SHAPES: usize = 1024;
/// A longer lead-in would make the new case cost more than a fresh one.
const MAX_LEAD_IN: usize = 24;

#[derive(Default)]
pub struct FeedbackQueue {
    /// How many of its cases have run.
    pub round: u64,
    seen: BTreeSet<u64>,
    waiting: VecDeque<Schedule>,
}

impl FeedbackQueue {
    /// In every other round, a case that an earlier one suggested.
    pub fn derived(&mut self) -> Option<Schedule> {
        if self.round % 2 == 1 { self.waiting.pop_back() } else { None }
    }

    pub fn learn(&mut self, profile: &Profile, run: &Run) {
        self.round += 1;
        if self.seen.len() > MAX_SHAPES {
            self.seen.clear();
        }
        for trace in traces(&run.observations) {
            let is_whole_request =
                trace.caller == Caller::reader(trace.caller.number()) && trace.paused_at.is_none();
            if is_whole_request
                && trace.step < run.own_steps.min(MAX_LEAD_IN)
                && self.seen.insert(trace.shape().digest())
            {
                self.waiting.extend(self.suggestion(profile, run, &trace));
                self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
            }
        }
    }

    /// The run up to this call, which is then interrupted in one of its windows.
    fn suggestion(&self, profile: &Profile, run: &Run, trace: &Trace) -> Option<Schedule> {
        let mut open = windows(trace);
        open.retain(|window| window.gap < Gap::WhileAttaching);
        if open.is_empty() {
            return None;
        }
        let choice = (trace.shape().digest().wrapping_add(self.round) >> 1) as usize;
        let (window, action) = (open[choice % open.len()], &run.steps[trace.step].action);
        let call = PausedCall { caller: trace.caller, action, writer_open: false, last_read: None };
        let mut interruptions = catalogue::interruptions(profile, &call);
        interruptions.retain(|interruption| interruption.is_aimed_at(window.gap));
        let interruption = interruptions.swap_remove(choice / open.len() % interruptions.len());
        let mut steps = run.steps[..trace.step].to_vec();
        steps.push(Step::paused(action.clone(), trace.points[window.index]));
        steps.extend(interruption.steps.into_iter().map(Step::from));
        Some(Schedule { start: run.start, steps })
    }
}
