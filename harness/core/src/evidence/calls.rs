//! Each call of the user's code, with its reply, its waits, its commits and what may excuse its error.

use super::{CaseState, Observation, Observed, walk};
use crate::process::Activity;
use crate::schedule::{Caller, Operation, Slot};
use staleproof_intercept::{Effect, LockStage, Op, Role};
use staleproof_model::{Call, ErrorKind, Excuses, Outcome, Request, StateId, Waits};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How much of a reader the harness can see.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Operations,
    RepliesOnly,
}

#[derive(Default)]
struct Gathered {
    excuses: Excuses,
    waits: Waits,
    slept: Duration,
    denied_locks: usize,
    lacks_shared_lock: bool,
    commits: Vec<StateId>,
    /// It did more with a sidecar than ask whether it exists.
    tried_sidecars: bool,
    /// It looked at a rollback journal that existed.
    met_journal: bool,
}

impl Gathered {
    /// `activity` is that of a turn of `caller`.
    fn count_waits(&mut self, now: &CaseState, caller: Caller, activity: &Activity) {
        self.slept += activity.slept;
        self.denied_locks += activity.denied_locks;
        self.lacks_shared_lock = activity.lacks_shared_lock.unwrap_or(self.lacks_shared_lock);
        // A runtime's timers are no sleeps that can be seen, but a second attempt can.
        self.waits.has_waited |= activity.waits > 0 || self.denied_locks > 1;
        for (_, stage) in &activity.write_locks {
            if matches!(stage, LockStage::Taken | LockStage::Refused) {
                self.waits.lacks_write_lock = *stage == LockStage::Refused;
            }
        }
        let is_outlasted = !self.slept.is_zero()
            && now.slow_holder(caller).is_some_and(|(_, idle)| self.slept <= idle);
        self.waits.was_held_up |= now.is_held_up(caller) && !is_outlasted;
    }
}

/// In order of return.
pub fn calls(observations: &[Observed], visibility: Visibility) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut ongoing: BTreeMap<Caller, Gathered> = BTreeMap::new();
    // The readers that were denied the right to write a file, since they were opened.
    let mut denied = BTreeSet::new();
    let (blind, mut excusable) = (visibility == Visibility::RepliesOnly, true);
    walk(observations, |now, at, what| match what {
        Observation::Called(caller, operation) => {
            if matches!(**operation, Operation::Request(Request::Open)) {
                denied.remove(&caller.process);
            }
            ongoing.insert(*caller, Gathered::default());
        }
        Observation::Ran(caller, activity, change) => {
            let (before, after) = (&change.before, &change.after);
            let journal_ended = before.has(Role::Journal) && !after.has(Role::Journal);
            for (_, peer) in ongoing.iter_mut().filter(|(other, _)| *other != caller) {
                peer.excuses.wal_cut |= after.size(Role::Wal) < before.size(Role::Wal);
                // SQLite takes a journal for hot if it vanishes between two of its checks.
                peer.excuses.needs_writer |= peer.met_journal && journal_ended;
            }
            // An event loop may take up the second call in a turn of the first.
            if caller.slot == Slot::First
                && let Some(second) = ongoing.get_mut(&caller.process.slot(Slot::Second))
            {
                second.waits.has_waited |= activity.waits > 0;
            }
            let Some(own) = ongoing.get_mut(caller) else { return };
            own.count_waits(now, *caller, activity);
            for event in activity.points.iter().map(|point| point.event) {
                own.met_journal |= event.role == Role::Journal && before.has(Role::Journal);
                own.tried_sidecars |=
                    matches!(event.role, Role::Wal | Role::Shm) && event.op != Op::Stat;
            }
            if activity.effects.iter().any(|effect| matches!(effect, Effect::Denied(_))) {
                denied.insert(caller.process);
            }
            let met_it = if now.start.rollback_journal {
                own.met_journal
            } else {
                denied.contains(&caller.process) && own.tried_sidecars
            };
            own.excuses.lone_sidecar |= before.lone_sidecar() || after.lone_sidecar();
            own.excuses.made_to_fail |= activity.failed_with.is_some();
            own.excuses.lock_refused |= activity.effects.contains(&Effect::LockRefused);
            own.excuses.unseen_contention |= blind && now.is_contended(*caller);
            own.excuses.needs_writer |= now.needs_writer(before) && (met_it || blind);
        }
        Observation::Edited(..) => {
            for call in ongoing.values_mut() {
                call.excuses.file_step = true;
            }
        }
        Observation::ExcusesEnded => excusable = false,
        Observation::Committed { by: Some(caller), state, .. } => {
            ongoing.entry(*caller).or_default().commits.push(*state)
        }
        Observation::Replied(caller, outcome) | Observation::Printed(caller, outcome) => {
            let call = &now.calls[caller];
            let Gathered { excuses, waits, commits, lacks_shared_lock, .. } =
                ongoing.remove(caller).unwrap_or_default();
            let excuses = Excuses { peer_step: call.overtaken, ..excuses };
            let request = match call.operation.named_write() {
                Some((name, serial)) => Some(Request::NamedWrite { name: name.into(), serial }),
                None => call.request().cloned(),
            };
            let mut outcome = outcome.clone();
            // A program may put words of its own in the place of SQLite's.
            if let Outcome::Failed(error) = &mut outcome
                && error.kind == ErrorKind::Other
                && lacks_shared_lock
            {
                error.kind = ErrorKind::Busy;
            }
            calls.extend(request.map(|request| Call {
                request,
                called: call.called,
                returned: at,
                outcome,
                waits,
                commits,
                excuses: if excusable { excuses } else { Excuses::default() },
                lag: None,
            }));
        }
        _ => {}
    });
    calls
}
