//! Whether a step can run now. Every step may be attempted; one that cannot run is skipped.
//!
//! Files are edited only where SQLite promises to cope. With nobody attached: an empty `-wal` may
//! be created or removed; `-shm` may be created, removed or garbled; junk may follow the WAL's last
//! frame. Under an immutable connection's lock alone, an empty `-wal` may be created, and removed
//! while nobody has opened it. A restore removes the sidecars and renames in one step, with no
//! writer open and no call paused. A WAL is never cut, and never removed from under the database
//! that its commits belong to.

use crate::evidence::Standing;
use crate::schedule::{Action, FileStep, Who, WriterStep};
use crate::setup::Setup;
use staleproof_intercept::{Lock, Role};
use staleproof_model::Request;

/// Why the step must be skipped, as far as that can be told without looking at locks.
pub fn refusal(setup: &Setup, now: &Standing, apart: bool, action: &Action) -> Option<String> {
    let in_call = action.who().filter(|who| now.calls.contains_key(who));
    match (action, in_call) {
        (Action::Resume(who), None) => Some(format!("{who} is not paused")),
        (Action::Kill(number), None) if !now.writers.contains_key(number) => {
            Some(format!("w{number} is not open"))
        }
        (Action::Kill(number), _) if !setup.writer(*number, apart).is_killable => {
            Some("no helper process can be started".into())
        }
        (Action::Resume(_) | Action::Kill(_) | Action::Stat(_), _) => None,
        (_, Some(who)) => Some(format!("{who} is paused")),
        (Action::Reader(number, request), _) => of_reader(setup, now, *number, request),
        (Action::Inspect(number), _) => {
            (!now.reader(*number).open).then(|| format!("r{number} is not open"))
        }
        (Action::Writer(number, step), _) => {
            of_writer(now, *number, setup.writer(*number, apart).is_foreign, step)
        }
        (Action::Files(step), _) => of_files(now, *step).map(Into::into),
    }
}

fn of_reader(setup: &Setup, now: &Standing, number: u8, request: &Request) -> Option<String> {
    let reader = now.reader(number);
    match request {
        Request::Write if !setup.contract.refuses_writes => Some("not in the contract".into()),
        Request::UseAfterClose if !setup.contract.close_is_final => {
            Some("not in the contract".into())
        }
        Request::UseAfterClose => {
            (!reader.was_closed).then(|| format!("r{number} was never closed"))
        }
        Request::Open => reader.open.then(|| format!("r{number} is already open")),
        _ => (!reader.open).then(|| format!("r{number} is not open")),
    }
}

fn of_writer(now: &Standing, number: u8, is_foreign: bool, step: &WriterStep) -> Option<String> {
    use WriterStep::*;
    if is_foreign && !matches!(step, Open { exclusive: false } | Commit { bare: false, .. } | Close)
    {
        return Some("the application's writer has no such step".into());
    }
    let Some(writer) = now.writers.get(&number) else {
        return (!matches!(step, Open { .. })).then(|| format!("w{number} is not open"));
    };
    match step {
        Open { .. } => Some(format!("w{number} is already open")),
        Rollback if !writer.in_transaction => Some("no transaction is open".into()),
        Checkpoint(_) | Vacuum if writer.in_transaction => Some("a transaction is open".into()),
        Checkpoint(_) if now.start.rollback_journal => Some("not in WAL mode".into()),
        // One transaction at a time keeps the order of commits the order of steps.
        Commit { .. } | Spill(_) => {
            let mut others = now.writers.iter().filter(|(other, _)| **other != number);
            let writing = others
                .find(|(other, it)| it.in_transaction || now.is_committing(Who::Writer(**other)));
            writing.map(|(other, _)| format!("w{other} is in a transaction"))
        }
        _ => None,
    }
}

fn of_files(now: &Standing, step: FileStep) -> Option<&'static str> {
    let files = now.files;
    let unsettled = files.wal_holds_data() || files.has(Role::Journal) || now.in_doubt;
    match step {
        FileStep::Backup if unsettled || now.a_writer_is_in_a_call() => {
            Some("the main file is not the whole database")
        }
        FileStep::Restore if !now.calls.is_empty() => Some("a call is paused"),
        FileStep::Restore if !now.writers.is_empty() => Some("a writer is open"),
        FileStep::Backup | FileStep::Restore => None,
        _ if now.start.rollback_journal => Some("not in WAL mode"),
        FileStep::CreateWal if files.has(Role::Wal) => Some("it exists"),
        FileStep::CreateShm if files.has(Role::Shm) => Some("it exists"),
        FileStep::RemoveWal if !files.has(Role::Wal) => Some("it does not exist"),
        FileStep::RemoveShm if !files.has(Role::Shm) => Some("it does not exist"),
        FileStep::RemoveWal if files.wal_holds_data() => Some("it is not empty"),
        _ if !now.writers.is_empty() || now.a_writer_is_in_a_call() => Some(ATTACHED),
        _ => None,
    }
}

pub const ATTACHED: &str = "somebody is attached";

/// Whether a sidecar may be edited, given the locks on the main file and the index.
pub fn locks_allow(setup: &Setup, now: &Standing, step: FileStep, locks: [Lock; 2]) -> bool {
    let alone = now.calls.is_empty() && !now.files.has(Role::Shm) && setup.pauses;
    let is_harmless =
        step == FileStep::CreateWal || (step == FileStep::RemoveWal && now.wal_is_untouched);
    match locks {
        [Lock::Unlocked, Lock::Unlocked] => true,
        [Lock::Shared, Lock::Unlocked] => alone && is_harmless,
        _ => false,
    }
}
