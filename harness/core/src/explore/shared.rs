//! What the workers of one run share: its results, and who works on which failure.

use super::Plan;
use super::lead::Lead;
use crate::catalogue::Profile;
use crate::report::{CaseId, Finding, Identity, Need, Results};
use crate::run::Run;
use crate::schedule::Schedule;
use crate::setup::Setup;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub(super) struct Shared<'a> {
    pub plan: &'a Plan,
    pub started: Instant,
    pub profile: Profile,
    /// No new case is to be started.
    pub enough: AtomicBool,
    /// A reused reader has misled us, so each case gets new ones.
    pub always_fresh: AtomicBool,
    pub uses_copies: bool,
    /// A failure on a copy of a process has not happened again on a cold start.
    pub copies_misled: AtomicBool,
    results: Mutex<Results>,
    /// The earliest case known to show each lead.
    claims: Mutex<BTreeMap<Identity, CaseId>>,
    postponed: Mutex<VecDeque<Lead>>,
    news: AtomicBool,
}

impl<'a> Shared<'a> {
    pub fn new(plan: &'a Plan, setup: &Setup, started: Instant, results: Results) -> Self {
        Shared {
            plan,
            started,
            profile: setup.profile(),
            uses_copies: setup.backend.copies.are_in_use(),
            copies_misled: AtomicBool::new(false),
            enough: AtomicBool::new(false),
            always_fresh: AtomicBool::new(false),
            results: Mutex::new(results),
            claims: Mutex::default(),
            postponed: Mutex::default(),
            news: AtomicBool::new(false),
        }
    }

    pub fn into_results(self) -> Results {
        self.results.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a finding has arrived or improved since this was last asked.
    pub fn take_news(&self) -> bool {
        self.news.swap(false, Ordering::Relaxed)
    }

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

    pub fn blame_copies(&self) {
        self.copies_misled.store(true, Ordering::Relaxed);
        self.enough.store(true, Ordering::Relaxed);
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
