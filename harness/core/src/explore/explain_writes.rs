//! The diagnosis of a finding about the program's own writes or its locks.

use crate::catalogue::steps::open_reader;
use crate::evidence::crash_diagnosis::{self, Aftermath};
use crate::evidence::write_diagnosis::{self, RowEffects};
use crate::evidence::{Diagnosis, Observation, Why};
use crate::run::{Race, Recovery, RecoveryEvidence, RecoveryVerdict, Run, Runner};
use crate::schedule::{Action, Schedule, Start, Until, WriterStep};
use crate::scratch::{TableChange, TableChanges};
use staleproof_model::{Call, Kind, LockFailure, Outcome, Violation};

/// The last that a scenario can name, and so the likeliest to be free.
const SPARE_WRITER: u8 = 9;

pub fn diagnosis(runner: &mut Runner, run: &Run, violation: &Violation) -> Option<Diagnosis> {
    let (observations, at) = (&run.observations, violation.at);
    if let Some(recovery) = run.recovery_of(violation) {
        return crash_diagnosis::crash(observations, &recovery.crash, aftermath(recovery));
    }
    if let Some(found) = of_first_starts(runner, run, violation) {
        return Some(found);
    }
    match violation.kind {
        Kind::Locked if run.call(at)?.lock_failure() == Some(LockFailure::NoWait) => {
            write_diagnosis::no_wait(observations, at, has_timeout(runner, run, violation))
        }
        Kind::Locked => write_diagnosis::held_too_long(observations, at),
        Kind::Obstruction => write_diagnosis::open_transaction(observations, at),
        Kind::Race | Kind::Invariant => {
            let race =
                run.race(at).filter(|race| violation.kind == Kind::Race || race.overlap.is_race)?;
            let found = write_diagnosis::race(observations, &race.overlap, row_effects(race))?;
            if found.why == Some(Why::SwallowedError) && replies_first(runner, run, race) {
                return Some(Diagnosis { why: Some(Why::EarlyReply), ..found });
            }
            Some(found)
        }
        _ => None,
    }
}

fn of_first_starts(runner: &Runner, run: &Run, violation: &Violation) -> Option<Diagnosis> {
    let first = runner.setup.first_start.as_ref().filter(|_| run.start.first)?;
    let lock_failure = run.call(violation.at).and_then(Call::lock_failure);
    if violation.kind == Kind::Locked && lock_failure != Some(LockFailure::NoWait) {
        return None;
    }
    let switches_to_wal = runner.setup.base.is_in_wal_mode() && !first.image.is_in_wal_mode();
    crash_diagnosis::start_race(
        &run.observations,
        violation.at,
        violation.kind == Kind::Locked,
        switches_to_wal,
    )
}

fn aftermath(recovery: &Recovery) -> Aftermath<'_> {
    let (outcome, evidence) = match &recovery.verdict {
        RecoveryVerdict::Wrong { seen, evidence, .. } => (seen, *evidence),
        RecoveryVerdict::BlocksRetry(reply) => (reply, RecoveryEvidence::default()),
        RecoveryVerdict::Damaged(_) => {
            return Aftermath { is_damaged: true, ..Aftermath::default() };
        }
        _ => return Aftermath::default(),
    };
    let error = match outcome {
        Outcome::Failed(error) => &error.message,
        Outcome::Crashed(message) => message,
        _ => "",
    };
    let RecoveryEvidence { migrates, has_new_schema } = evidence;
    Aftermath { is_damaged: false, error, migrates, has_new_schema }
}

/// A deferred upgrade and a missing timeout make the same file operations. But under an exclusive
/// lock the first read is refused too, and only a connection with a timeout waits for that.
fn has_timeout(runner: &mut Runner, run: &Run, violation: &Violation) -> bool {
    let call = run.steps[run.line(violation.at).call].action.clone();
    let mut steps = vec![Action::Writer(SPARE_WRITER, WriterStep::Open { exclusive: true })];
    let reader = call.process().filter(|process| process.is_reader());
    steps.extend(reader.map(|reader| open_reader(reader.number())));
    steps.push(call);
    let observations = runner
        .begin(&Schedule::new(Start { first: false, ..run.start }, steps))
        .and_then(|case| case.into_observations());
    let mut turns = observations.iter().flatten().map(|observed| &observed.what);
    turns.any(|what| matches!(what, Observation::Ran(_, activity, _) if activity.waits > 0))
}

/// Whether the first write's reply is out by the time that it asks for its last write lock.
fn replies_first(runner: &mut Runner, run: &Run, race: &Race) -> bool {
    let (first, Some(call)) = (race.overlap.first_step, race.serial.calls.first()) else {
        return false;
    };
    let is_lock = |_, action: &Action| matches!(action, Action::Writer(_, WriterStep::Lock));
    let mut schedule = Schedule { start: run.start, steps: run.steps[..=first].into() };
    schedule.steps[first].until = Some(Until::WriteLock(call.transactions.max(1) as u32));
    let Ok(case) = runner.begin(&schedule.dropping(is_lock)) else { return false };
    let last_turn = case.observations().iter().rev().find_map(|observed| match &observed.what {
        Observation::Ran(_, activity, _) => Some(activity),
        _ => None,
    });
    !case.state().calls.is_empty() && last_turn.is_some_and(|activity| activity.has_replied)
}

fn row_effects(race: &Race) -> RowEffects {
    let (seen, serial) = (&race.changes, &race.serial.changes);
    let replaced = |changes: &TableChanges| changes.values().map(TableChange::replaced).sum();
    let grew_more = |(table, change): (&String, &TableChange)| {
        change.growth > serial.get(table).map_or(0, |it| it.growth).max(0)
    };
    let writes = race.overlap.writes.len() as i64;
    RowEffects {
        replaced: replaced(seen),
        replaced_serially: replaced(serial),
        added_more: seen.iter().any(grew_more),
        only_added: seen.values().all(|change| change.replaced() == 0 && change.growth >= writes),
        has_idle_write: race.serial.calls.iter().any(|call| !call.has_committed),
    }
}
