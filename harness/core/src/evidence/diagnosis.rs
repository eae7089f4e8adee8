//! Why a call went wrong, as far as its reader's operations show, and which of them gave it away.

use super::call_traces::{CallTrace, call_traces};
use super::{Observation, Observed};
use crate::Fault;
use crate::schedule::{CallPoint, Caller, Operation};
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Op, Role};
use staleproof_model::{ErrorKind, Kind, Outcome, Request, Tick, Touch};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    /// Pages were read with no lock.
    Unlocked,
    /// The same, through a kept connection whose check let a change pass.
    WeakCheck,
    /// The same, with the change between two looks of the check.
    RacingCheck,
    CacheOnFileTimes,
    CacheUnchecked,
    CacheBadlyChecked,
    /// A commit landed inside the call that filled the cache.
    LateFill,
    TwoSnapshots,
    HeldSnapshot,
    DroppedLocks,
    SwallowedError,
    MissedReplacement,
    OddPath,
    RacingProbes,
    SharedBetweenCalls,
    Writable,
    EditsFiles,
    CreatesFiles,
    Reopens,
    SplitWrite,
    /// Two statements outside one transaction, of which the second writes.
    ReadThenWrite,
    LostUpdate,
    CheckThenInsert,
    DoubleClaim,
    DeferredUpgrade,
    NoTimeout,
    LockHeldTooLong,
    ForgottenCommit,
    MissingRollback,
    SharedConnection,
    VersionReadEarly,
    VersionWrittenLate,
    SplitMigration,
    SplitRecovery,
    StaleLock,
    WalSwitch,
    EarlyReply,
    FilesOutOfStep,
    NoJournal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Diagnosis {
    pub why: Option<Why>,
    /// The operation to show.
    pub at: Option<CallPoint>,
    /// The one on the other side of the window.
    pub before: Option<CallPoint>,
    /// Where the connection was opened or the cache filled.
    pub origin: Option<CallPoint>,
    /// Where the other call of two writes.
    pub peer: Option<CallPoint>,
}

pub struct Failure {
    pub kind: Kind,
    pub at: Tick,
    /// For a side effect.
    pub touch: Option<Touch>,
    /// Those that the schedule holds.
    pub faults: BTreeSet<Fault>,
}

pub(super) fn because(why: Why, at: Option<CallPoint>) -> Diagnosis {
    Diagnosis { why: Some(why), at, ..Diagnosis::default() }
}

pub fn diagnose(observations: &[Observed], failure: &Failure, is_persistent: bool) -> Diagnosis {
    let observations = &observations[..observations.partition_point(|it| it.at <= failure.at)];
    let all = call_traces(observations, is_persistent);
    let failed = all.iter().rfind(|traced| traced.ended == failure.at);
    let found = match (failure.kind, failed) {
        (Kind::Obstruction, _) => all
            .iter()
            .rfind(|traced| traced.trace.caller.is_reader() && traced.after.snapshot.is_some())
            .map(held_snapshot),
        (Kind::Invariant, Some(call)) => split_write(call, observations),
        (Kind::SideEffect, Some(call)) => Some(side_effect(call, failure)),
        (Kind::Contract, Some(call)) => match &*call.operation {
            Operation::Request(Request::ForbiddenWrite) => {
                Some(because(Why::Writable, call.opened.iter().rev().find_map(|it| *it)))
            }
            Operation::Request(Request::UseAfterClose) => {
                Some(because(Why::Reopens, call.call_point(0)))
            }
            _ => None,
        },
        (
            Kind::Stale | Kind::Torn | Kind::Uncommitted | Kind::Backwards | Kind::Error,
            Some(call),
        ) => {
            let is_own =
                |traced: &&CallTrace| traced.trace.caller.process == call.trace.caller.process;
            let mut own: Vec<_> = all.iter().filter(is_own).collect();
            own.sort_by_key(|traced| traced.ended);
            wrong_reply(call, &own, failure)
        }
        _ => None,
    };
    // With no reason to give, the place where the call was overtaken still helps.
    let paused = failed
        .filter(|call| call.trace.caller.is_reader())
        .and_then(|call| call.call_point(call.breaks.first()?.1));
    found.unwrap_or(Diagnosis { at: paused, ..Diagnosis::default() })
}

fn held_snapshot(traced: &CallTrace) -> Diagnosis {
    Diagnosis {
        origin: traced.after.opened.last().copied(),
        ..because(Why::HeldSnapshot, traced.after.snapshot)
    }
}

/// The broken state was the call's, and another commit of the same call would have followed.
fn split_write(call: &CallTrace, observations: &[Observed]) -> Option<Diagnosis> {
    let inside = observations
        .iter()
        .filter(|it| it.at >= call.trace.at)
        .take_while(|it| !matches!(it.what, Observation::Broke(_)));
    let earlier = inside.filter(|it| matches!(it.what, Observation::Committed { .. })).count();
    let writes = |range: &std::ops::Range<usize>| {
        call.find(range.clone().rev(), |event| {
            event.op == Op::Write && matches!(event.role, Role::Wal | Role::Db)
        })
    };
    let commits: Vec<_> = call.trace.snapshots.iter().filter_map(writes).collect();
    (commits.len() > earlier + 1).then(|| Diagnosis {
        before: Some(commits[earlier]),
        ..because(Why::SplitWrite, Some(commits[earlier + 1]))
    })
}

fn side_effect(call: &CallTrace, failure: &Failure) -> Diagnosis {
    if failure.touch == Some(Touch::Created) {
        return because(
            Why::CreatesFiles,
            call.find(call.whole(), |event| event.op == Op::Open && event.role != Role::Db),
        );
    }
    let change = call.whole().find(|index| {
        matches!(call.event(*index).op, Op::Write | Op::Truncate | Op::Remove)
            && call.event(*index).role != Role::Shm
    });
    match change {
        Some(index)
            if call.opened[index].is_some()
                && call.find(0..index, |event| event.op == Op::Lock).is_some() =>
        {
            because(Why::Writable, call.opened[index])
        }
        _ => because(Why::EditsFiles, change.and_then(|index| call.call_point(index))),
    }
}

/// `own` are the reader's calls so far, in the order in which they ended.
fn wrong_reply(call: &CallTrace, own: &[&CallTrace], failure: &Failure) -> Option<Diagnosis> {
    let error = match &call.outcome {
        Some(Outcome::Failed(error)) => Some(error.kind),
        Some(Outcome::Crashed(_)) => Some(ErrorKind::Other),
        _ => None,
    };
    // Any other kind is a refusal that the reader chose to give.
    let comes_of_data = error.is_none_or(|kind| kind == ErrorKind::Other);
    if failure.faults.contains(&Fault::OddPaths) {
        return Some(because(Why::OddPath, None));
    } else if let Some(call_point) =
        own.iter().rev().find_map(|traced| traced.call_point(traced.failed?))
    {
        return Some(because(Why::SwallowedError, Some(call_point)));
    } else if call.after.was_overlooked {
        return Some(because(Why::DroppedLocks, call.after.closed_while_attached));
    } else if call.after.was_replaced && comes_of_data {
        return Some(because(Why::MissedReplacement, call.before.opened.last().copied()));
    } else if call.before.snapshot.is_some() && call.trace.snapshots.is_empty() && error.is_none() {
        return Some(Diagnosis {
            at: call.before.snapshot,
            origin: call.before.opened.last().copied(),
            ..held_snapshot(call)
        });
    }
    let racing = error.and_then(|_| beside_itself(call, own).or_else(|| racing_probes(call)));
    if racing.is_some() || !comes_of_data {
        return racing;
    }
    let mixed = two_snapshots(call, failure.kind);
    if error.is_some() {
        return mixed.or_else(|| unlocked(call, own, failure.kind));
    }
    mixed
        .or_else(|| swallowed_refusal(call))
        .or_else(|| unlocked(call, own, failure.kind))
        .or_else(|| cache(call, own, failure))
}

/// A call that was waiting for the other has no operation to show, so the other's last stands in.
fn beside_itself(call: &CallTrace, own: &[&CallTrace]) -> Option<Diagnosis> {
    let is_own = |caller: Caller| caller.process == call.trace.caller.process;
    let (other, index) = call
        .breaks
        .iter()
        .find_map(|(caller, index)| Some((caller.filter(|caller| is_own(*caller))?, *index)))?;
    let other = own.iter().rfind(|traced| traced.trace.caller == other)?;
    Some(because(
        Why::SharedBetweenCalls,
        call.call_point(index).or_else(|| other.call_point(other.whole().last()?)),
    ))
}

/// The looks on either side of the last pause.
fn between_looks(call: &CallTrace, why: Why) -> Option<Diagnosis> {
    let (looks, (_, pause)) = (call.looks(), call.breaks.last()?);
    let (before, after) = looks.split_at(looks.partition_point(|look| look < pause));
    Some(Diagnosis {
        before: call.call_point(*before.last()?),
        ..because(why, call.call_point(*after.first()?))
    })
}

fn racing_probes(call: &CallTrace) -> Option<Diagnosis> {
    let found = between_looks(call, Why::RacingProbes)?;
    let after_pause = call.breaks.last()?.1..call.whole().end;
    (call.page_reads(&after_pause) == 0 && found.at?.point.event.role != Role::Db).then_some(found)
}

fn two_snapshots(call: &CallTrace, kind: Kind) -> Option<Diagnosis> {
    let (snapshots, (_, pause)) = (&call.trace.snapshots, call.breaks.last()?);
    let (before, after) = snapshots.split_at(snapshots.partition_point(|it| it.start < *pause));
    let before = call.call_point(before.last()?.end - 1);
    // SQLite's own first snapshot, for the schema, cannot make a cached answer stale.
    let writes = call.trace.write_locks.iter().any(|lock| lock.asked >= *pause);
    let why = if writes { Why::ReadThenWrite } else { Why::TwoSnapshots };
    let found = Diagnosis { before, ..because(why, call.call_point(after.first()?.start)) };
    (kind != Kind::Stale || call.page_reads(&(*pause..call.whole().end)) > 0).then_some(found)
}

fn swallowed_refusal(call: &CallTrace) -> Option<Diagnosis> {
    let last_lock = call.whole().rfind(|index| call.event(*index).op == Op::Lock)?;
    let gave_up = call.was_refused
        && call.trace.snapshots.is_empty()
        && call.page_reads(&(last_lock..call.whole().end)) == 0;
    gave_up.then(|| because(Why::SwallowedError, call.call_point(last_lock)))
}

fn unlocked(call: &CallTrace, own: &[&CallTrace], kind: Kind) -> Option<Diagnosis> {
    let unlocked_reads = |traced: &CallTrace| traced.page_reads(&traced.unlocked_run());
    let source = own.iter().rfind(|traced| traced.page_reads(&traced.whole()) > 0)?;
    // What it also read while it loaded under a lock is a look at the header.
    let is_peek = own.iter().any(|traced| {
        traced.locked_reads() > 0 && unlocked_reads(traced) >= unlocked_reads(source)
    });
    // SQLite reads the header before its first lock, and may fail on the way from there to a snapshot.
    let was_attaching = kind == Kind::Error
        && source
            .find(source.unlocked_run().start..source.whole().end, |event| event.op == Op::Lock)
            .is_some();
    if is_peek || was_attaching || unlocked_reads(source) == 0 {
        return None;
    }
    let kept = call.after.opened.last().copied();
    let origin = kept.or(source.opened[source.unlocked_run().start]);
    let at = origin.or(source.call_point(source.unlocked_run().start));
    let is_warm = kept.is_some_and(|call_point| call.before.opened.contains(&call_point));
    let found = match (call.breaks.is_empty(), kind) {
        (true, _) if is_warm => {
            call.looks().first().map(|look| because(Why::WeakCheck, call.call_point(*look)))
        }
        (false, Kind::Stale | Kind::Backwards) => between_looks(call, Why::RacingCheck),
        _ => None,
    };
    let before = call.breaks.last().and_then(|(_, index)| call.call_point(*index));
    Some(Diagnosis {
        origin,
        ..found.unwrap_or(Diagnosis { before, ..because(Why::Unlocked, at) })
    })
}

fn cache(call: &CallTrace, own: &[&CallTrace], failure: &Failure) -> Option<Diagnosis> {
    if failure.kind == Kind::Uncommitted {
        return None;
    }
    let loads = own.iter().filter(|traced| traced.ended < call.ended && traced.locked_reads() > 0);
    // Another read may have a cache of its own, or none.
    let has_own_load = loads.clone().any(|traced| traced.request() == call.request());
    let earlier = loads.filter(|traced| {
        !has_own_load || traced.request().is_none_or(|name| Some(name) == call.request())
    });
    let is_late = |traced: &&&CallTrace| !traced.breaks.is_empty();
    let late = earlier.clone().rfind(is_late);
    let fill = late.or(earlier.max_by_key(|traced| traced.locked_reads()))?;
    let load = fill.trace.snapshots.iter().rfind(|snapshot| fill.page_reads(snapshot) > 0)?;
    let origin = fill.find(load.clone().rev(), |event| event.op == Op::Read);
    let check = own.iter().rfind(|traced| {
        let is_for_it = traced.ended == call.ended || traced.request().is_none();
        is_for_it && traced.ended > fill.ended && !traced.trace.points.is_empty()
    });
    let stat =
        check.and_then(|check| check.find(check.looks().into_iter(), |event| event.op == Op::Stat));
    let minds_times =
        failure.faults.contains(&Fault::FrozenStat) || failure.faults.contains(&Fault::CoarseStat);
    let found = match check {
        _ if late.is_some() => because(Why::LateFill, fill.call_point(fill.breaks[0].1).or(origin)),
        None => because(Why::CacheUnchecked, origin),
        Some(check)
            if stat.is_some()
                && (minds_times
                    || check
                        .whole()
                        .all(|index| matches!(check.event(index).op, Op::Stat | Op::Size))) =>
        {
            because(Why::CacheOnFileTimes, stat)
        }
        Some(check) => because(
            Why::CacheBadlyChecked,
            check.call_point(check.trace.snapshots.first().map_or(0, |it| it.start)),
        ),
    };
    Some(Diagnosis { origin, ..found })
}
