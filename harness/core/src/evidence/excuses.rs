//! Each reader's call, with the evidence that may excuse its error.

use super::{Observation, Observed, Operation, walk};
use crate::schedule::Who;
use staleproof_intercept::{Effect, Op, Role};
use staleproof_model::{Call, Excuses, Request};
use std::collections::{BTreeMap, BTreeSet};

/// How much of a reader the harness can see.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Operations,
    RepliesOnly,
}

#[derive(Default)]
struct Gathered {
    excuses: Excuses,
    /// It did more with a sidecar than ask whether it exists.
    tried_sidecars: bool,
    /// It looked at a rollback journal that existed.
    met_journal: bool,
}

/// In order of return.
pub fn calls(observations: &[Observed], visibility: Visibility) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut ongoing: BTreeMap<Who, Gathered> = BTreeMap::new();
    // The readers that were denied the right to write a file, since they were opened.
    let mut denied = BTreeSet::new();
    let (blind, mut excusable) = (visibility == Visibility::RepliesOnly, true);
    walk(observations, |now, at, what| match what {
        Observation::Called(who, work) if who.is_reader() => {
            if matches!(**work, Operation::Request(Request::Open)) {
                denied.remove(who);
            }
            ongoing.insert(*who, Gathered::default());
        }
        Observation::Ran(who, activity, change) => {
            let (before, after) = (&change.before, &change.after);
            let journal_ended = before.has(Role::Journal) && !after.has(Role::Journal);
            for (_, peer) in ongoing.iter_mut().filter(|(other, _)| *other != who) {
                peer.excuses.wal_cut |= after.size(Role::Wal) < before.size(Role::Wal);
                // SQLite takes a journal for hot if it vanishes between two of its checks.
                peer.excuses.needs_writer |= peer.met_journal && journal_ended;
            }
            let Some(own) = ongoing.get_mut(who) else { return };
            for event in activity.points.iter().map(|point| point.event) {
                own.met_journal |= event.role == Role::Journal && before.has(Role::Journal);
                own.tried_sidecars |=
                    matches!(event.role, Role::Wal | Role::Shm) && event.op != Op::Stat;
            }
            if activity.effects.iter().any(|effect| matches!(effect, Effect::Denied(_))) {
                denied.insert(who.actor());
            }
            let met_it = match now.start.rollback_journal {
                true => own.met_journal,
                false => denied.contains(&who.actor()) && own.tried_sidecars,
            };
            own.excuses.lone_sidecar |= before.lone_sidecar() || after.lone_sidecar();
            own.excuses.made_to_fail |= activity.failed_with.is_some();
            own.excuses.lock_refused |= activity.effects.contains(&Effect::LockRefused);
            own.excuses.unseen_contention |= blind && now.is_contended(*who);
            own.excuses.needs_writer |= now.needs_writer(before) && (met_it || blind);
        }
        Observation::Edited(..) => {
            ongoing.values_mut().for_each(|call| call.excuses.file_step = true)
        }
        Observation::ExcusesEnded => excusable = false,
        Observation::Replied(who, outcome) => {
            let call = &now.calls[who];
            let gathered = ongoing.remove(who).filter(|_| excusable);
            let excuses = gathered.map(|it| Excuses { peer_step: call.overtaken, ..it.excuses });
            calls.extend(call.request().map(|request| Call {
                request: request.clone(),
                called: call.called,
                returned: at,
                outcome: outcome.clone(),
                excuses: excuses.unwrap_or_default(),
                lag: None,
            }));
        }
        _ => {}
    });
    calls
}
