//! From a failing case to a finding: find what it needs, confirm it on cold starts, explain and save
//! it, minimise it, and do the same again.

use super::ablate::ablate;
use super::lead::Lead;
use super::minimise::minimise;
use super::reproduce::Target;
use super::shared::Shared;
use super::{GENERATOR, explain};
use crate::error::Result;
use crate::render::trace;
use crate::report::{Accepted, CaseId, Explanation, Finding, Identity, Need, Results};
use crate::run::{Ending, Run, Runner, unmet_expectations};
use crate::scenario::{NamedScenario, Scenario};
use crate::schedule::Schedule;
use crate::text::excerpt;
use staleproof_model::{Kind, Violation};
use std::time::{Duration, Instant};

/// A finding is not kept from the user for longer than this while it is being minimised.
const QUICK_MINIMISING: Duration = Duration::from_secs(8);

/// Runs a scenario. Where its expectations bind this backend, unmet ones are violations, and a
/// finding that it expects is none.
pub fn replay(runner: &mut Runner, scenario: &Scenario) -> Result<Run> {
    let mut run = runner.run(&scenario.schedule, Ending::Thorough)?;
    if run.abandoned.is_none() && runner.setup.is_bound_by(scenario) {
        let unmet = unmet_expectations(scenario, &run);
        run.violations.retain(|violation| Some(violation.kind) != scenario.expect);
        run.violations.extend(unmet);
        run.violations.sort_by_key(|violation| violation.at);
    }
    Ok(run)
}

/// The symptom of a failure and what it needs, with a schedule that has no other needs.
fn lead(
    runner: &mut Runner,
    run: &Run,
    violation: &Violation,
) -> Result<(Identity, Target, Schedule)> {
    let (target, schedule) = Target::of(runner, run, violation)?;
    let schedule = shrinking(runner, &target, |runner| ablate(runner, &target, schedule))?;
    Ok((
        Identity { symptom: target.symptom.clone(), needs: Need::all_in(&schedule) },
        target,
        schedule,
    ))
}

/// The finding of a scenario as it stands, which names only the faults that it needs.
pub fn as_given(
    runner: &mut Runner,
    run: &Run,
    violation: &Violation,
    scenario: Scenario,
) -> Result<Finding> {
    let mut finding = Finding::new(run, violation, scenario, runner.setup.file(), CaseId::Given);
    finding.details.extend(super::recovery::advice(runner, run, violation));
    let simulated = finding.identity.needs.iter().any(|need| matches!(need, Need::Fault(_)))
        || run.lines.iter().any(|line| line.cleaned_up());
    if simulated && !(violation.kind == Kind::Contract && violation.request.is_none()) {
        finding.identity = lead(runner, run, violation)?.0;
    }
    Ok(finding)
}

/// Every run that hangs costs the whole limit, so shrinking a hang uses a short one.
fn shrinking<T>(runner: &mut Runner, target: &Target, work: impl FnOnce(&mut Runner) -> T) -> T {
    if target.symptom.kind == Kind::Hang {
        runner.pool.timeout = runner.setup.brief_timeout;
    }
    runner.pool.is_shrinking = true;
    let value = work(runner);
    runner.pool.is_shrinking = false;
    runner.pool.timeout = runner.setup.timeout;
    value
}

/// Runs an accepted scenario to learn what it stands for today.
pub fn accept(runner: &mut Runner, named: &NamedScenario, results: &mut Results) -> Result<()> {
    let NamedScenario { name, scenario, .. } = named;
    let (Some(reason), None) = (&scenario.accept, runner.setup.obstacle(scenario)) else {
        return Ok(());
    };
    let run = runner.run(&scenario.schedule, Ending::Thorough)?;
    let recorded = runner.setup.recorded_symptom(scenario);
    let violation =
        recorded.as_ref().map_or(run.violations.first(), |symptom| run.violation(symptom));
    let whole = |violation| {
        let mut finding =
            Finding::new(&run, violation, scenario.clone(), runner.setup.file(), CaseId::Given);
        finding.explanation = explain(runner, &run, violation, &finding);
        finding
    };
    let cause = if scenario.whole_cause { violation.map(whole) } else { None };
    let lead = violation.map(|violation| lead(runner, &run, violation)).transpose()?;
    let identity = lead.map(|(identity, ..)| identity);
    // A saved finding needed all that it holds. One that fails with less has a worse cause.
    let is_worse =
        |identity: &Identity| !identity.needs.is_superset(&Need::all_in(&scenario.schedule));
    if recorded.is_some() && identity.as_ref().is_some_and(is_worse) {
        results.notes.push(format!(
            "{} now fails with fewer faults or pauses, so its `accept` line does not apply",
            excerpt(name, 200)
        ));
    } else {
        results.accepted.push(Accepted {
            name: name.clone(),
            reason: reason.clone(),
            identity,
            cause,
        });
    }
    Ok(())
}

pub fn investigate(
    shared: &Shared,
    runner: &mut Runner,
    case: CaseId,
    run: &Run,
    violation: &Violation,
) -> Result<()> {
    if shared.is_already_known(case, run, violation) {
        return Ok(());
    }
    let (identity, target, reduced) = lead(runner, run, violation)?;
    if runner.setup.halt.is_set() {
        shared.leave_unconfirmed(&identity.symptom);
        return Ok(());
    }
    if !shared.claim(&identity, case) {
        return Ok(());
    }
    let original = Schedule {
        start: run.start,
        steps: run.steps[..run.own_steps.min(run.steps.len())].into(),
    };
    let rows = trace::rows_to_repeat(run, runner.setup.file());
    let lead = Lead { case, identity, target, reduced, original, rows };
    if matches!(case, CaseId::Essential(..)) && shared.has_twin(&lead.identity) {
        shared.postponed().push_back(lead)
    } else {
        follow(shared, runner, lead)?
    }
    Ok(())
}

pub fn follow(shared: &Shared, runner: &mut Runner, lead: Lead) -> Result<()> {
    let Lead { case, identity, target, reduced, original, rows } = lead;
    // Locating a finding costs a start of the reader, so what is `known` of this run is used again.
    let publish = |runner: &mut Runner,
                   fresh: &Run,
                   schedule: &Schedule,
                   minimised,
                   known: Option<Explanation>| {
        if fresh.abandoned.is_some() && runner.setup.halt.is_set() {
            return None;
        }
        let violation = fresh.violation(&target.symptom)?;
        let scenario = Scenario { origin: origin(shared, runner, case), ..schedule.clone().into() };
        let mut finding = Finding::new(fresh, violation, scenario, runner.setup.file(), case);
        finding.identity.needs.retain(|need| minimised || identity.needs.contains(need));
        (finding.lead, finding.minimised) = (identity.clone(), minimised);
        let explanation = known.unwrap_or_else(|| explain(runner, fresh, violation, &finding));
        finding.explanation = explanation.clone();
        if minimised {
            finding.details.extend(super::recovery::advice(runner, fresh, violation));
        }
        shared.publish(finding);
        Some(explanation)
    };
    let confirm = |runner: &mut Runner, schedule: &Schedule, minimised| {
        let fresh = runner.cold(|runner| runner.run(schedule, Ending::Thorough))?;
        Ok((publish(runner, &fresh, schedule, minimised, None), fresh))
    };
    // A failure that comes and goes is not the copies' doing, and must not be forgotten with them.
    let fails_on_copies = |runner: &mut Runner| -> Result<bool> {
        runner.refresh();
        Ok(runner.run(&original, Ending::Thorough)?.violation(&target.symptom).is_some())
    };
    // Cold starts are the dear part, so a failure that is quick to minimise is confirmed only once.
    let is_near_end = |time: Duration| shared.started.elapsed() + 4 * QUICK_MINIMISING > time;
    if shared.uses_copies && !shared.plan.time.is_some_and(is_near_end) {
        let deadline = Some(Instant::now() + QUICK_MINIMISING);
        let (minimal, finished) = shrinking(runner, &target, |runner| {
            minimise(runner, &target, reduced.clone(), deadline)
        })?;
        if finished && confirm(runner, &minimal, true)?.0.is_some() {
            return Ok(());
        }
    }
    let (explanation, fresh) = confirm(runner, &reduced, false)?;
    if explanation.is_none() {
        let (explanation, fresh) = confirm(runner, &original, false)?;
        if explanation.is_none() && runner.setup.halt.is_set() {
            shared.leave_unconfirmed(&identity.symptom);
        } else if explanation.is_none() && shared.uses_copies && fails_on_copies(runner)? {
            shared.blame_copies();
        } else if explanation.is_none() {
            let divergence = trace::divergence(&rows, &trace::rows(&fresh, runner.setup.file()));
            shared.drop_as_flaky(&identity, format!(
                "a failure of the kind {} did not happen again on a fresh reader, so the backend is not deterministic or keeps \
                 state from one database to the next. The first step that differs, {divergence}",
                identity.symptom.kind
            ));
        }
        return Ok(());
    }
    let (minimal, finished) =
        shrinking(runner, &target, |runner| minimise(runner, &target, reduced.clone(), None))?;
    if runner.setup.halt.is_set() {
        // What has been published stands: it could not be confirmed or located again.
        return Ok(());
    }
    if minimal == reduced {
        publish(runner, &fresh, &minimal, finished, explanation);
        return Ok(());
    }
    confirm(runner, &minimal, finished).map(drop)
}

fn origin(shared: &Shared, runner: &Runner, case: CaseId) -> Vec<(String, String)> {
    let mut origin = runner.setup.identity();
    let found_by = match case {
        CaseId::Essential(index, _) => ("essential", index.to_string()),
        CaseId::Fuzz(index, true) => ("feedback", index.to_string()),
        CaseId::Scenario(index) | CaseId::BuiltIn(index) => {
            ("scenario", shared.plan.scenarios[index as usize].name.clone())
        }
        CaseId::Sweep(_, index, _) => ("sweep", index.to_string()),
        CaseId::Given => return origin,
        CaseId::Fuzz(index, false) => ("case", index.to_string()),
    };
    let facts =
        [("generator", GENERATOR.to_string()), ("seed", shared.plan.seed.to_string()), found_by];
    origin.extend(facts.map(|(name, value)| (name.into(), value)));
    origin
}
