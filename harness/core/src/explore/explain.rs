//! Gives a finding its diagnosis, and finds the diagnosis's operations in the reader's source.

use crate::evidence::{Failure, diagnose};
use crate::report::{Explanation, Finding, shows_statements};
use crate::run::{Run, Runner};
use crate::schedule::{Action, CallPoint, Schedule};
use crate::source::Sampler;
use staleproof_model::{Kind, Touch, Violation};
use std::sync::Arc;

/// What the trace alone says.
fn diagnosis(
    runner: &Runner,
    run: &Run,
    violation: &Violation,
    finding: &Finding,
) -> crate::evidence::Diagnosis {
    let touch = |at| {
        run.history
            .effects
            .iter()
            .filter(|effect| effect.at == at)
            .map(|effect| effect.touch)
            .min_by_key(|touch| *touch == Touch::Created)
    };
    // Whatever follows a reader's own tampering is put down to that.
    let tampers = |earlier: &&Violation| {
        earlier.kind == Kind::SideEffect
            && earlier.at <= violation.at
            && touch(earlier.at) != Some(Touch::Created)
    };
    let is_consequence = !matches!(violation.kind, Kind::SideEffect | Kind::Invariant);
    let tampering = if is_consequence { run.violations.iter().find(tampers) } else { None };
    let of = |it: &Violation| {
        diagnose(
            &run.observations,
            &Failure {
                kind: it.kind,
                at: it.at,
                touch: touch(it.at),
                faults: finding.identity.faults().collect(),
            },
            runner.setup.capabilities.is_persistent,
        )
    };
    // A checkpoint by a writable connection harms nobody.
    let editing =
        tampering.map(of).filter(|found| found.why == Some(crate::evidence::Why::EditsFiles));
    editing.unwrap_or_else(|| of(violation))
}

pub fn explain(
    runner: &mut Runner,
    run: &Run,
    violation: &Violation,
    finding: &Finding,
) -> Explanation {
    let found = super::explain_writes::diagnosis(runner, run, violation)
        .unwrap_or_else(|| diagnosis(runner, run, violation, finding));
    let call_points = [found.at, found.before, found.origin, found.peer];
    let sampler = sample(runner, run, violation, call_points.into_iter().flatten().collect());
    let [at, before, origin, peer] = call_points.map(|call_point| {
        let mut stack =
            sampler.as_ref()?.stack(call_point?, runner.setup.backend.sources.as_ref()?)?;
        stack.sql = stack.sql.map(|sql| run.redactor.sql(&sql));
        if found.why.is_some_and(shows_statements) {
            stack.skip_helpers();
        }
        Some(stack)
    });
    Explanation { why: found.why, at, before, origin, peer }
}

/// Runs the steps again on new actors that carry the sampler. That run is not judged.
fn sample(
    runner: &mut Runner,
    run: &Run,
    violation: &Violation,
    call_points: Vec<CallPoint>,
) -> Option<Arc<Sampler>> {
    if call_points.is_empty()
        || runner.setup.backend.sources.is_none()
        || runner.setup.halt.is_set()
    {
        return None;
    }
    let sampler = Arc::new(Sampler::new(&runner.pool.workspace.root, call_points).ok()?);
    let mut steps = run.steps[..=run.line(violation.at).step].to_vec();
    // A stack is taken as its operation returns, so a crashed call is let go on.
    steps.pop_if(|step| matches!(step.action, Action::Crash(_)));
    runner.refresh();
    runner.pool.sampler = Some(sampler.clone());
    let _ = runner
        .begin(&Schedule { start: run.start, steps })
        .and_then(|case| case.into_observations());
    runner.pool.sampler = None;
    runner.refresh();
    Some(sampler)
}
