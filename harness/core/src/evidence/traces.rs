//! Each call's file operations up to its first stop, and which of them a snapshot protects.

use super::transactions::{WriteLock, write_locks};
use super::{CaseState, Observation, Observed, walk};
use crate::files::Files;
use crate::schedule::{Caller, Point};
use staleproof_intercept::{Effect, Event, Role};
use staleproof_model::Tick;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Trace {
    /// The index of the step that made the call.
    pub step: usize,
    pub at: Tick,
    pub caller: Caller,
    pub files: Files,
    pub writer_open: bool,
    pub points: Vec<Point>,
    /// Ranges of `points`, each from the lock that begins a snapshot to the unlock that ends it.
    pub snapshots: Vec<Range<usize>>,
    pub write_locks: Vec<WriteLock>,
    /// The index after each of its reads, in either journal mode.
    pub read_ends: Vec<usize>,
    /// Its changes to other files, each after the number of points that came before it.
    pub other_changes: Vec<(usize, Point)>,
    pub paused_at: Option<Point>,
}

/// What a call met and did, leaving out how many pages it took.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    /// Whether a writer was open, the WAL held data, and each sidecar existed.
    surroundings: [bool; 4],
    events: Vec<Event>,
}

impl Shape {
    pub fn without_sidecars(self) -> Shape {
        Shape { surroundings: [self.surroundings[0], false, false, false], ..self }
    }

    /// The same on every machine and in every release of Rust.
    pub fn digest(&self) -> u64 {
        let events = self.events.iter().map(|event| (event.op as u64) << 3 | event.role as u64);
        let parts = self.surroundings.iter().map(|flag| u64::from(*flag)).chain(events);
        parts.fold(1, |sum, part| (sum ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
    }
}

impl Trace {
    /// Of a call that has yet to do anything.
    pub(super) fn begun(now: &CaseState, at: Tick, caller: Caller) -> Trace {
        let (points, snapshots, write_locks, read_ends, other_changes, paused_at) =
            Default::default();
        let (step, files, writer_open) = (now.step, now.files, !now.writers.is_empty());
        Trace {
            step,
            at,
            caller,
            files,
            writer_open,
            points,
            snapshots,
            write_locks,
            read_ends,
            other_changes,
            paused_at,
        }
    }

    /// Of the first `length` points.
    pub fn shape_until(&self, length: usize) -> Shape {
        let mut events: Vec<_> = self.points[..length].iter().map(|point| point.event).collect();
        // Where a page lies is no part of the reader's way of reading.
        let inside = self
            .snapshots
            .iter()
            .flat_map(|snapshot| snapshot.clone())
            .filter(|index| *index < length);
        for index in inside {
            if events[index].role == Role::Wal {
                events[index].role = Role::Db;
            }
        }
        events.dedup();
        let files = &self.files;
        Shape {
            surroundings: [
                self.writer_open,
                files.wal_holds_data(),
                files.has(Role::Wal),
                files.has(Role::Shm),
            ],
            events,
        }
    }

    pub fn shape(&self) -> Shape {
        self.shape_until(self.points.len())
    }
}

/// In WAL mode the main file's lock keeps the sidecars in place, and no more.
pub(super) fn guarded_file(now: &CaseState) -> Role {
    if now.start.rollback_journal { Role::Db } else { Role::Shm }
}

/// Among `length` points.
pub(super) fn snapshots(
    guards: &[(usize, Effect)],
    length: usize,
    now: &CaseState,
) -> Vec<Range<usize>> {
    let (mut snapshots, mut began) = (Vec::new(), None);
    for (index, effect) in guards {
        match *effect {
            Effect::Guarded(role) if role == guarded_file(now) => {
                began = began.or(index.checked_sub(1))
            }
            Effect::Releasing(role) if role == guarded_file(now) => {
                snapshots.extend(began.take().map(|first| first..length.min(index + 1)))
            }
            _ => {}
        }
    }
    snapshots.extend(began.map(|first| first..length));
    snapshots
}

pub fn traces(observations: &[Observed]) -> Vec<Trace> {
    let mut traces: Vec<Trace> = Vec::new();
    walk(observations, |now, at, what| match what {
        Observation::Ran(caller, activity, _) if now.calls[caller].called == at => {
            let snapshots = snapshots(&activity.guards, activity.points.len(), now);
            let points = activity.points.clone();
            let write_locks = write_locks(&activity.write_locks);
            let releases =
                activity.guards.iter().filter(|(_, it)| matches!(it, Effect::Releasing(_)));
            let read_ends = releases.map(|(index, _)| index + 1).collect();
            let other_changes = activity.other_changes.clone();
            traces.push(Trace {
                points,
                snapshots,
                write_locks,
                read_ends,
                other_changes,
                ..Trace::begun(now, at, *caller)
            });
        }
        Observation::Paused(caller, point) if now.calls[caller].called == at => {
            if let Some(trace) = traces.last_mut() {
                trace.paused_at = Some(*point);
            }
        }
        _ => {}
    });
    traces
}
