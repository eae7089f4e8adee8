//! Each call from its start to its end, across its pauses, and what its reader held meanwhile.

use super::traces::{guarded_file, snapshots};
use super::transactions::write_locks;
use super::{CaseState, Observation, Observed, Stage, Trace, stages, walk};
use crate::catalogue::restores;
use crate::process::Activity;
use crate::schedule::{CallPoint, Caller, Operation, ProcessId};
use staleproof_intercept::{Effect, Event, LockStage, Op, Role};
use staleproof_model::{Outcome, Request, Tick};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// What a reader keeps from one operation to the next.
#[derive(Clone, Default)]
pub struct Handles {
    /// Where each of its descriptors on the main file was opened. The latest is taken to close first.
    pub opened: Vec<CallPoint>,
    /// Where its snapshot began.
    pub snapshot: Option<CallPoint>,
    wal_handles: usize,
    /// It has locked the index, and still has the WAL open.
    is_attached: bool,
    /// Its last close of the main file or the index while attached.
    pub closed_while_attached: Option<CallPoint>,
    /// A peer took it for gone, and removed or edited a sidecar.
    pub was_overlooked: bool,
    /// Another state took the file's place since the reader was opened.
    pub was_replaced: bool,
}

pub struct CallTrace {
    pub trace: Trace,
    pub operation: Arc<Operation>,
    pub outcome: Option<Outcome>,
    /// The line that it ran in last.
    pub ended: Tick,
    /// Who ran inside it, each with the index of the operation that came next.
    pub breaks: Vec<(Option<Caller>, usize)>,
    /// The operation that the harness made fail.
    pub failed: Option<usize>,
    pub was_refused: bool,
    /// For each operation, where the latest descriptor was opened.
    pub opened: Vec<Option<CallPoint>>,
    pub before: Handles,
    pub after: Handles,
    guards: Vec<(usize, Effect)>,
    lock_stages: Vec<(usize, LockStage)>,
}

impl CallTrace {
    pub fn call_point(&self, index: usize) -> Option<CallPoint> {
        self.trace.points.get(index).map(|point| CallPoint {
            caller: self.trace.caller,
            step: self.trace.step,
            point: *point,
        })
    }

    /// `None` in the background.
    pub fn request(&self) -> Option<String> {
        self.operation.request().map(Request::name)
    }

    pub fn event(&self, index: usize) -> Event {
        self.trace.points[index].event
    }

    pub fn find(
        &self,
        mut among: impl Iterator<Item = usize>,
        test: impl Fn(Event) -> bool,
    ) -> Option<CallPoint> {
        self.call_point(among.find(|index| test(self.event(*index)))?)
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.trace.points.len()
    }

    pub fn page_reads(&self, range: &Range<usize>) -> usize {
        range
            .clone()
            .filter(|index| {
                matches!(
                    self.event(*index),
                    Event { op: Op::Read, role: Role::Db | Role::Wal }
                        | Event { op: Op::Map, role: Role::Db }
                )
            })
            .count()
    }

    pub fn locked_reads(&self) -> usize {
        self.trace.snapshots.iter().map(|snapshot| self.page_reads(snapshot)).sum()
    }

    /// The longest run of page reads that no snapshot protects.
    pub fn unlocked_run(&self) -> Range<usize> {
        let runs = stages(&self.trace)
            .into_iter()
            .filter(|(stage, _)| matches!(stage, Stage::UnlockedReads(_)));
        runs.map(|(_, range)| range).max_by_key(|range| self.page_reads(range)).unwrap_or_default()
    }

    /// Its own looks at a file by name, as opposed to SQLite's on the way to a snapshot.
    pub fn looks(&self) -> Vec<usize> {
        let looks =
            stages(&self.trace).into_iter().filter(|(stage, _)| matches!(stage, Stage::Look(_)));
        looks
            .flat_map(|(_, range)| range)
            .filter(|index| matches!(self.event(*index).op, Op::Stat | Op::Open))
            .collect()
    }

    fn run(&mut self, activity: &Activity, now: &CaseState, held: &mut Handles) {
        let offset = self.trace.points.len();
        self.trace.points.extend(&activity.points);
        self.trace
            .other_changes
            .extend(activity.other_changes.iter().map(|(index, point)| (offset + index, *point)));
        self.guards
            .extend(activity.guards.iter().map(|(index, effect)| (offset + index, effect.clone())));
        self.trace.snapshots = snapshots(&self.guards, self.trace.points.len(), now);
        self.lock_stages
            .extend(activity.write_locks.iter().map(|(index, stage)| (offset + index, *stage)));
        self.trace.write_locks = write_locks(&self.lock_stages);
        self.failed = self.failed.or(activity.failed_with.map(|_| offset));
        self.was_refused |= activity.effects.contains(&Effect::LockRefused);
        for (index, effect) in &activity.guards {
            match *effect {
                Effect::Guarded(role) if role == guarded_file(now) => {
                    held.snapshot = self.call_point((offset + index).saturating_sub(1))
                }
                Effect::Releasing(role) if role == guarded_file(now) => held.snapshot = None,
                _ => {}
            }
        }
        for index in offset..self.trace.points.len() {
            held.operate(self.event(index), self.call_point(index));
            self.opened.push(held.opened.last().copied());
        }
        held.snapshot.take_if(|_| held.opened.is_empty());
    }
}

impl Handles {
    fn operate(&mut self, Event { op, role }: Event, call_point: Option<CallPoint>) {
        match (op, role) {
            (Op::Open, Role::Db) => self.opened.extend(call_point),
            (Op::Close, Role::Db) => drop(self.opened.pop()),
            (Op::Open, Role::Wal) => self.wal_handles += 1,
            (Op::Close, Role::Wal) => self.wal_handles = self.wal_handles.saturating_sub(1),
            _ => {}
        }
        self.is_attached =
            self.wal_handles > 0 && (self.is_attached || (op, role) == (Op::Lock, Role::Shm));
        if self.is_attached
            && !self.was_overlooked
            && op == Op::Close
            && matches!(role, Role::Db | Role::Shm)
        {
            self.closed_while_attached = call_point;
        }
    }
}

/// In the order in which they began. Unless a reader `is_persistent`, each call is a new process.
pub fn call_traces(observations: &[Observed], is_persistent: bool) -> Vec<CallTrace> {
    let mut all: Vec<CallTrace> = Vec::new();
    let (mut latest, mut handles) = (BTreeMap::new(), BTreeMap::<ProcessId, Handles>::new());
    walk(observations, |now, at, what| {
        let actor = if let Observation::Ran(caller, ..) = what { Some(*caller) } else { None };
        if let Some(change) = what.change() {
            for caller in now.calls.keys().filter(|caller| Some(**caller) != actor) {
                let traced: &mut CallTrace = &mut all[latest[caller]];
                traced.breaks.push((actor, traced.trace.points.len()));
            }
            let is_restore = matches!(what, Observation::Edited(step, _) if restores(*step));
            let lost_sidecar = matches!(what, Observation::Edited(..))
                && change.changed.contains(&true)
                || [Role::Wal, Role::Shm]
                    .iter()
                    .any(|role| change.before.has(*role) && !change.after.has(*role));
            for (_, held) in handles
                .iter_mut()
                .filter(|(caller, _)| Some(**caller) != actor.map(|caller| caller.process))
            {
                held.was_replaced |= is_restore;
                held.was_overlooked |= lost_sidecar && held.is_attached && !held.was_replaced;
            }
        }
        match what {
            Observation::Called(caller, operation) => {
                let held = handles.entry(caller.process).or_default();
                if matches!(**operation, Operation::Request(Request::Open)) || !is_persistent {
                    *held = Handles {
                        was_replaced: held.was_replaced && !is_persistent,
                        ..Handles::default()
                    };
                }
                let (outcome, breaks, failed, was_refused, opened, guards, lock_stages) =
                    Default::default();
                latest.insert(*caller, all.len());
                all.push(CallTrace {
                    trace: Trace::begun(now, at, *caller),
                    operation: operation.clone(),
                    outcome,
                    ended: at,
                    breaks,
                    failed,
                    was_refused,
                    opened,
                    before: held.clone(),
                    after: held.clone(),
                    guards,
                    lock_stages,
                });
            }
            Observation::Ran(caller, activity, _) => {
                let (traced, held) =
                    (&mut all[latest[caller]], handles.entry(caller.process).or_default());
                traced.run(activity, now, held);
                (traced.ended, traced.after) = (at, held.clone());
            }
            Observation::Replied(caller, outcome) | Observation::Printed(caller, outcome) => {
                all[latest[caller]].outcome = Some(outcome.clone())
            }
            _ => {}
        }
    });
    all
}
