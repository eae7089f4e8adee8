//! One worker's way through the scenarios, the sweep and the fuzzer.

use super::campaign::Shared;
use super::feedback::FeedbackQueue;
use super::sweep::{Sweep, deeper};
use super::triage::{Lead, follow, investigate, replay};
use super::{Profile, tally};
use crate::error::Result;
use crate::evidence::Part;
use crate::render::{describe, trace};
use crate::report::{CaseId, Finding, ScenarioResult, SweepCoverage};
use crate::run::{Ending, Run, Runner};
use crate::scenario::{NamedScenario, Scenario};
use crate::schedule::{Action, Schedule};
use staleproof_model::{Kind, Violation};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering;

/// The shares of `--time` at which an explorer starts no more cases. What is left is for
/// minimising the last findings.
const SWEEP_BEFORE_FUZZ: f64 = 0.5;
pub const LAST_CASE: f64 = 0.88;

#[derive(Clone, Copy)]
pub(super) enum Queue {
    Scenarios,
    Opening,
    Essentials,
    BuiltIn,
    Sweep,
    Deeper,
    Fuzz,
}

pub(super) struct Worker<'a> {
    pub shared: &'a Shared<'a>,
    pub runner: Runner<'a>,
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared<'a>, runner: Runner<'a>) -> Self {
        Worker { shared, runner }
    }

    pub fn work(mut self) -> Result<()> {
        let plan = self.shared.plan;
        let own = plan.scenarios.iter().take_while(|named| !named.built_in).count() as u64;
        while let Some(index) = self.next(Queue::Scenarios, own) {
            self.scenario(index, &plan.scenarios[index as usize])?;
        }
        if plan.essentials && self.may_go_on(Queue::Essentials) {
            self.essentials()?;
        }
        while let Some(lead) = self.next_postponed() {
            follow(self.shared, &mut self.runner, lead)?;
        }
        while let Some(index) = self.next(Queue::BuiltIn, plan.scenarios.len() as u64 - own) {
            self.scenario(own + index, &plan.scenarios[(own + index) as usize])?;
        }
        let (sweep_cases, fuzz_cases) =
            *self.shared.counts.get_or_init(|| plan.counts(self.runner.setup));
        if plan.sweep && (sweep_cases > 0 || !plan.essentials) && self.may_go_on(Queue::Sweep) {
            self.sweep(sweep_cases)?;
        }
        self.fuzz(if plan.fuzz { fuzz_cases } else { 0 })
    }

    fn fuzz(&mut self, cases: u64) -> Result<()> {
        let (shared, setup) = (self.shared, self.runner.setup);
        let (profile, (shard, shards)) = (Profile::of(setup), shared.plan.shard);
        let feedback = shared.feedback.len() as u64;
        while self.may_go_on(Queue::Fuzz) {
            let index = shared.queues[Queue::Fuzz as usize].fetch_add(1, Ordering::Relaxed);
            if index >= cases {
                break;
            } else if index % feedback % shards != shard - 1 {
                continue;
            }
            let Some(mut queue) = self.await_feedback(index % feedback, index / feedback) else {
                break;
            };
            let (case, schedule) = match queue.derived() {
                Some(schedule) => (CaseId::Fuzz(index, true), schedule),
                None => (CaseId::Fuzz(index, false), profile.case(shared.plan.seed, index)),
            };
            let run = self.run_further_case(&schedule)?;
            queue.learn(setup, &run);
            drop(queue);
            self.triage(case, &run)?;
        }
        Ok(())
    }

    /// Another worker may have taken the lane's previous case and not yet begun it.
    fn await_feedback(&self, queue: u64, round: u64) -> Option<MutexGuard<'a, FeedbackQueue>> {
        while !self.is_stopped() {
            let queue = self.shared.feedback[queue as usize].lock().ok()?;
            if queue.round == round {
                return Some(queue);
            }
            drop(queue);
            std::thread::yield_now();
        }
        None
    }

    fn next_postponed(&self) -> Option<Lead> {
        if self.is_stopped() {
            let left: Vec<_> = self.shared.postponed().drain(..).collect();
            left.iter().for_each(|lead| self.shared.leave_unconfirmed(&lead.identity.symptom));
        }
        self.shared.postponed().pop_front()
    }

    pub fn is_stopped(&self) -> bool {
        self.runner.setup.halt.is_set()
    }

    pub fn may_go_on(&self, queue: Queue) -> bool {
        let Shared { plan, started, enough, .. } = self.shared;
        let shares_time = plan.fuzz && matches!(queue, Queue::Sweep | Queue::Deeper);
        let share = if shares_time { SWEEP_BEFORE_FUZZ } else { LAST_CASE };
        let in_time = plan.time.is_none_or(|time| started.elapsed() < time.mul_f64(share));
        in_time && !enough.load(Ordering::Relaxed) && !self.is_stopped()
    }

    /// Shard K of N takes every Nth case, beginning with the Kth.
    pub fn next(&self, queue: Queue, total: u64) -> Option<u64> {
        let (shard, shards) = self.shared.plan.shard;
        let position = self
            .may_go_on(queue)
            .then(|| self.shared.queues[queue as usize].fetch_add(1, Ordering::Relaxed));
        position?.checked_mul(shards)?.checked_add(shard - 1).filter(|index| *index < total)
    }

    /// Returns whether the case ran to its end, and so was counted.
    pub fn count(&mut self, run: &Run) -> bool {
        let finished = !self.is_stopped();
        if finished {
            tally::count(&mut self.shared.results(), run);
        } else {
            run.first_violations()
                .for_each(|seen| self.shared.leave_unconfirmed(&run.symptom(seen)));
        }
        if self.shared.always_fresh.load(Ordering::Relaxed) {
            self.runner.refresh();
        }
        finished
    }

    fn explore(&mut self, case: CaseId, schedule: &Schedule) -> Result<Option<Run>> {
        let run = self.run_further_case(schedule)?;
        Ok(self.triage(case, &run)?.then_some(run))
    }

    /// The clock is hurried only where a pass rests on the essentials, and a failure runs again.
    fn run_further_case(&mut self, schedule: &Schedule) -> Result<Run> {
        if self.shared.plan.essentials {
            let run = self.runner.with_fast_clock(|runner| runner.explore(schedule))?;
            if !run.skipped_ticks || run.violations.is_empty() {
                return Ok(run);
            }
        }
        self.runner.explore(schedule)
    }

    /// Returns whether the case ran to its end.
    fn triage(&mut self, case: CaseId, run: &Run) -> Result<bool> {
        let finished = self.count(run);
        self.shared.results().further_cases += u64::from(finished);
        for violation in run.first_violations().filter(|_| finished) {
            self.investigate(case, run, violation)?;
        }
        Ok(finished)
    }

    pub fn investigate(&mut self, case: CaseId, run: &Run, violation: &Violation) -> Result<()> {
        investigate(self.shared, &mut self.runner, case, run, violation)
    }

    fn scenario(&mut self, index: u64, named: &NamedScenario) -> Result<()> {
        let (setup, case) = (
            self.runner.setup,
            if named.built_in { CaseId::BuiltIn(index) } else { CaseId::Scenario(index) },
        );
        let left_out = setup.obstacle(&named.scenario);
        let mut result = ScenarioResult {
            index,
            name: named.name.clone(),
            failure: None,
            left_out,
            remarks: Vec::new(),
        };
        if result.left_out.is_none() {
            let mut run = replay(&mut self.runner, &named.scenario)?;
            let pinned = named.pinned.as_ref().filter(|_| run.abandoned.is_none());
            run.violations
                .extend(pinned.and_then(|pinned| trace::departure(&run, setup.file(), pinned)));
            if !self.count(&run) {
                return Ok(());
            }
            self.shared.results().further_cases += 1;
            result.left_out = run.abandoned.clone().filter(|_| run.violations.is_empty());
            result.remarks = remarks(&run, &named.scenario);
            result.failure =
                run.violations.first().map(|violation| describe::headline(&run, violation));
            // A saved finding comes first, even if the scenario also shows others of its kind.
            let recorded =
                setup.recorded_symptom(&named.scenario).and_then(|symptom| run.violation(&symptom));
            for violation in recorded.into_iter().chain(run.first_violations()) {
                if violation.kind == Kind::Contract && violation.request.is_none() {
                    // An expectation belongs to its scenario, so there is nothing to minimise.
                    let finding =
                        Finding::new(&run, violation, named.scenario.clone(), setup.file(), case);
                    self.shared.publish(Finding { minimised: true, ..finding });
                } else {
                    investigate(self.shared, &mut self.runner, case, &run, violation)?;
                }
            }
        }
        self.shared.results().scenarios.push(result);
        Ok(())
    }

    fn sweep(&mut self, limit: u64) -> Result<()> {
        let shared = self.shared;
        let sweep = shared.sweep.get_or_init(|| Sweep::plan(&mut self.runner, shared.plan));
        let sweep = sweep.as_ref().map_err(Clone::clone)?;
        if self.is_stopped() {
            return Ok(());
        }
        let (total, preemptions) = (sweep.total(), shared.plan.preemptions);
        let pauses = self.runner.setup.pauses;
        let cover = |add: &dyn Fn(&mut SweepCoverage)| {
            let empty = SweepCoverage {
                total,
                commuting: sweep.commuting,
                pauses,
                preemptions,
                ..SweepCoverage::default()
            };
            add(shared.results().sweep.get_or_insert(empty));
        };
        cover(&|_| ());
        while let Some(index) = self.next(Queue::Sweep, total.min(limit)) {
            let finished = self.explore(CaseId::Sweep(1, index, 0), &sweep.case(index))?.is_some();
            cover(&|coverage| coverage.covered += u64::from(finished));
        }
        let budget = limit.saturating_sub(total).div_ceil(shared.plan.shard.1);
        while let Some(index) = self.next(Queue::Deeper, if preemptions > 1 { total } else { 0 }) {
            let parent = self.runner.run_once(&sweep.case(index), Ending::Abrupt)?;
            let mut pending: Vec<_> = deeper(self.runner.setup, &parent)
                .into_iter()
                .map(|schedule| (2, schedule))
                .collect();
            for serial in 0.. {
                let Some((depth, schedule)) = pending.pop() else { break };
                if !self.may_go_on(Queue::Deeper)
                    || shared.results().sweep.is_some_and(|done| done.deeper_cases >= budget)
                {
                    return Ok(());
                }
                let Some(run) = self.explore(CaseId::Sweep(2, index, serial), &schedule)? else {
                    return Ok(());
                };
                cover(&|coverage| coverage.deeper_cases += 1);
                if depth < preemptions {
                    pending.extend(
                        deeper(self.runner.setup, &run)
                            .into_iter()
                            .map(|schedule| (depth + 1, schedule)),
                    );
                }
            }
            cover(&|coverage| coverage.extended += 1);
        }
        Ok(())
    }
}

fn remarks(run: &Run, scenario: &Scenario) -> Vec<String> {
    let closed = describe::closed_window(run, scenario);
    // A closed window accounts for the missed point and for the step that would have ended the pause.
    let is_notable = |line: &&crate::evidence::Line| match (line.part, &run.steps[line.step].action)
    {
        (Part::Skipped, Action::Resume(_) | Action::Fail(_)) => closed.is_none(),
        (Part::Skipped, _) => true,
        _ => closed.is_none() && line.missed_point().is_some(),
    };
    let notable = run.lines.iter().filter(|line| line.step < run.own_steps).filter(is_notable);
    let remark = |line: &crate::evidence::Line| {
        let action: &Action = &run.steps[line.step].action;
        let (process, what) = action.words();
        let skipped = if line.part == Part::Skipped { "skipped: " } else { "" };
        format!(
            "step {} ({process} {}): {skipped}{}",
            line.step + 1,
            crate::text::excerpt(&what, 40),
            crate::text::excerpt(&line.note(&run.redactor), 200)
        )
    };
    closed.iter().cloned().chain(notable.map(remark)).collect()
}
