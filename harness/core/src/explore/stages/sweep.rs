//! Plans the sweep from undisturbed runs, and runs its cases.

use crate::error::Result;
use crate::explore::plan::Plan;
use crate::explore::sizes::learn_sizes;
use crate::explore::sweep::{Sweep, deeper, points_of, scenes};
use crate::explore::worker::{LAST_CASE, Queue, Worker};
use crate::report::{CaseId, SweepCoverage};
use crate::run::Ending;
use crate::schedule::Schedule;
use std::sync::OnceLock;

/// The share of `--time` at which the sweep makes way for the fuzzer.
const BEFORE_FUZZ: f64 = 0.5;

pub struct SweepStage {
    sweep: OnceLock<Result<Sweep>>,
    queue: Queue,
    /// The same cases again, to be extended with further preemptions.
    extensions: Queue,
}

impl SweepStage {
    pub fn new(plan: &Plan) -> Self {
        let queue = || Queue::closing_at(if plan.fuzz { BEFORE_FUZZ } else { LAST_CASE });
        SweepStage { sweep: OnceLock::new(), queue: queue(), extensions: queue() }
    }

    pub fn run(&self, worker: &mut Worker, limit: u64) -> Result<()> {
        if !worker.may_go_on(&self.queue) {
            return Ok(());
        }
        let sweep = self.sweep.get_or_init(|| plan(worker)).as_ref().map_err(Clone::clone)?;
        if worker.is_stopped() {
            return Ok(());
        }
        let (shared, total) = (worker.shared, sweep.total());
        shared.results().sweep.get_or_insert(SweepCoverage {
            total,
            commuting: sweep.commuting,
            pauses: shared.profile.pauses,
            preemptions: shared.plan.preemptions,
            ..SweepCoverage::default()
        });
        while let Some(index) = worker.next(&self.queue, total.min(limit)) {
            let run = worker.run_further_case(&sweep.case(index))?;
            if worker.triage(CaseId::Sweep(1, index, 0), &run)? {
                coverage(worker, |coverage| coverage.covered += 1);
            }
        }
        let budget = limit.saturating_sub(total).div_ceil(shared.plan.shard.1);
        while shared.plan.preemptions > 1
            && let Some(index) = worker.next(&self.extensions, total)
            && self.extend(worker, index, &sweep.case(index), budget)?
        {
            coverage(worker, |coverage| coverage.extended += 1);
        }
        Ok(())
    }

    /// Returns whether every extension of the case has run.
    fn extend(
        &self,
        worker: &mut Worker,
        index: u64,
        schedule: &Schedule,
        budget: u64,
    ) -> Result<bool> {
        let shared = worker.shared;
        let parent = worker.runner.run_once(schedule, Ending::Abrupt)?;
        let mut pending: Vec<_> =
            deeper(&shared.profile, &parent).into_iter().map(|it| (2, it)).collect();
        let mut serial = 0;
        while let Some((preemptions, schedule)) = pending.pop() {
            if !worker.may_go_on(&self.extensions)
                || coverage(worker, |it| it.deeper_cases >= budget)
            {
                return Ok(false);
            }
            let run = worker.run_further_case(&schedule)?;
            if !worker.triage(CaseId::Sweep(2, index, serial), &run)? {
                return Ok(false);
            }
            serial += 1;
            coverage(worker, |coverage| coverage.deeper_cases += 1);
            if preemptions < shared.plan.preemptions {
                pending.extend(
                    deeper(&shared.profile, &run).into_iter().map(|it| (preemptions + 1, it)),
                );
            }
        }
        Ok(true)
    }
}

fn coverage<T>(worker: &Worker, work: impl FnOnce(&mut SweepCoverage) -> T) -> T {
    work(worker.shared.results().sweep.get_or_insert_default())
}

/// Runs each scene's call once, undisturbed, to learn its points.
fn plan(worker: &mut Worker) -> Result<Sweep> {
    let (plan, profile) = (worker.shared.plan, &worker.shared.profile);
    let mut learnt = Vec::new();
    // In `check`, the essentials have tried the learnt sizes.
    if profile.pauses && !plan.essentials {
        learnt = learn_sizes(&mut worker.runner, &mut Vec::new())?;
    }
    let mut probed = Vec::new();
    for scene in scenes(profile, &learnt) {
        let mut points = Vec::new();
        if profile.pauses && !scene.inside.is_empty() && !worker.is_stopped() {
            let schedule =
                Schedule::new(scene.start, scene.before.iter().chain([&scene.call]).cloned());
            points =
                points_of(&worker.runner.run_once(&schedule, Ending::Abrupt)?, scene.before.len());
        }
        probed.push((scene, points));
    }
    Ok(Sweep::plan(profile, probed, plan.reduce))
}
