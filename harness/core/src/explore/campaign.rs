//! Runs a plan on several workers. What it finds does not depend on how many there are.

use super::sweep::Sweep;
use super::triage::accept;
use super::worker::Worker;
use super::{Plan, tally};
use crate::error::{Error, Result};
use crate::report::{CaseId, Cause, Finding, Results, ScenarioResult};
use crate::run::Runner;
use crate::setup::Setup;
use staleproof_intercept::{current_core, pin_to_core};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// The share of `--time` after which everything stops, leaving the rest for writing results.
pub const HARD_STOP: f64 = 0.97;

/// A look at a run in progress.
pub struct Progress<'a> {
    pub results: &'a Results,
    /// Whether a finding has arrived or improved since the last look.
    pub news: bool,
    /// How many cases there will be, if that is known.
    pub planned: Option<u64>,
}

pub(super) struct Shared<'a> {
    pub plan: &'a Plan,
    pub started: Instant,
    pub sweep: OnceLock<Result<Sweep>>,
    /// The next position in the scenarios, the sweep, its deeper pass and the fuzzer.
    pub queues: [AtomicU64; 4],
    /// No new case is to be started.
    pub enough: AtomicBool,
    /// A reused reader has misled us, so each case gets new ones.
    pub always_fresh: AtomicBool,
    results: Mutex<Results>,
    /// The earliest case known to show each lead.
    claims: Mutex<BTreeMap<Cause, CaseId>>,
    news: AtomicBool,
}

impl Shared<'_> {
    pub fn results(&self) -> MutexGuard<'_, Results> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `case` is the one to work on for this lead. An earlier case takes over from a later
    /// one, so that the outcome is the same in whatever order workers get there.
    pub fn claim(&self, lead: &Cause, case: CaseId) -> bool {
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = claims.get(lead).is_none_or(|holder| case < *holder)
            && !self.results().is_accepted(lead);
        if wanted {
            claims.insert(lead.clone(), case);
            self.enough.fetch_or(self.plan.fail_fast, Ordering::Relaxed);
        }
        wanted
    }

    pub fn disown(&self, lead: &Cause, doubt: String) {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner).remove(lead);
        if !self.always_fresh.swap(true, Ordering::Relaxed) {
            self.results().doubts.push(doubt);
        }
    }

    /// A failure that was seen must not turn into a pass because the time ran out.
    pub fn leave_unconfirmed(&self, symptom: &crate::schedule::Symptom) {
        let mut results = self.results();
        let accepted = results.accepted.iter().flat_map(|known| &known.cause);
        let known = accepted.chain(results.candidates.iter().map(|found| &found.cause));
        if known.into_iter().all(|cause| cause.symptom != *symptom) {
            let doubt =
                format!("the run ended before a {} failure could be confirmed", symptom.kind);
            results.doubts.push(doubt);
        }
    }

    pub fn publish(&self, finding: Finding) {
        // Each further hang would cost the whole limit.
        self.enough.fetch_or(finding.kind() == staleproof_model::Kind::Hang, Ordering::Relaxed);
        let mut results = self.results();
        results.seconds_to_first_finding.get_or_insert(self.started.elapsed().as_secs_f64());
        results.offer(finding);
        self.news.store(true, Ordering::Relaxed);
    }
}

/// `started` is when the time budget began. `watch` is called ten times a second, and its error
/// ends the run. Setting the setup's halt flag from outside counts as an interruption.
pub fn conduct(
    setup: &Setup,
    plan: &Plan,
    started: Instant,
    watch: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Results> {
    let shared = Shared {
        plan,
        started,
        sweep: OnceLock::new(),
        queues: Default::default(),
        enough: AtomicBool::new(false),
        always_fresh: AtomicBool::new(false),
        results: Mutex::new(opening(setup, plan)?),
        claims: Mutex::default(),
        news: AtomicBool::new(false),
    };
    let (first_core, cores) =
        (current_core(), std::thread::available_parallelism().map_or(1, usize::from));
    let (mut out_of_time, mut failure) = (false, None);
    std::thread::scope(|scope| {
        let (report, reports) = mpsc::channel();
        for index in 0..plan.jobs {
            let (shared, report) = (&shared, report.clone());
            scope.spawn(move || {
                if plan.jobs <= cores {
                    pin_to_core(first_core + index);
                }
                let _ = report
                    .send(Runner::new(setup).and_then(|runner| Worker::new(shared, runner).work()));
            });
        }
        drop(report);
        loop {
            let outcome = match reports.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    watch(progress(&shared, setup, &shared.results()))
                }
                Ok(outcome) => outcome,
            };
            failure = failure.take().or(outcome.err().filter(|_| !setup.halt.is_set()));
            out_of_time |=
                plan.time.is_some_and(|time| started.elapsed() >= time.mul_f64(HARD_STOP));
            if out_of_time || failure.is_some() {
                setup.halt.raise();
            }
        }
    });
    let mut results = shared.results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.interrupted = setup.halt.lower() && !out_of_time && failure.is_none();
    match failure {
        Some(Error::Inconclusive(reason)) => results.doubts.push(reason),
        Some(error) => return Err(error),
        None => {}
    }
    if plan.fail_fast {
        let first = results.candidates.iter().map(|finding| finding.case).min();
        results.candidates.retain(|finding| Some(finding.case) == first);
    }
    let ours = plan
        .scenarios
        .iter()
        .zip(0..)
        .skip(plan.shard.0 as usize - 1)
        .step_by(plan.shard.1 as usize);
    let reached: BTreeSet<_> = results.scenarios.iter().map(|scenario| scenario.index).collect();
    for (named, index) in ours.filter(|(_, index)| !reached.contains(index)) {
        let (name, left_out) = (named.name.clone(), Some("the run ended first".into()));
        results.scenarios.push(ScenarioResult {
            index,
            name,
            failure: None,
            left_out,
            remarks: Vec::new(),
        });
    }
    results.scenarios.sort_by_key(|scenario| scenario.index);
    results.seconds = started.elapsed().as_secs_f64();
    Ok(results)
}

fn opening(setup: &Setup, plan: &Plan) -> Result<Results> {
    let mut results = Results {
        backend: setup.subject.name.clone(),
        seed: plan.seed,
        plan: plan.fingerprint(setup),
        shard: plan.shard,
        explored: plan.sweep || plan.fuzz,
        notes: setup.notes.clone(),
        ..Results::default()
    };
    tally::expect_everything(&mut results, setup);
    results.required = match plan.required.iter().any(|name| name == "all") {
        true => results.situations.keys().cloned().collect(),
        false => plan.required.clone(),
    };
    let mut runner = Runner::new(setup)?;
    for named in &plan.scenarios {
        accept(&mut runner, named, &mut results)?;
    }
    Ok(results)
}

fn progress<'a>(shared: &Shared, setup: &Setup, results: &'a Results) -> Progress<'a> {
    let plan = shared.plan;
    let (sweep, fuzz) = plan.counts(setup);
    let sweep =
        if plan.sweep { results.sweep.map(|known| known.total.min(sweep)) } else { Some(0) };
    let explored = sweep.and_then(|sweep| sweep.checked_add(if plan.fuzz { fuzz } else { 0 }));
    let planned = explored.and_then(|cases| cases.checked_add(plan.scenarios.len() as u64));
    let planned = planned.filter(|cases| *cases < u64::MAX).map(|cases| cases / plan.shard.1);
    Progress { results, news: shared.news.swap(false, Ordering::Relaxed), planned }
}
