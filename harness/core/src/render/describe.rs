//! A violation in words.

use super::{answers, race, recovery};
use crate::answers::difference::{Difference, between, outline};
use crate::run::Run;
use crate::scenario::Scenario;
use crate::text::{excerpt, oversize, plural};
use staleproof_model::{Answer, Call, Kind, LockFailure, Outcome, Request, Violation};
use std::collections::BTreeMap;

pub fn headline(run: &Run, violation: &Violation) -> String {
    if let Some(recovery) = run.recovery_of(violation) {
        return recovery::headline(recovery, violation.kind);
    }
    let request = violation.request.as_deref().unwrap_or("a step");
    let message = excerpt(run.message(violation).lines().next().unwrap_or_default(), 300);
    let outcome = run.call(violation.at).map(|call| &call.outcome);
    let answer = outcome.map(|it| outline(it, &run.redactor)).unwrap_or_default();
    let (shown, due) =
        run.placements.get(&violation.at).map_or((0, 0), |at| (at.matched.unwrap_or(0), at.oldest));
    match violation.kind {
        Kind::Stale if run.call(violation.at).is_some_and(|call| call.lag.is_some()) => format!(
            "stale read: {request} showed state {shown}, but state {due} was committed longer ago than `stale_for` allows"
        ),
        Kind::Stale
            if run.due_outputs.is_empty()
                && matches!(outcome, Some(Outcome::Answered(Answer::Count(_)))) =>
        {
            let rows = run.rows.states[due].count();
            let were = if rows == 1 { "was" } else { "were" };
            format!(
                "stale read: {request} returned {answer}, but {} {were} committed before the call",
                plural(rows, "row")
            )
        }
        Kind::Stale => format!(
            "stale read: {request} showed state {shown}, but state {due} was committed before the call"
        ),
        Kind::Torn => {
            format!("torn read: {request} returned {answer}, which matches no committed state")
        }
        Kind::Uncommitted => {
            format!("uncommitted read: {request} showed a transaction that had not committed")
        }
        Kind::Backwards => format!(
            "backwards read: {request} showed state {shown} after an earlier read had shown state {due}"
        ),
        Kind::Error => format!("error: {request} failed with nothing to excuse it: {message}"),
        Kind::Race => run.race(violation.at).map(race::headline).unwrap_or_default(),
        Kind::Locked
            if run.call(violation.at).and_then(Call::lock_failure) == Some(LockFailure::NoWait) =>
        {
            format!("locked: {request} failed as busy without waiting: {message}")
        }
        Kind::Locked => format!(
            "locked: the timeout of {request} ran out while the program itself held the lock: {message}"
        ),
        Kind::SideEffect => format!("side effect: the reader {message} during {request}"),
        Kind::Contract => format!("broken contract: {message}"),
        Kind::Invariant => format!("broken invariant: a committed state fails {message}"),
        Kind::Corrupt => format!("corrupt database: {message}"),
        Kind::LostWrite => format!("lost write: {message}"),
        Kind::Hang => format!("hang: {request} gave {message}"),
        kind => format!("{kind}: {message}"),
    }
}

/// The rest of an error's message, or the states that a torn answer's rows came from.
pub fn details(run: &Run, violation: &Violation) -> Vec<String> {
    if let Some(recovery) = run.recovery_of(violation) {
        return recovery::comparison(run, recovery);
    }
    let mut lines: Vec<_> =
        run.message(violation).lines().skip(1).take(12).map(|line| excerpt(line, 300)).collect();
    if let Some(Outcome::Answered(answer)) = run.call(violation.at).map(|call| &call.outcome) {
        lines.extend(oversize(answer.rows().map(|row| row.id.len() + row.text.len()).sum()));
    }
    if is_wrong_answer(run, violation) {
        lines.extend(answers::beside_allowed(run, violation.at));
    }
    if let (Kind::Race, Some(race)) = (violation.kind, run.race(violation.at))
        && !run.start.first
        && race.serial.calls.iter().any(|call| call.transactions > 1)
    {
        lines.push(
            "If it is a batch that may be seen half done, add `atomic = false` to its [[write]]."
                .into(),
        );
    }
    if violation.kind == Kind::Locked
        && run.call(violation.at).is_some_and(|call| call.waits.has_waited)
    {
        lines.extend(race::lock_times(run, violation.at));
    }
    if violation.kind == Kind::Torn
        && run.due_outputs.is_empty()
        && let Some(Outcome::Answered(answer)) = run.call(violation.at).map(|call| &call.outcome)
    {
        let mut sources: BTreeMap<Option<usize>, usize> = BTreeMap::new();
        for row in answer.rows() {
            let written = run.rows.states.iter().position(|state| state.holds(&row.id, &row.text));
            *sources.entry(written).or_default() += 1;
        }
        let source = |(state, rows): (&Option<usize>, &usize)| match state {
            Some(state) => format!("{} written in state {state}", plural(*rows, "row")),
            None => format!("{} that nobody wrote", plural(*rows, "row")),
        };
        if sources.len() > 1 {
            lines.push(format!(
                "It mixes {}.",
                sources.iter().map(source).collect::<Vec<_>>().join(" with ")
            ));
        }
    }
    lines
}

pub fn serial_orders(run: &Run, violation: &Violation) -> Option<race::Comparison> {
    let race = run.race(violation.at)?;
    if violation.kind == Kind::Race { race::comparison(run, race) } else { None }
}

fn is_wrong_answer(run: &Run, violation: &Violation) -> bool {
    run.placements.get(&violation.at).is_some_and(|placed| placed.fault == Some(violation.kind))
}

/// Whether the same reader goes wrong again when next asked the same, if it was asked.
pub fn persists(run: &Run, violation: &Violation) -> Option<bool> {
    let reader = |at| run.steps[run.line(at).call].action.process();
    let failed = run.call(violation.at).filter(|call| matches!(call.request, Request::Read(_)))?;
    let next = run.history.calls.iter().find(|call| {
        call.called > failed.returned
            && call.request.is_same_operation(&failed.request)
            && reader(call.returned) == reader(failed.returned)
    })?;
    let wrong = |found: &Violation| !matches!(found.kind, Kind::SideEffect | Kind::Invariant);
    let wrong_again = run.violations.iter().any(|later| later.at == next.returned && wrong(later));
    // An error that is excused is neither wrong nor right.
    let known = wrong_again || matches!(next.outcome, Outcome::Answered(_));
    (wrong(violation) && known).then_some(wrong_again)
}

/// For a saved finding that passes because its call no longer comes to the pause.
pub fn closed_window(run: &Run, scenario: &Scenario) -> Option<String> {
    let point = run.lines.iter().find_map(|line| line.missed_point())?;
    (scenario.finding.is_some() && run.violations.is_empty() && run.abandoned.is_none()).then(|| {
        format!("the call never reached {point}, where it used to go wrong. That is usual after a fix; the scenario fails again if the window returns")
    })
}

/// Against the oldest state that the read was allowed to show. JSON is shown among the details.
pub fn differences(run: &Run, violation: &Violation) -> Vec<Difference> {
    if !is_wrong_answer(run, violation) || !answers::beside_allowed(run, violation.at).is_empty() {
        return Vec::new();
    }
    let Some(call) = run.call(violation.at) else { return Vec::new() };
    let placement = run.placements[&violation.at];
    let (Request::Read(read), Outcome::Answered(_)) = (&call.request, &call.outcome) else {
        return Vec::new();
    };
    let modelled =
        || run.rows.expected(placement.oldest, read).map(|due| Outcome::Answered(due).into());
    let allowed =
        run.due_outputs.get(&violation.at).and_then(|allowed| allowed.get(&placement.oldest));
    let due = allowed.cloned().or_else(modelled);
    due.map(|due| between(&call.outcome, &due, &run.redactor)).unwrap_or_default()
}
