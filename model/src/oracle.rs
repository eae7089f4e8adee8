//! Judges each call, and then the history as a whole.

use crate::freshness::Placer;
use crate::invariants::INVARIANTS;
use crate::{
    Call, ErrorKind, Expectations, History, Kind, LockFailure, Outcome, Placement, Request, Rules,
    Tick, Violation,
};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Judgement {
    /// In order of occurrence.
    pub violations: Vec<Violation>,
    /// Every answer, by the moment it returned.
    pub placements: BTreeMap<Tick, Placement>,
}

pub fn judge(history: &History, rules: &Rules, expectations: &mut dyn Expectations) -> Judgement {
    let mut judgement = Judgement::default();
    let mut placer = Placer { history, expectations, proven: Vec::new() };
    for call in &history.calls {
        let fault = match (&call.request, &call.outcome) {
            (Request::Read(read), Outcome::Answered(answer)) => {
                let placement = placer.place(call, read, answer);
                judgement.placements.insert(call.returned, placement);
                placement.fault.map(|kind| (kind, String::new()))
            }
            _ => misbehaviour(call, history, rules, placer.expectations),
        };
        judgement.violations.extend(fault.map(|(kind, message)| Violation {
            kind,
            at: call.returned,
            request: Some(call.request.name()),
            message,
        }));
    }
    let violations = &mut judgement.violations;
    violations
        .extend(INVARIANTS.iter().flat_map(|check| check(history, rules, placer.expectations)));
    violations.sort_by_key(|violation| violation.at);
    judgement
}

fn misbehaviour(
    call: &Call,
    history: &History,
    rules: &Rules,
    expectations: &mut dyn Expectations,
) -> Option<(Kind, String)> {
    let error = match (&call.request, &call.outcome) {
        (_, Outcome::Hung) => return Some((Kind::Hang, "no answer, with every peer idle".into())),
        (_, Outcome::Crashed(_) | Outcome::Failed(_)) if call.excuses.made_to_fail => {
            return None;
        }
        (_, Outcome::Failed(error)) if rules.waits && is_locked_out(call) => {
            return Some((Kind::Locked, error.message.clone()));
        }
        (_, Outcome::Crashed(message)) => return Some((Kind::Error, message.clone())),
        (Request::ForbiddenWrite | Request::NamedWrite { .. }, Outcome::Failed(_)) => return None,
        (_, Outcome::Failed(error)) => error,
        (Request::ForbiddenWrite, _) => {
            return Some((Kind::Contract, "a write through the reader succeeded".into()));
        }
        (Request::UseAfterClose, _) => {
            return Some((Kind::Contract, "a read after close succeeded".into()));
        }
        _ => return None,
    };
    let excused = match &call.request {
        Request::UseAfterClose => error.kind == ErrorKind::Closed,
        _ if call.excuses.excuse(error, rules) => true,
        // A command may use its exit status to say "no rows".
        Request::Read(read) => (history.acknowledged_by(call.due())
            ..=history.started_by(call.returned))
            .any(|state| expectations.fails(state, read, error)),
        _ => false,
    };
    let message = match error.kind {
        ErrorKind::Other => error.message.clone(),
        kind => format!("{kind}: {}", error.message),
    };
    (!excused).then_some((Kind::Error, message))
}

/// No wait helps a call that has met an edit of the files, or the need for a repair.
fn is_locked_out(call: &Call) -> bool {
    matches!(call.lock_failure(), Some(LockFailure::NoWait | LockFailure::HeldTooLong))
        && !call.excuses.file_step
        && !call.excuses.needs_writer
}
