//! Why a crash or a second start harmed the program, and which operations show it.

use super::call_traces::{CallTrace, call_traces};
use super::diagnosis::{Diagnosis, Why, because};
use super::{Crash, Observed};
use crate::schedule::CallPoint;
use regex::Regex;
use staleproof_intercept::Role;
use staleproof_model::{Outcome, Tick};
use std::sync::LazyLock;

/// SQLite's words when a statement of a migration runs a second time.
static REPEATED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "already exists|already another|duplicate column|no such (table|column|index)|UNIQUE constraint",
    )
});
static LOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(\b|_)lock(ed|file)?\b|already running"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// What the restart has shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aftermath<'a> {
    pub is_damaged: bool,
    /// With which the program, a read or the retry fails, if one does.
    pub error: &'a str,
    /// The interrupted call would have changed the schema.
    pub migrates: bool,
    /// It had got as far as to leave the new one.
    pub has_new_schema: bool,
}

impl CallTrace {
    /// Where it last took the write lock, before this operation.
    fn lock_before(&self, index: usize) -> Option<CallPoint> {
        self.call_point(
            self.trace.write_locks.iter().rfind(|lock| lock.was_taken && lock.asked < index)?.asked,
        )
    }
}

pub fn crash(observations: &[Observed], crash: &Crash, aftermath: Aftermath) -> Option<Diagnosis> {
    let interrupted = crash.restart.as_ref().or(crash.call.as_ref())?;
    let all = call_traces(observations, true);
    let call = all.iter().rfind(|call| call.trace.at == interrupted.called)?;
    let point = interrupted.paused_at?;
    let at = Some(CallPoint { caller: interrupted.caller, step: interrupted.step, point });
    let is_inside_commit =
        call.trace.write_locks.last().is_some_and(|lock| lock.was_taken && lock.released.is_none());
    let unfinished =
        if is_inside_commit { call.trace.write_locks.last()?.asked } else { usize::MAX };
    let involves_files = interrupted.has_changed_other_files || point.event.role == Role::Other;
    let before = call.lock_before(unfinished);
    let why = match aftermath {
        Aftermath { is_damaged: true, .. } => return Some(because(Why::NoJournal, at)),
        _ if crash.restart.is_some() && crash.write().is_some() => Why::SplitRecovery,
        _ if crash.was_acknowledged() => return Some(because(Why::EarlyReply, at)),
        Aftermath { migrates: true, has_new_schema: true, error, .. }
            if REPEATED.is_match(error) =>
        {
            Why::VersionWrittenLate
        }
        Aftermath { error, .. } if LOCK.is_match(error) && !REPEATED.is_match(error) => {
            Why::StaleLock
        }
        Aftermath { migrates: true, .. } => Why::SplitMigration,
        _ if involves_files => Why::FilesOutOfStep,
        _ if crash.write().is_none() => Why::SplitMigration,
        _ => Why::SplitWrite,
    };
    Some(Diagnosis { before, ..because(why, at) })
}

/// For two first starts, of which one has gone wrong by `at`. With `did_not_wait`, that failed as
/// busy at once. `switches_to_wal` is whether the program puts its database into WAL mode.
pub fn start_race(
    observations: &[Observed],
    at: Tick,
    did_not_wait: bool,
    switches_to_wal: bool,
) -> Option<Diagnosis> {
    let all = call_traces(&observations[..observations.partition_point(|it| it.at <= at)], true);
    if did_not_wait {
        let call = all.iter().rfind(|call| call.ended == at)?;
        let [lock] = call.trace.write_locks[..] else { return None };
        let is_on_main_file = call.trace.points.get(lock.asked)?.event.role == Role::Db;
        return (switches_to_wal && is_on_main_file)
            .then(|| because(Why::WalSwitch, call.call_point(lock.asked)));
    }
    let (first, pause) = all.iter().find_map(|call| Some((call, call.breaks.first()?.1)))?;
    let next = first
        .trace
        .write_locks
        .iter()
        .find(|lock| lock.released.is_none_or(|released| released >= pause));
    // A statement that names what is there already may fail before it asks for any lock.
    let at = next.and_then(|lock| first.call_point(lock.asked)).or(first.call_point(pause));
    let has_failed = |call: &&CallTrace| matches!(call.outcome, Some(Outcome::Failed(_)));
    if all.iter().find(has_failed).is_some_and(|failed| failed.trace.at > first.trace.at)
        && let Some(committed) = first.lock_before(pause)
    {
        // The second start met a state that the first had committed.
        return Some(Diagnosis { before: Some(committed), ..because(Why::VersionWrittenLate, at) });
    }
    let before = pause.checked_sub(1).and_then(|index| first.call_point(index));
    Some(Diagnosis { before, ..because(Why::VersionReadEarly, at) })
}
