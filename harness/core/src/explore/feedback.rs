//! The fuzzer's feedback: a case whose trace has a new shape gets its windows tried.
//!
//! Cases are dealt into lanes. Each lane learns only from its own earlier cases, so what runs does
//! not depend on workers, nor on shards, which take whole lanes.

use super::essentials::decisive;
use crate::evidence::{Gap, traces, windows};
use crate::run::Run;
use crate::schedule::{Action, Schedule, Slot, Step, Until};
use crate::setup::Setup;
use std::collections::{BTreeSet, VecDeque};

pub const QUEUES: u64 = 64;
/// These bound a lane's memory.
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

    pub fn learn(&mut self, setup: &Setup, run: &Run) {
        self.round += 1;
        if self.seen.len() > MAX_SHAPES {
            self.seen.clear();
        }
        let whole = traces(&run.observations).into_iter().filter(|trace| {
            trace.caller.is_reader()
                && trace.caller.slot == Slot::First
                && trace.paused_at.is_none()
        });
        for trace in whole.filter(|trace| trace.step < run.own_steps.min(MAX_LEAD_IN)) {
            let call = &run.steps[trace.step].action;
            let digest = trace.shape().digest();
            if !self.seen.insert(digest) {
                continue;
            }
            let mut open = windows(&trace);
            open.retain(|window| window.gap < Gap::WhileAttaching);
            let spin = (digest.wrapping_add(self.round) >> 1) as usize;
            let Some(window) = open.get(spin % open.len().max(1)) else { continue };
            let mut actions = decisive(setup, window.gap, false);
            let inside = actions.swap_remove(spin / open.len() % actions.len());
            let paused = Step {
                until: Some(Until::Point(trace.points[window.index])),
                ..call.clone().into()
            };
            let rest = inside.into_iter().chain([Action::Resume(trace.caller)]).map(Step::from);
            let steps =
                run.steps[..trace.step].iter().cloned().chain([paused]).chain(rest).collect();
            self.waiting.push_back(Schedule { start: run.start, steps });
            self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
        }
    }
}
