//! Runs a plan on several workers. What it finds does not depend on how many there are.

use super::essential_work::EssentialWork;
use super::feedback::{FeedbackQueue, QUEUES};
use super::sweep::Sweep;
use super::triage::{Lead, accept};
use super::worker::Worker;
use super::{Plan, tally};
use crate::error::{Error, Result};
use crate::report::{CaseId, Essentials, Finding, Identity, Need, Results, ScenarioResult};
use crate::run::{Run, Runner};
use crate::schedule::Schedule;
use crate::setup::Setup;
use staleproof_intercept::{current_core, pin_to_core};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// The share of `--time` after which everything stops, leaving the rest for writing results.
pub const HARD_STOP: f64 = 0.97;

const ESTIMATE_MARGIN: f64 = 1.5;

/// A look at a run in progress.
pub struct Progress<'a> {
    pub results: &'a Results,
    /// Whether a finding has arrived or improved since the last look.
    pub news: bool,
    /// How many cases there will be, if that is known.
    pub planned: Option<u64>,
    /// About how long the rest of the essentials will take.
    pub seconds_left: f64,
}

pub(super) struct Shared<'a> {
    pub plan: &'a Plan,
    pub started: Instant,
    pub sweep: OnceLock<Result<Sweep>>,
    pub essentials: EssentialWork,
    pub feedback: Vec<Mutex<FeedbackQueue>>,
    /// How many cases the sweep and the fuzzer may run, once the reader's pace is known.
    pub counts: OnceLock<(u64, u64)>,
    /// The next position in each of the workers' queues.
    pub queues: [AtomicU64; 7],
    /// No new case is to be started.
    pub enough: AtomicBool,
    /// A reused reader has misled us, so each case gets new ones.
    pub always_fresh: AtomicBool,
    results: Mutex<Results>,
    /// The earliest case known to show each lead.
    claims: Mutex<BTreeMap<Identity, CaseId>>,
    postponed: Mutex<VecDeque<Lead>>,
    news: AtomicBool,
}

impl Shared<'_> {
    pub fn results(&self) -> MutexGuard<'_, Results> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `case` is the one to work on for this lead. An earlier case takes over from a later
    /// one, so that the outcome is the same in whatever order workers get there.
    pub fn claim(&self, lead: &Identity, case: CaseId) -> bool {
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = claims.get(lead).is_none_or(|holder| case < *holder)
            && !self.results().is_accepted(lead);
        if wanted {
            claims.insert(lead.clone(), case);
            // Whether it belongs to an accepted cause shows only once it is explained.
            let may_be_known = self.results().accepted.iter().any(|known| known.cause.is_some());
            self.enough.fetch_or(self.plan.fail_fast && !may_be_known, Ordering::Relaxed);
        }
        wanted
    }

    /// Whether an earlier case shows the same symptom with no needs at all, and this one has only
    /// pauses and kills to add. It would be folded into that one, so it needs no further run.
    pub fn is_already_known(
        &self,
        case: CaseId,
        run: &Run,
        violation: &staleproof_model::Violation,
    ) -> bool {
        let simplest = Identity { symptom: run.symptom(violation), needs: BTreeSet::new() };
        let ran = Schedule { start: run.start, steps: run.steps.clone() };
        let this = Identity { needs: Need::all_in(&ran), ..simplest.clone() };
        let holder =
            self.claims.lock().unwrap_or_else(PoisonError::into_inner).get(&simplest).copied();
        let is_known =
            holder.is_some_and(|holder| holder < case) || self.results().is_accepted(&simplest);
        is_known && simplest.explains(&this) && !run.lines.iter().any(|line| line.cleaned_up())
    }

    /// Until the essentials are done, with a margin for those that run twice.
    fn seconds_left(&self, setup: &Setup) -> f64 {
        self.essentials.seconds_left(setup, self.plan.shard) * ESTIMATE_MARGIN
            / self.plan.jobs as f64
    }

    /// Whether another read fails in the same way. Failures that differ are then worked on first.
    pub fn has_twin(&self, lead: &Identity) -> bool {
        let claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let is_twin = |other: &Identity| {
            let (ours, theirs) = (&lead.symptom, &other.symptom);
            (ours.kind, &ours.detail, &lead.needs) == (theirs.kind, &theirs.detail, &other.needs)
                && ours.request != theirs.request
        };
        !self.plan.fail_fast && claims.keys().any(is_twin)
    }

    pub fn postponed(&self) -> MutexGuard<'_, VecDeque<Lead>> {
        self.postponed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn drop_as_flaky(&self, lead: &Identity, doubt: String) {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner).remove(lead);
        if !self.always_fresh.swap(true, Ordering::Relaxed) {
            self.results().doubts.push(doubt);
        }
    }

    /// A failure that was seen must not turn into a pass because the time ran out.
    pub fn leave_unconfirmed(&self, symptom: &crate::scenario::Symptom) {
        let mut results = self.results();
        let accepted = results.accepted.iter().flat_map(|known| &known.identity);
        let known = accepted.chain(results.candidates.iter().map(|found| &found.identity));
        if known.into_iter().all(|identity| identity.symptom != *symptom) {
            let doubt = format!(
                "the run ended before a failure of the kind {} could be confirmed",
                symptom.kind
            );
            results.doubts.push(doubt);
        }
    }

    pub fn publish(&self, finding: Finding) {
        let mut results = self.results();
        // Each further hang would cost the whole limit.
        let is_final = finding.kind() == staleproof_model::Kind::Hang
            || (self.plan.fail_fast && finding.minimised);
        self.enough.fetch_or(is_final && !results.is_known(&finding), Ordering::Relaxed);
        results.seconds_to_first_finding.get_or_insert(self.started.elapsed().as_secs_f64());
        results.offer(finding);
        self.news.store(true, Ordering::Relaxed);
    }
}

/// `started` is when the time budget began. `watch` is called ten times a second, and its error
/// ends the run. Setting the setup's halt flag from outside counts as an interruption.
pub fn run_plan(
    setup: &Setup,
    plan: &Plan,
    started: Instant,
    watch: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Results> {
    let shared = Shared {
        plan,
        started,
        sweep: OnceLock::new(),
        essentials: EssentialWork::new(setup),
        feedback: (0..QUEUES.max(plan.shard.1)).map(|_| Mutex::default()).collect(),
        counts: OnceLock::new(),
        queues: Default::default(),
        enough: AtomicBool::new(false),
        always_fresh: AtomicBool::new(false),
        results: Mutex::new(opening(setup, plan)?),
        claims: Mutex::default(),
        postponed: Mutex::default(),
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
    let needed =
        (started.elapsed().as_secs_f64() + shared.seconds_left(setup)) / super::worker::LAST_CASE;
    let mut results = shared.results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.interrupted = setup.halt.lower() && !out_of_time && failure.is_none();
    results
        .essentials
        .iter_mut()
        .for_each(|essentials| essentials.seconds_needed = needed.ceil() as u64);
    match failure {
        Some(Error::Inconclusive(reason)) => results.doubts.push(reason),
        Some(error) => return Err(error),
        None => {}
    }
    if plan.fail_fast {
        let first = results
            .candidates
            .iter()
            .filter(|it| !results.is_known(it))
            .map(|finding| finding.case)
            .min();
        results.candidates.retain(|finding| Some(finding.case) == first);
    }
    let own = plan.scenarios.iter().take_while(|named| !named.built_in).count() as u64;
    let is_ours =
        |index: u64| index.checked_sub(own).unwrap_or(index) % plan.shard.1 == plan.shard.0 - 1;
    let ours = plan.scenarios.iter().zip(0..).filter(|(_, index)| is_ours(*index));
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
        backend: setup.backend.name.clone(),
        seed: plan.seed,
        plan: plan.fingerprint(setup),
        shard: plan.shard,
        explored: plan.sweep || plan.fuzz,
        notes: setup.notes.clone(),
        essentials: plan.essentials.then(|| Essentials {
            total: super::essentials::guess(setup).0,
            ..Essentials::default()
        }),
        reads: crate::report::reads(setup),
        tested_against: crate::report::tested_against(setup),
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
    let (sweep, fuzz) = shared.counts.get().copied().unwrap_or((u64::MAX, u64::MAX));
    let sweep = if plan.sweep && sweep > 0 {
        results.sweep.map(|known| known.total.min(sweep))
    } else {
        Some(0)
    };
    let explored = sweep.and_then(|sweep| sweep.checked_add(if plan.fuzz { fuzz } else { 0 }));
    let planned = explored.and_then(|cases| cases.checked_add(plan.scenarios.len() as u64));
    let planned = planned.filter(|cases| *cases < u64::MAX).map(|cases| cases / plan.shard.1);
    Progress {
        results,
        news: shared.news.swap(false, Ordering::Relaxed),
        planned,
        seconds_left: if plan.essentials { shared.seconds_left(setup) } else { 0.0 },
    }
}
