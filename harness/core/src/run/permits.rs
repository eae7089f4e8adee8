//! Whether a step can run now. Every step may be attempted; one that cannot run is skipped.

use crate::backend::How;
use crate::evidence::{CaseState, OngoingCall};
use crate::schedule::{Action, Caller, ProcessId, Slot, WriterStep};
use crate::setup::Setup;
use staleproof_model::Request;

/// Why the step must be skipped. For an edit of the files, the catalogue says that.
pub fn refusal(
    setup: &Setup,
    now: &CaseState,
    writers_in_children: bool,
    action: &Action,
) -> Option<String> {
    let paused = action.process().and_then(|process| now.paused(process));
    match (action, paused) {
        (Action::Crash(process), _) => of_crash(setup, now, *process),
        _ if now.has_crashed && !is_part_of_restart(action) => {
            Some("only the restart can follow a crash".into())
        }
        (Action::Stat(_) | Action::Files(_), _) => None,
        (Action::Clock(_), _) => {
            let reader = now.calls.keys().find(|caller| caller.is_reader())?;
            Some(format!("{} is paused", reader.process))
        }
        (Action::Resume(caller), _)
            if caller.slot == Slot::Second && now.resumed(*caller).is_none() =>
        {
            Some(format!("{} has no second call", caller.process))
        }
        (Action::Resume(_) | Action::Fail(_), None) => {
            Some(format!("{} is not paused", action.process()?))
        }
        (Action::Resume(_) | Action::Fail(_), Some(_)) => None,
        (Action::Kill(process), _) => of_kill(setup, now, writers_in_children, *process),
        (Action::Reader(number, request @ (Request::Read(_) | Request::NamedWrite { .. })), _)
            if takes_another_call(setup, now, *number) =>
        {
            of_reader(setup, now, *number, request)
        }
        (_, Some(caller)) => Some(format!("{} is paused", caller.process)),
        (Action::Reader(number, request), _) => of_reader(setup, now, *number, request),
        (Action::Inspect(number) | Action::Settle(number), _) => {
            (!now.reader(*number).open).then(|| format!("r{number} is not open"))
        }
        (Action::Writer(number, step), _) if step.named().is_some() => {
            of_named(setup, now, *number, step)
        }
        (Action::Writer(number, step), _) => {
            of_writer(now, *number, setup.is_application(*number), step)
        }
    }
}

fn takes_another_call(setup: &Setup, now: &CaseState, number: u8) -> bool {
    let is_own =
        |caller: &&Caller| caller.process == ProcessId::Reader(number) && !caller.is_background();
    let room = if setup.capabilities.concurrent { 2 } else { 1 };
    now.calls.keys().filter(is_own).count() < room
}

fn of_kill(
    setup: &Setup,
    now: &CaseState,
    writers_in_children: bool,
    process: ProcessId,
) -> Option<String> {
    let is_open = match process {
        ProcessId::Reader(number) => now.reader(number).open,
        ProcessId::Writer(number) => now.writers.contains_key(&number),
    };
    match process {
        _ if !is_open && now.paused(process).is_none() => Some(format!("{process} is not open")),
        ProcessId::Reader(_) if setup.capabilities.shares_process => {
            Some("it runs in the harness's own process".into())
        }
        ProcessId::Writer(number) if !writers_in_children && !setup.is_application(number) => {
            Some("no helper process can be started".into())
        }
        _ => None,
    }
}

fn is_part_of_restart(action: &Action) -> bool {
    matches!(
        action,
        Action::Reader(_, Request::Open | Request::Read(_) | Request::Close) | Action::Resume(_)
    )
}

/// It must be known what the program should recover: all of one call, or none of it.
fn of_crash(setup: &Setup, now: &CaseState, process: ProcessId) -> Option<String> {
    let is_running = match now.paused(process) {
        Some(caller) => {
            let write = now.calls[&caller].operation.named_write();
            caller.is_reader() || write.is_some_and(|(name, _)| setup.is_own_write(name))
        }
        None => process.is_reader() && now.reader(process.number()).open,
    };
    let is_disturbed = now.calls.len() > 1
        || now.calls.iter().any(|(caller, call)| caller.process != process || call.overtaken)
        || now.writers.values().any(|writer| writer.in_transaction || writer.exclusive)
        || (now.in_doubt && !now.has_crashed);
    if !setup.can_crash() {
        Some("it is no traced program that writes".into())
    } else if !is_running {
        Some(format!("the program is not running in {process}"))
    } else {
        is_disturbed.then(|| "a peer is at work too".into())
    }
}

fn of_reader(setup: &Setup, now: &CaseState, number: u8, request: &Request) -> Option<String> {
    let reader = now.reader(number);
    match request {
        Request::ForbiddenWrite if !setup.contract.refuses_writes => {
            Some("not in the contract".into())
        }
        Request::UseAfterClose if !setup.contract.close_is_final => {
            Some("not in the contract".into())
        }
        Request::UseAfterClose => {
            (!reader.was_closed).then(|| format!("r{number} was never closed"))
        }
        Request::NamedWrite { name, .. } if !matches!(setup.write(name), Some(How::Reader)) => {
            Some("not a write of the reader's".into())
        }
        Request::Open => reader.open.then(|| format!("r{number} is already open")),
        _ if now.is_closing(Caller::reader(number)) => Some(format!("r{number} is closing")),
        _ => (!reader.open).then(|| format!("r{number} is not open")),
    }
}

fn of_writer(
    now: &CaseState,
    number: u8,
    is_application: bool,
    step: &WriterStep,
) -> Option<String> {
    use WriterStep::*;
    if is_application
        && !matches!(step, Open { exclusive: false } | Commit { bare: false, .. } | Close)
    {
        return Some("the application's writer has no such step".into());
    }
    let Some(writer) = now.writers.get(&number) else {
        return (!matches!(step, Open { .. } | Lock)).then(|| format!("w{number} is not open"));
    };
    match step {
        Open { .. } => Some(format!("w{number} is already open")),
        Rollback if !writer.in_transaction => Some("no transaction is open".into()),
        Checkpoint(_) | Vacuum | Lock if writer.in_transaction => {
            Some("a transaction is open".into())
        }
        Checkpoint(_) if now.start.rollback_journal => Some("not in WAL mode".into()),
        Commit { .. } | Spill(_) => other_transaction(now, number, |_| true),
        _ => None,
    }
}

/// One transaction at a time keeps the order of commits the order of steps.
fn other_transaction(
    now: &CaseState,
    number: u8,
    matters: impl Fn(&OngoingCall) -> bool,
) -> Option<String> {
    let open =
        now.writers.iter().filter(|(_, writer)| writer.in_transaction).map(|(other, _)| *other);
    let committing = now
        .calls
        .iter()
        .filter(|(caller, call)| now.is_committing(**caller) && matters(call))
        .map(|(caller, _)| caller.number());
    open.chain(committing)
        .filter(|other| *other != number)
        .min()
        .map(|other| format!("w{other} is in a transaction"))
}

/// A named write needs no open writer, unless it is to be left uncommitted.
fn of_named(setup: &Setup, now: &CaseState, number: u8, step: &WriterStep) -> Option<String> {
    let (commits, writer) = (matches!(step, WriterStep::Commit { .. }), now.writers.get(&number));
    match step.named().and_then(|(name, _)| setup.write(name)) {
        None => Some("the backend has no such write".into()),
        Some(How::Sql(_)) if setup.is_application(number) => {
            Some("the application's writer has no such step".into())
        }
        Some(How::Sql(_)) if !commits && writer.is_none() => Some(format!("w{number} is not open")),
        Some(How::Run(_) | How::Reader) if !commits => {
            Some("only SQL can be left uncommitted".into())
        }
        Some(How::Run(_)) if writer.is_some_and(|it| it.in_transaction || it.exclusive) => {
            Some(format!("w{number} holds the write lock"))
        }
        // The program's own writes may overlap, since their order is learnt from the files.
        Some(How::Run(_)) => other_transaction(now, number, |call| {
            !call.operation.named_write().is_some_and(|(name, _)| setup.is_own_write(name))
        }),
        _ => other_transaction(now, number, |_| true),
    }
}
