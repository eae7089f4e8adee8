//! The invariants.

use crate::freshness::Placer;
use crate::{
    Call, Effect, ErrorKind, History, Kind, Outcome, Placement, Read, Reference, Request, Tick,
    Touch, Violation,
};
use std::collections::{BTreeMap, HashSet};

const ALLOW_CHECKPOINTS: &str = "\nAny read-write connection may checkpoint and remove sidecars. \
    If yours is meant to, add `checkpoints = true` under [contract].";

/// The parts of a backend's contract that change what counts as wrong.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub creates_sidecars: bool,
    /// Whether a peer's step inside a call excuses `busy` when no lock was refused.
    pub peers_excuse_busy: bool,
    /// Whether the reader may checkpoint, recover and remove sidecars.
    pub checkpoints: bool,
}

#[derive(Debug, Default)]
pub struct Judgement {
    /// In order of occurrence.
    pub violations: Vec<Violation>,
    /// Every answer, by the moment it returned.
    pub placements: BTreeMap<Tick, Placement>,
}

pub fn judge(history: &History, rules: &Rules, reference: &mut dyn Reference) -> Judgement {
    let mut judgement = Judgement::default();
    let mut placer = Placer { history, reference, proven: Vec::new() };
    for call in &history.calls {
        let fault = match (&call.request, &call.outcome) {
            (Request::Read(read), Outcome::Answered(answer)) => {
                let placement = placer.place(call, read, answer);
                judgement.placements.insert(call.returned, placement);
                placement.fault.map(|kind| (kind, String::new()))
            }
            _ => misbehaviour(call, history, rules, placer.reference),
        };
        judgement.violations.extend(fault.map(|(kind, message)| Violation {
            kind,
            at: call.returned,
            request: Some(call.request.name()),
            message,
        }));
    }
    let violations = &mut judgement.violations;
    violations.extend(history.effects.iter().filter_map(|effect| side_effect(effect, rules)));
    violations.extend(obstructions(history));
    violations.extend(lost_write(history));
    violations.sort_by_key(|violation| violation.at);
    judgement
}

fn misbehaviour(
    call: &Call,
    history: &History,
    rules: &Rules,
    reference: &mut dyn Reference,
) -> Option<(Kind, String)> {
    let error = match (&call.request, &call.outcome) {
        (_, Outcome::Hung) => return Some((Kind::Hang, "no answer, with every peer idle".into())),
        (_, Outcome::Crashed(message)) => return Some((Kind::Error, message.clone())),
        (Request::Write, Outcome::Failed(_)) => return None,
        (_, Outcome::Failed(error)) => error,
        (Request::Write, _) => {
            return Some((Kind::Contract, "a write through the reader succeeded".into()));
        }
        (Request::UseAfterClose, _) => {
            return Some((Kind::Contract, "a read after close succeeded".into()));
        }
        _ => return None,
    };
    let excused = match call.request {
        Request::UseAfterClose => error.kind == ErrorKind::Closed,
        _ if call.witnesses.excuse(error, rules) => true,
        // A command may use its exit status to say "no rows".
        Request::Read(Read::Run(command)) => (history.acknowledged_by(call.called)
            ..=history.started_by(call.returned))
            .any(|state| reference.fails(state, command, &error.message)),
        _ => false,
    };
    let message = match error.kind {
        ErrorKind::Other => error.message.clone(),
        kind => format!("{kind}: {}", error.message),
    };
    (!excused).then_some((Kind::Error, message))
}

fn side_effect(effect: &Effect, rules: &Rules) -> Option<Violation> {
    let verb = match effect.touch {
        _ if effect.is_housekeeping && rules.checkpoints => return None,
        Touch::Created if effect.is_sidecar && rules.creates_sidecars => return None,
        Touch::Created => "created",
        Touch::Changed => "changed",
        Touch::Removed => "removed",
    };
    let advice = if effect.is_housekeeping { ALLOW_CHECKPOINTS } else { "" };
    Some(Violation {
        kind: Kind::SideEffect,
        at: effect.at,
        request: Some(effect.during.clone()),
        message: format!("{verb} {}{advice}", effect.file),
    })
}

fn obstructions(history: &History) -> impl Iterator<Item = Violation> {
    let unexplained = history.blocked_writes.iter().filter(|(_, _, explained)| !explained);
    unexplained.map(|(at, step, _)| Violation {
        kind: Kind::Obstruction,
        at: *at,
        request: None,
        message: format!("an idle reader holds a lock that blocks {step}"),
    })
}

fn lost_write(history: &History) -> Option<Violation> {
    let (at, survivors) = history.survivors.as_ref()?;
    let survivors: HashSet<&str> = survivors.iter().map(String::as_str).collect();
    let last = history.acknowledged_by(*at);
    let intact = history.states[last..].iter().any(|state| {
        state.table.rows().map(|row| row.text.as_str()).collect::<HashSet<_>>() == survivors
    });
    (!intact).then(|| Violation {
        kind: Kind::LostWrite,
        at: *at,
        request: None,
        message: format!("a fresh connection does not find state {last}"),
    })
}
