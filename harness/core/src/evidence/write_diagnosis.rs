//! Why the program's own writes went wrong, or a call was locked out, and which operations show it.

use super::call_traces::{CallTrace, call_traces};
use super::diagnosis::{Diagnosis, Why, because};
use super::{Observed, Overlap};
use crate::schedule::{CallPoint, WriterStep};
use staleproof_intercept::Op;
use staleproof_model::{Outcome, Tick};

/// How a race's rows compare with those of a serial order.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowEffects {
    /// How many rows that were there before it changed or deleted, and how many the serial order did.
    pub replaced: i64,
    pub replaced_serially: i64,
    /// Some table gained more rows than serially.
    pub added_more: bool,
    /// Each write only added rows, to the same tables.
    pub only_added: bool,
    /// Serially, one of the writes finds nothing to do.
    pub has_idle_write: bool,
}

/// SQLite's words when one call begins or ends the transaction of another.
const SHARED_TRANSACTION: [&str; 3] =
    ["within a transaction", "no transaction is active", "statements in progress"];

fn until(observations: &[Observed], at: Tick) -> Vec<CallTrace> {
    call_traces(&observations[..observations.partition_point(|it| it.at <= at)], true)
}

impl CallTrace {
    fn error(&self) -> Option<&str> {
        if let Some(Outcome::Failed(error)) = &self.outcome { Some(&error.message) } else { None }
    }

    fn is_harness_lock(&self) -> bool {
        self.operation.writer_step() == Some(&WriterStep::Lock)
    }

    /// Its first request for the write lock from this index on.
    fn write_from(&self, index: usize) -> Option<CallPoint> {
        self.call_point(self.trace.write_locks.iter().find(|lock| lock.asked >= index)?.asked)
    }

    fn last_write(&self) -> Option<CallPoint> {
        self.call_point(self.trace.write_locks.last()?.asked)
    }

    /// Where it took the write lock that it has not given up.
    fn open_transaction(&self) -> Option<CallPoint> {
        let lock = self.trace.write_locks.iter().rfind(|lock| lock.was_taken)?;
        lock.released.is_none().then(|| self.call_point(lock.asked))?
    }

    /// The end of its last snapshot before the one that holds this operation.
    fn read_before(&self, index: usize) -> Option<CallPoint> {
        self.call_point(
            self.trace.snapshots.iter().rfind(|snapshot| snapshot.end <= index)?.end - 1,
        )
    }
}

/// For a write lock that is kept with no call under way.
pub fn open_transaction(observations: &[Observed], at: Tick) -> Option<Diagnosis> {
    let all = until(observations, at);
    let last = all.iter().rfind(|call| {
        call.trace.caller.is_reader() && call.trace.write_locks.iter().any(|it| it.was_taken)
    })?;
    let why = if last.error().is_some() { Why::MissingRollback } else { Why::ForgottenCommit };
    Some(because(why, Some(last.open_transaction()?)))
}

/// For a call that failed as busy with no wait. `has_timeout` is whether it waits for other locks.
pub fn no_wait(observations: &[Observed], at: Tick, has_timeout: bool) -> Option<Diagnosis> {
    let all = until(observations, at);
    let call = all.iter().rfind(|call| call.ended == at)?;
    let last_lock = call.find(call.whole().rev(), |event| event.op == Op::Lock);
    let overlaps = |other: &&CallTrace| {
        other.trace.at != call.trace.at
            && !other.is_harness_lock()
            && (other.outcome.is_none() || other.ended > call.trace.at)
    };
    let peer = all.iter().filter(overlaps).find_map(|other| other.last_write());
    let why = if has_timeout { Why::DeferredUpgrade } else { Why::NoTimeout };
    // Two connections of one process settle their locks in memory, so no operation was refused. A
    // second call of the same write has shown its line.
    if peer.is_some_and(|peer| peer.caller.process == call.trace.caller.process)
        && call.trace.write_locks.iter().all(|lock| lock.was_taken)
    {
        let name =
            |traced: &CallTrace| traced.operation.named_write().map(|(name, _)| name.to_owned());
        let twin = all.iter().filter(overlaps).find(|other| name(other) == name(call));
        return Some(match twin {
            Some(twin) => because(why, twin.write_from(0)),
            None => Diagnosis { peer, ..because(why, None) },
        });
    }
    if !has_timeout {
        let refused = call.trace.write_locks.iter().find(|lock| !lock.was_taken);
        let place = refused.and_then(|lock| call.call_point(lock.asked)).or(last_lock);
        return Some(Diagnosis { peer, ..because(why, place) });
    }
    Some(Diagnosis { peer, ..deferred_upgrade(call) })
}

/// Its snapshot was begun by a read, which the request for the write lock follows.
fn deferred_upgrade(call: &CallTrace) -> Diagnosis {
    let asked = call.trace.write_locks.last().map_or(0, |lock| lock.asked);
    let snapshot = call.trace.snapshots.iter().find(|snapshot| snapshot.contains(&asked));
    let before = snapshot.and_then(|snapshot| call.call_point(snapshot.start));
    Diagnosis { before, ..because(Why::DeferredUpgrade, call.last_write()) }
}

/// For a call whose timeout ran out while the program itself held the lock.
pub fn held_too_long(observations: &[Observed], at: Tick) -> Option<Diagnosis> {
    let all = until(observations, at);
    let call = all.iter().rfind(|call| call.ended == at)?;
    let is_holder = |other: &&CallTrace| other.outcome.is_none() && !other.is_harness_lock();
    let found = match all.iter().filter(is_holder).find_map(CallTrace::open_transaction) {
        Some(place) => because(Why::LockHeldTooLong, Some(place)),
        None => open_transaction(observations, call.trace.at - 1)
            .unwrap_or(because(Why::LockHeldTooLong, None)),
    };
    Some(Diagnosis { peer: call.write_from(0), ..found })
}

pub fn race(observations: &[Observed], overlap: &Overlap, rows: RowEffects) -> Option<Diagnosis> {
    let all = until(observations, overlap.writes.iter().map(|write| write.returned).max()?);
    let trace_of = |called: Tick| all.iter().rfind(|call| call.trace.at == called);
    let calls: Vec<_> = overlap.writes.iter().filter_map(|write| trace_of(write.called)).collect();
    let (first, second) = (*calls.first()?, calls.get(1).copied());
    if !overlap.is_race {
        return Some(after_lock(first, second));
    }
    let second = second?;
    let pause = first.breaks.first().map_or(0, |(_, index)| *index);
    let write = first
        .trace
        .write_locks
        .iter()
        .find(|lock| lock.released.is_none_or(|released| released >= pause));
    let asked = write.map_or(pause, |lock| lock.asked);
    // An event loop may have run the second call in the first one's turn.
    let peer = second.write_from(0).or_else(|| first.write_from(asked + 1));
    let at = first.call_point(asked);

    let errors: Vec<_> = calls.iter().filter_map(|call| call.error()).collect();
    let shares_process = first.trace.caller.process == second.trace.caller.process;
    let complains =
        errors.iter().any(|error| SHARED_TRANSACTION.iter().any(|words| error.contains(words)));
    let locks_taken =
        calls.iter().flat_map(|call| &call.trace.write_locks).filter(|lock| lock.was_taken).count();
    let has_joined = locks_taken == 1 && errors.is_empty() && !rows.has_idle_write;
    if shares_process && (complains || has_joined) {
        return Some(Diagnosis { peer, ..because(Why::SharedConnection, at) });
    }
    let is_in_snapshot =
        |snapshot: &std::ops::Range<usize>| snapshot.start < pause && snapshot.contains(&asked);
    let gave_up = first.error().is_some() && first.write_from(asked + 1).is_none();
    if gave_up && first.trace.snapshots.iter().any(is_in_snapshot) && pause <= asked {
        return Some(Diagnosis { peer, ..deferred_upgrade(first) });
    }
    let why = if rows.replaced > 0
        && errors.is_empty()
        && (rows.has_idle_write || rows.replaced < rows.replaced_serially)
    {
        Why::DoubleClaim
    } else if rows.added_more || rows.only_added || (!errors.is_empty() && rows.has_idle_write) {
        Why::CheckThenInsert
    } else if !errors.is_empty() {
        Why::ReadThenWrite
    } else {
        Why::LostUpdate
    };
    Some(Diagnosis { before: first.read_before(asked.min(pause + 1)), peer, ..because(why, at) })
}

/// `call` met the harness's lock, and `next` came after that was released.
fn after_lock(call: &CallTrace, next: Option<&CallTrace>) -> Diagnosis {
    let locks = &call.trace.write_locks;
    let refused =
        locks.iter().find(|lock| !lock.was_taken).and_then(|lock| call.call_point(lock.asked));
    if call.error().is_none() {
        return because(Why::SwallowedError, refused);
    }
    if !call.trace.other_changes.is_empty() {
        return because(Why::FilesOutOfStep, refused);
    }
    if locks.first().is_some_and(|lock| lock.was_taken && lock.released.is_some()) {
        return Diagnosis { before: call.write_from(0), ..because(Why::SplitWrite, refused) };
    }
    Diagnosis {
        peer: next.and_then(|next| next.write_from(0)),
        ..because(Why::MissingRollback, refused)
    }
}
