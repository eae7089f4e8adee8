//! Runs a plan on several workers. What it finds does not depend on how many there are.

use super::cost::Effort;
use super::shared::Shared;
use super::stages::Stages;
use super::triage::accept;
use super::worker::{LAST_CASE, Worker};
use super::{Plan, tally};
use crate::error::{Error, Result};
use crate::report::{Essentials, Results, ScenarioResult, Verdict};
use crate::run::Runner;
use crate::setup::Setup;
use staleproof_intercept::{current_core, pin_to_core};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How often progress is reported.
pub const TICK: Duration = Duration::from_millis(100);
/// The share of `--time` after which everything stops, leaving the rest for writing results.
pub const HARD_STOP: f64 = 0.97;

/// A look at a run in progress.
pub struct Progress<'a> {
    pub results: &'a Results,
    /// Whether a finding has arrived or improved since the last look.
    pub news: bool,
    /// How many cases there will be, if that is known.
    pub planned: Option<u64>,
    /// About how long the rest of the essentials will take, or after those the other cases.
    pub seconds_left: Option<f64>,
}

/// `started` is when the time budget began. `watch` is called ten times a second, and its error
/// ends the run. Setting the setup's halt flag from outside counts as an interruption.
pub fn run_plan(
    setup: &Setup,
    plan: &Plan,
    started: Instant,
    watch: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Results> {
    let plan = &plan.fitted_to(setup)?;
    let (mut results, copies_are_suspect) = run_once(setup, plan, started, watch)?;
    if copies_are_suspect {
        setup.give_up_copies("a run on copies gave a result that no cold start confirmed");
        let confirmed = std::mem::take(&mut results.candidates);
        results = run_once(setup, plan, started, watch)?.0;
        for finding in confirmed {
            if results.candidates.iter().all(|known| known.lead != finding.lead) {
                results.offer(finding);
            }
        }
    }
    if plan.fail_fast {
        let new = results.candidates.iter().filter(|it| !results.is_known(it));
        let first = new.map(|finding| finding.case).min();
        results.candidates.retain(|finding| Some(finding.case) == first);
    }
    list_unreached_scenarios(plan, &mut results);
    results.starts = setup.backend.copies.describe();
    results.seconds = started.elapsed().as_secs_f64();
    Ok(results)
}

/// Also returns whether copies of processes may have misled it, so that it must run again.
fn run_once(
    setup: &Setup,
    plan: &Plan,
    started: Instant,
    watch: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<(Results, bool)> {
    let shared = Shared::new(plan, setup, started, opening(setup, plan)?);
    let stages = Stages::new(&shared, setup);
    let (first_core, cores) =
        (current_core(), std::thread::available_parallelism().map_or(1, usize::from));
    let (mut out_of_time, mut failure) = (false, None);
    std::thread::scope(|scope| {
        let (report, reports) = mpsc::channel();
        for index in 0..plan.jobs {
            let (shared, stages, report) = (&shared, &stages, report.clone());
            scope.spawn(move || {
                if plan.jobs <= cores {
                    pin_to_core(first_core + index);
                }
                let _ = report.send(
                    Runner::with_copies(setup)
                        .and_then(|runner| stages.run(&mut Worker { shared, runner })),
                );
            });
        }
        drop(report);
        loop {
            let outcome = match reports.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    watch(progress(&shared, &stages, setup, &shared.results()))
                }
                Ok(outcome) => outcome,
            };
            if failure.is_none() && !setup.halt.is_set() {
                failure = outcome.err();
            }
            out_of_time |=
                plan.time.is_some_and(|time| started.elapsed() >= time.mul_f64(HARD_STOP));
            if out_of_time || failure.is_some() {
                setup.halt.raise();
            }
        }
    });
    let needed = (started.elapsed().as_secs_f64() + stages.seconds_left(setup, plan)) / LAST_CASE;
    let (uses_copies, misled) = (shared.uses_copies, shared.copies_misled.load(Ordering::Relaxed));
    let is_flaky = shared.always_fresh.load(Ordering::Relaxed);
    let mut results = shared.into_results();
    results.interrupted = setup.halt.lower() && !out_of_time && failure.is_none();
    if let Some(essentials) = &mut results.essentials {
        essentials.seconds_needed = needed.ceil() as u64;
    }
    results.notes.extend(setup.backend.isolation.refusals());
    match failure {
        Some(Error::Inconclusive(reason)) => results.doubts.push(reason),
        Some(error) => return Err(error),
        None => {}
    }
    if misled {
        results
            .doubts
            .push("a failure on a copy of a process did not happen on a cold start".into());
    }
    let is_unclear =
        misled || (!is_flaky && !results.doubts.is_empty() && results.verdict() != Verdict::Fail);
    let was_cut_short = out_of_time || results.interrupted;
    Ok((results, uses_copies && is_unclear && !was_cut_short))
}

fn list_unreached_scenarios(plan: &Plan, results: &mut Results) {
    let (own, (shard, shards)) = (plan.own_scenarios(), plan.shard);
    let reached: BTreeSet<_> = results.scenarios.iter().map(|scenario| scenario.index).collect();
    for (named, index) in plan.scenarios.iter().zip(0u64..) {
        // The user's scenarios and the built-in ones are dealt out apart.
        let place = if index < own { index } else { index - own };
        if place % shards == shard - 1 && !reached.contains(&index) {
            let (name, left_out) = (named.name.clone(), Some("the run ended first".into()));
            results.scenarios.push(ScenarioResult {
                index,
                name,
                failure: None,
                left_out,
                remarks: Vec::new(),
            });
        }
    }
    results.scenarios.sort_by_key(|scenario| scenario.index);
}

fn opening(setup: &Setup, plan: &Plan) -> Result<Results> {
    let mut results = Results {
        backend: setup.backend.name.clone(),
        seed: plan.seed,
        plan: plan.fingerprint(setup),
        shard: plan.shard,
        explored: plan.sweep || plan.fuzz,
        notes: setup.notes.clone(),
        essentials: plan.essentials.then(|| Essentials {
            total: super::essentials::guess(&setup.profile(), setup.quiet_windows as u64).0,
            ..Essentials::default()
        }),
        reads: crate::report::reads(setup),
        tested_against: crate::report::tested_against(setup),
        ..Results::default()
    };
    tally::expect_everything(&mut results, setup);
    results.required = if plan.required.iter().any(|name| name == "all") {
        results.situations.keys().cloned().collect()
    } else {
        plan.required.clone()
    };
    let mut runner = Runner::new(setup)?;
    for named in &plan.scenarios {
        accept(&mut runner, named, &mut results)?;
    }
    Ok(results)
}

fn progress<'a>(
    shared: &Shared,
    stages: &Stages,
    setup: &Setup,
    results: &'a Results,
) -> Progress<'a> {
    let plan = shared.plan;
    let (sweep, fuzz) = stages.counts().unwrap_or((u64::MAX, u64::MAX));
    let sweep = if plan.sweep && sweep > 0 {
        results.sweep.map(|known| known.total.min(sweep))
    } else {
        Some(0)
    };
    let explored = sweep.and_then(|sweep| sweep.checked_add(if plan.fuzz { fuzz } else { 0 }));
    let planned = explored.and_then(|cases| cases.checked_add(plan.scenarios.len() as u64));
    let planned = planned.filter(|cases| *cases < u64::MAX).map(|cases| cases / plan.shard.1);
    let seconds_left = if results.essentials.is_some_and(|it| it.run < it.total) {
        Some(stages.seconds_left(setup, plan))
    } else {
        let left = planned.map(|planned| planned.saturating_sub(results.further_cases));
        left.map(|cases| cases as f64 * Effort::TYPICAL.seconds(setup) / plan.jobs as f64)
    };
    Progress { results, news: shared.take_news(), planned, seconds_left }
}
