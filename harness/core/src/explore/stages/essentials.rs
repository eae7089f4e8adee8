//! Runs the probes, plans the essentials from their traces, and runs each chain.

use crate::catalogue::Profile;
use crate::error::Result;
use crate::evidence::traces;
use crate::explore::cost::Effort;
use crate::explore::essentials::{self, Chain, Probe, ProbeRun, Rank};
use crate::explore::sizes::learn_sizes;
use crate::explore::worker::{Queue, Worker};
use crate::render::trace;
use crate::report::CaseId;
use crate::run::Run;
use crate::schedule::Schedule;
use crate::setup::Setup;
use staleproof_model::Kind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

const STEPS_SHOWN: usize = 6;

pub struct EssentialStage {
    /// These come before the probes.
    opening: Vec<Chain>,
    opening_queue: Queue,
    probes: Vec<(Probing, OnceLock<Result<Vec<ProbeRun>>>)>,
    probe_queue: Queue,
    /// What all of it will take, as far as that can be told before the probes.
    guess: Effort,
    /// Of all shards.
    planned: OnceLock<Vec<Planned>>,
    queue: Queue,
    /// Some experiment was abandoned, so the run cannot pass.
    lacks_verdict: AtomicBool,
}

enum Probing {
    /// Learns the sizes at which reads change their ways, and probes at each.
    Sizes,
    Steps(Probe),
}

struct Planned {
    chain: Chain,
    effort: Effort,
    is_done: AtomicBool,
}

impl EssentialStage {
    /// The reads had so many `windows` in the set-up check.
    pub fn new(profile: &Profile, windows: u64) -> Self {
        let mut probes = Vec::new();
        if profile.pauses {
            if !profile.has_only_first_start() {
                probes.push(Probing::Sizes);
            }
            probes.extend(essentials::probes(profile).into_iter().map(Probing::Steps));
        }
        EssentialStage {
            opening: essentials::opening(profile),
            opening_queue: Queue::default(),
            probes: probes.into_iter().map(|probe| (probe, OnceLock::new())).collect(),
            probe_queue: Queue::default(),
            guess: essentials::guess(profile, windows).1,
            planned: OnceLock::new(),
            queue: Queue::default(),
            lacks_verdict: false.into(),
        }
    }

    /// On one worker.
    pub fn seconds_left(&self, setup: &Setup, shard: (u64, u64)) -> f64 {
        let Some(planned) = self.planned.get() else { return self.guess.seconds(setup) };
        let left = of_shard(planned, shard).filter(|it| !it.is_done.load(Ordering::Relaxed));
        left.map(|it| it.effort.seconds(setup)).sum()
    }

    pub fn run(&self, worker: &mut Worker) -> Result<()> {
        while let Some(index) = worker.next(&self.opening_queue, self.opening.len() as u64) {
            self.run_chain(worker, index, &self.opening[index as usize])?;
        }
        if !worker.may_go_on(&self.queue) {
            return Ok(());
        }
        let runs = self.probe(worker)?;
        if !worker.may_go_on(&self.queue) {
            return Ok(());
        }
        let planned = self.planned.get_or_init(|| self.plan(worker, &runs));
        while let Some(index) = worker.next(&self.queue, planned.len() as u64) {
            let Planned { chain, is_done, .. } = &planned[index as usize];
            let has_run = self.run_chain(worker, self.opening.len() as u64 + index, chain)?;
            is_done.store(has_run, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The workers share the probes out. Each shard needs them all, to arrive at the same plan.
    fn probe(&self, worker: &mut Worker) -> Result<Vec<ProbeRun>> {
        while let Some((probing, result)) = self.probes.get(self.probe_queue.take() as usize) {
            result.get_or_init(|| probing.run(worker));
        }
        let mut runs = Vec::new();
        for (probing, result) in &self.probes {
            runs.extend(result.get_or_init(|| probing.run(worker)).clone()?);
        }
        Ok(runs)
    }

    fn plan(&self, worker: &Worker, runs: &[ProbeRun]) -> Vec<Planned> {
        let (profile, shard) = (&worker.shared.profile, worker.shared.plan.shard);
        let chains = essentials::plan(profile, runs);
        let ours = of_shard(&self.opening, shard).chain(of_shard(&chains, shard));
        let mut results = worker.shared.results();
        let essentials = results.essentials.get_or_insert_default();
        essentials.total = ours.map(|chain| chain.experiments.len() as u64).sum();
        essentials.planned = true;
        let planned =
            |chain: Chain| Planned { effort: chain.effort(profile), chain, is_done: false.into() };
        chains.into_iter().map(planned).collect()
    }

    /// An experiment that missed its window runs again by itself, from a fresh start. Those after
    /// a failure run again as a new chain. Returns whether all have run.
    fn run_chain(&self, worker: &mut Worker, index: u64, whole: &Chain) -> Result<bool> {
        let mut pending = vec![whole.clone()];
        let mut serial = 0;
        while let Some(chain) = pending.pop() {
            let (schedule, firsts) = chain.schedule();
            let run = worker.runner.explore(&schedule)?;
            if !worker.count(&run) {
                return Ok(false);
            }
            let failed = first_failed_experiment(&run, &firsts);
            let (tried, rest) =
                chain.experiments.split_at(failed.map_or(firsts.len(), |failed| failed + 1));
            if !rest.is_empty() {
                pending.push(chain.with(rest));
            }
            let second_crashes = second_crashes(&chain, &run);
            worker.shared.results().essentials.get_or_insert_default().total +=
                second_crashes.len() as u64;
            pending.extend(second_crashes);
            let hits = chain.hits(&traces(&run.observations), run.steps.len(), &firsts);
            let lacks_verdict = run.abandoned.is_some() && run.violations.is_empty();
            for (place, (experiment, hit)) in tried.iter().zip(hits).enumerate() {
                if lacks_verdict && place + 1 == tried.len() {
                    self.doubt_for_want_of_a_verdict(worker, &run);
                } else if hit || place == 0 {
                    let mut results = worker.shared.results();
                    results.seconds_to_last_essential =
                        worker.shared.started.elapsed().as_secs_f64();
                    let essentials = results.essentials.get_or_insert_default();
                    essentials.run += 1;
                    if hit && (experiment.aim.is_some() || run.is_crash_or_first_start()) {
                        essentials.windows += 1;
                    } else if !hit && run.violations.is_empty() {
                        essentials.missed += 1;
                    }
                } else {
                    pending.push(chain.with(std::slice::from_ref(experiment)));
                }
            }
            let alone = match failed {
                Some(failed @ 1..) => Some(chain.with(&tried[failed..])),
                _ => None,
            };
            investigate(worker, CaseId::Essential(index, serial), &run, alone)?;
            serial += 1;
            if !pending.is_empty() && !worker.may_go_on(&self.queue) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The first such essential stands for all.
    fn doubt_for_want_of_a_verdict(&self, worker: &Worker, run: &Run) {
        if self.lacks_verdict.swap(true, Ordering::Relaxed) {
            return;
        }
        let rows = trace::rows(run, worker.runner.setup.file());
        worker.shared.results().doubts.push(format!(
            "an essential ended with no verdict, since {}. A call must answer or fail within the `timeout` of {:.0?}. Its last steps were:\n{}",
            run.abandoned.as_deref().unwrap_or_default(),
            worker.runner.setup.timeout,
            trace::table(&rows[rows.len().saturating_sub(STEPS_SHOWN)..])
        ));
    }
}

impl Probing {
    fn run(&self, worker: &mut Worker) -> Result<Vec<ProbeRun>> {
        let probes = match self {
            Probing::Steps(probe) => vec![probe.clone()],
            Probing::Sizes => {
                let mut notes = Vec::new();
                let sizes = learn_sizes(&mut worker.runner, &mut notes)?;
                worker.shared.results().notes.extend(notes);
                let probe =
                    |(kind, rows)| essentials::probe_at_size(&worker.shared.profile, kind, rows);
                sizes.into_iter().map(probe).collect()
            }
        };
        let mut runs = Vec::new();
        for probe in probes {
            let case = worker.runner.begin(&Schedule::new(probe.start, probe.actions.clone()))?;
            runs.push(probe.with_traces(traces(&case.into_observations()?)));
        }
        Ok(runs)
    }
}

/// Only the restart shows whether it has anything to repair, so these cannot be planned.
fn second_crashes(chain: &Chain, run: &Run) -> Vec<Chain> {
    let repairs = run.recovery.as_ref().and_then(|recovery| recovery.restart.repairs.as_ref());
    match repairs {
        Some((calls, points))
            if chain.rank == Rank::CrashAndRecovery && run.violations.is_empty() =>
        {
            points.iter().map(|point| chain.with_second_crash(calls, *point)).collect()
        }
        _ => Vec::new(),
    }
}

fn of_shard<T>(all: &[T], (shard, shards): (u64, u64)) -> impl Iterator<Item = &T> {
    all.iter().skip(shard as usize - 1).step_by(shards as usize)
}

/// A failing chain is first cut down to the experiment that failed, which is `alone`.
fn investigate(worker: &mut Worker, case: CaseId, run: &Run, alone: Option<Chain>) -> Result<()> {
    let news: Vec<_> = run
        .first_violations()
        .filter(|it| !worker.shared.is_already_known(case, run, it))
        .collect();
    let shorter = match alone {
        Some(chain) if !news.is_empty() => Some(worker.runner.explore(&chain.schedule().0)?),
        _ => None,
    };
    for violation in news {
        if let Some(shorter) = &shorter
            && let Some(same) = shorter.first_violations().find(|it| it.kind == violation.kind)
        {
            worker.investigate(case, shorter, same)?;
        } else {
            worker.investigate(case, run, violation)?;
        }
    }
    Ok(())
}

/// The experiment after which the others of its chain prove nothing.
fn first_failed_experiment(run: &Run, firsts: &[usize]) -> Option<usize> {
    let wrong =
        run.violations.iter().find(|it| !matches!(it.kind, Kind::SideEffect | Kind::Invariant));
    let line = match wrong {
        Some(violation) => run.line(violation.at),
        None if run.abandoned.is_some() => run.lines.last()?,
        None => return None,
    };
    Some(firsts.iter().rposition(|first| *first <= line.step).unwrap_or(0))
}
