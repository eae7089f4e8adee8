//! Workers' way through the essentials: probe, plan, and run each chain.

use super::cost::Effort;
use super::essentials::{self, Chain, Probe, Probed};
use super::worker::{Queue, Worker};
use crate::error::Result;
use crate::render::trace;
use crate::report::{CaseId, Essentials};
use crate::run::Run;
use crate::setup::Setup;
use staleproof_model::Kind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const STEPS_SHOWN: usize = 6;

/// What the workers share of the essentials.
pub(super) struct EssentialWork {
    /// These come before the probes.
    opening: Vec<Chain>,
    probes: Vec<(Probe, OnceLock<Result<Probed>>)>,
    next_probe: AtomicUsize,
    /// Some experiment was abandoned, so the run cannot pass.
    lacks_verdict: AtomicBool,
    /// Of all shards, each with whether it has been run.
    chains: OnceLock<Vec<(Chain, Effort, AtomicBool)>>,
}

impl EssentialWork {
    pub fn new(setup: &Setup) -> Self {
        let probes = essentials::probes(setup).into_iter().map(|probe| (probe, OnceLock::new()));
        EssentialWork {
            opening: essentials::opening(setup),
            probes: probes.collect(),
            next_probe: 0.into(),
            lacks_verdict: false.into(),
            chains: OnceLock::new(),
        }
    }

    /// On one worker.
    pub fn seconds_left(&self, setup: &Setup, (shard, shards): (u64, u64)) -> f64 {
        let Some(chains) = self.chains.get() else {
            return essentials::guess(setup).1.seconds(setup);
        };
        let ours = chains.iter().skip(shard as usize - 1).step_by(shards as usize);
        ours.filter(|(.., done)| !done.load(Ordering::Relaxed))
            .map(|(_, effort, _)| effort.seconds(setup))
            .sum()
    }
}

impl Worker<'_> {
    pub fn essentials(&mut self) -> Result<()> {
        let (shared, setup) = (self.shared, self.runner.setup);
        let work = &shared.essentials;
        while let Some(index) = self.next(Queue::Opening, work.opening.len() as u64) {
            self.chain(index, &work.opening[index as usize])?;
        }
        if !self.may_go_on(Queue::Essentials) {
            return Ok(());
        }
        // Each shard needs every probe, to arrive at the same plan.
        while let Some((probe, result)) =
            work.probes.get(work.next_probe.fetch_add(1, Ordering::Relaxed))
        {
            result.get_or_init(|| probe.run(&mut self.runner));
        }
        let probed = work.probes.iter().map(|(probe, result)| {
            result.get_or_init(|| probe.run(&mut self.runner)).as_ref().map_err(Clone::clone)
        });
        let probed = probed.collect::<Result<Vec<_>>>()?;
        if !self.may_go_on(Queue::Essentials) {
            return Ok(());
        }
        let chains = work.chains.get_or_init(|| {
            let (chains, (shard, shards)) = (essentials::plan(setup, &probed), shared.plan.shard);
            let ours = [&work.opening, &chains]
                .map(|all| all.iter().skip(shard as usize - 1).step_by(shards as usize));
            let total =
                ours.into_iter().flatten().map(|chain| chain.experiments.len() as u64).sum();
            let mut results = shared.results();
            results.essentials =
                Some(Essentials { total, planned: true, ..results.essentials.unwrap_or_default() });
            results.notes.extend(probed.iter().flat_map(|probe| probe.notes.clone()));
            chains
                .into_iter()
                .map(|chain| (chain.clone(), chain.effort(setup), false.into()))
                .collect()
        });
        while let Some(index) = self.next(Queue::Essentials, chains.len() as u64) {
            let (chain, _, done) = &chains[index as usize];
            done.store(self.chain(work.opening.len() as u64 + index, chain)?, Ordering::Relaxed);
        }
        Ok(())
    }

    /// An experiment that missed its window runs again by itself, from a fresh start. Those after
    /// a failure run again as a new chain. Returns whether all have run.
    fn chain(&mut self, index: u64, whole: &Chain) -> Result<bool> {
        let (mut pending, mut serial) = (vec![whole.clone()], 0..);
        while let Some(chain) = pending.pop() {
            let (schedule, firsts) = chain.schedule();
            let run = self.runner.explore(&schedule)?;
            if !self.count(&run) {
                return Ok(false);
            }
            let last = first_failed_experiment(&run, &firsts);
            let (tried, rest) =
                chain.experiments.split_at(last.map_or(firsts.len(), |last| last + 1));
            pending.extend((!rest.is_empty()).then(|| chain.with(rest)));
            for (place, (experiment, hit)) in
                tried.iter().zip(chain.hits(&run, &firsts)).enumerate()
            {
                if run.abandoned.is_some() && run.violations.is_empty() && place + 1 == tried.len()
                {
                    self.doubt_for_want_of_a_verdict(&run);
                } else if hit || place == 0 {
                    let mut results = self.shared.results();
                    results.seconds_to_last_essential = self.shared.started.elapsed().as_secs_f64();
                    let essentials = results.essentials.get_or_insert_default();
                    essentials.run += 1;
                    essentials.windows += u64::from(hit && experiment.aim.is_some());
                    essentials.missed += u64::from(!hit && run.violations.is_empty());
                } else {
                    pending.push(chain.with(std::slice::from_ref(experiment)));
                }
            }
            let case = CaseId::Essential(index, serial.next().unwrap_or_default());
            let news: Vec<_> = run
                .first_violations()
                .filter(|found| !self.shared.is_already_known(case, &run, found))
                .collect();
            // A failing chain is first cut down to its last experiment.
            let alone = match last.filter(|last| *last > 0 && !news.is_empty()) {
                Some(last) => Some(self.runner.explore(&chain.with(&tried[last..]).schedule().0)?),
                None => None,
            };
            for violation in news {
                let shorter = alone.as_ref().and_then(|alone| {
                    Some((alone, alone.first_violations().find(|it| it.kind == violation.kind)?))
                });
                let (run, violation) = shorter.unwrap_or((&run, violation));
                self.investigate(case, run, violation)?;
            }
            if !pending.is_empty() && !self.may_go_on(Queue::Essentials) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The first such essential stands for all.
    fn doubt_for_want_of_a_verdict(&self, run: &Run) {
        if self.shared.essentials.lacks_verdict.swap(true, Ordering::Relaxed) {
            return;
        }
        let rows = trace::rows(run, self.runner.setup.file());
        self.shared.results().doubts.push(format!(
            "an essential ended with no verdict, since {}. A call must answer or fail within the `timeout` of {:.0?}. Its last steps were:\n{}",
            run.abandoned.as_deref().unwrap_or_default(),
            self.runner.setup.timeout,
            trace::table(&rows[rows.len().saturating_sub(STEPS_SHOWN)..])
        ));
    }
}

/// The experiment after which the others of its chain prove nothing.
fn first_failed_experiment(run: &Run, firsts: &[usize]) -> Option<usize> {
    let wrong = run
        .violations
        .iter()
        .find(|violation| !matches!(violation.kind, Kind::SideEffect | Kind::Invariant));
    let line = wrong
        .map(|violation| run.line(violation.at))
        .or(run.abandoned.as_ref().and(run.lines.last()))?;
    Some(firsts.iter().rposition(|first| *first <= line.step).unwrap_or(0))
}
