//! How things stand after some observations: who is open, who is in a call, what the files are.

use super::{Observation, Observed};
use crate::catalogue::faults::sidecars;
use crate::files::Files;
use crate::schedule::{Caller, Operation, ProcessId, Slot, Start, Times, WriterStep};
use crate::workload::WriterOutcome;
use staleproof_intercept::{Effect, Op, Role};
use staleproof_model::{Outcome, Request, Tick};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A shorter idle time may be the runtime's, or an error of measurement.
const SLOW_WORK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct CaseState {
    pub start: Start,
    pub files: Files,
    pub times: Times,
    /// The index of the step that is being carried out.
    pub step: usize,
    pub calls: BTreeMap<Caller, OngoingCall>,
    /// All that a step has named.
    pub readers: BTreeMap<u8, ReaderState>,
    /// The open ones.
    pub writers: BTreeMap<u8, WriterState>,
    /// A commit that changes some row is in doubt.
    pub in_doubt: bool,
    /// A writer was killed, and none has taken the write lock since.
    unrecovered: bool,
    /// The harness created the `-wal`, and nobody has opened it.
    pub wal_is_untouched: bool,
    pub has_crashed: bool,
    /// A call hung or was stuck, or the files are damaged.
    pub is_over: bool,
}

/// A call that has begun and not returned.
pub struct OngoingCall {
    pub operation: Arc<Operation>,
    /// The index of the step that began it.
    pub step: usize,
    pub called: Tick,
    pub files_at_call: Files,
    /// A peer ran, or was killed, inside it.
    pub overtaken: bool,
    pub wrote_main_file: bool,
    /// How long it has been idle with the write lock, which it still holds.
    pub idle_with_lock: Duration,
    is_blocked: bool,
    saw_kill: bool,
}

#[derive(Clone, Copy, Default)]
pub struct ReaderState {
    pub open: bool,
    /// It has been closed, so that there is something to use after close.
    pub was_closed: bool,
    /// It has answered since it was opened.
    pub warm: bool,
    pub last_call_failed: bool,
    /// It has asked for file events.
    pub watches: bool,
    /// A background task has gone to sleep inside a transaction, so the reader is not idle.
    sleeps_on_lock: bool,
}

#[derive(Clone, Copy, Default)]
pub struct WriterState {
    pub exclusive: bool,
    pub in_transaction: bool,
}

/// Shows each observation together with how things stood just before it.
pub fn walk<'a>(
    observations: &'a [Observed],
    mut visit: impl FnMut(&CaseState, Tick, &'a Observation),
) {
    let mut state = CaseState::default();
    for observed in observations {
        visit(&state, observed.at, &observed.what);
        state.advance(observed);
    }
}

impl OngoingCall {
    pub fn request(&self) -> Option<&Request> {
        self.operation.request()
    }

    pub fn writer_step(&self) -> Option<&WriterStep> {
        self.operation.writer_step()
    }
}

impl CaseState {
    pub fn reader(&self, number: u8) -> ReaderState {
        self.readers.get(&number).copied().unwrap_or_default()
    }

    pub fn open_readers(&self) -> Vec<u8> {
        self.readers.iter().filter(|(_, reader)| reader.open).map(|(number, _)| *number).collect()
    }

    /// The process's first call that has not returned, or else its paused background.
    pub fn paused(&self, process: ProcessId) -> Option<Caller> {
        self.calls.keys().copied().find(|caller| caller.process == process)
    }

    /// The call that a step which resumes `caller` means.
    pub fn resumed(&self, caller: Caller) -> Option<Caller> {
        match caller.slot {
            Slot::First => self.paused(caller.process),
            _ => self.calls.contains_key(&caller).then_some(caller),
        }
    }

    /// Where the process would run a further call.
    pub fn free_slot(&self, process: ProcessId) -> Option<Caller> {
        let callers = [Slot::First, Slot::Second].map(|slot| process.slot(slot));
        callers.into_iter().find(|caller| !self.calls.contains_key(caller))
    }

    pub fn a_writer_is_in_a_call(&self) -> bool {
        self.calls.keys().any(|caller| !caller.is_reader())
    }

    pub fn is_closing(&self, reader: Caller) -> bool {
        self.calls.get(&reader).is_some_and(|call| call.request() == Some(&Request::Close))
    }

    pub fn is_committing(&self, caller: Caller) -> bool {
        matches!(
            self.calls.get(&caller).and_then(OngoingCall::writer_step),
            Some(WriterStep::Commit { .. })
        )
    }

    /// Whether someone other than `caller` and the idle readers may be holding a lock.
    pub fn is_contended(&self, caller: Caller) -> bool {
        self.calls.keys().any(|other| *other != caller) || self.keeps_lock_between_calls(caller)
    }

    /// Whether the harness keeps a peer of `caller` from going on. A blocked second call goes on
    /// whenever its process lets it.
    pub fn is_held_up(&self, caller: Caller) -> bool {
        let is_held = |(other, call): (&Caller, &OngoingCall)| {
            *other != caller && !(call.is_blocked && other.process == caller.process)
        };
        self.calls.iter().any(is_held) || self.keeps_lock_between_calls(caller)
    }

    /// The paused peer that has kept the write lock through slow work of its own, and for how long.
    pub fn slow_holder(&self, caller: Caller) -> Option<(Caller, Duration)> {
        let mut peers = self.calls.iter().filter(|(other, _)| **other != caller);
        let (holder, call) = peers.find(|(_, call)| call.idle_with_lock >= SLOW_WORK)?;
        Some((*holder, call.idle_with_lock))
    }

    /// Whether the harness's writer is paused with the write lock, for the sake of holding it.
    pub fn is_locked(&self) -> bool {
        self.calls.values().any(|call| call.writer_step() == Some(&WriterStep::Lock))
    }

    fn keeps_lock_between_calls(&self, caller: Caller) -> bool {
        let mut others =
            self.writers.iter().filter(|(number, _)| Caller::writer(**number) != caller);
        others.any(|(_, writer)| writer.exclusive || writer.in_transaction)
            || self.readers.iter().any(|(number, reader)| {
                reader.open && reader.sleeps_on_lock && caller.process != ProcessId::Reader(*number)
            })
    }

    /// Whether reading may take a repair that only a writer can make.
    pub fn needs_writer(&self, files: &Files) -> bool {
        if self.start.rollback_journal {
            return files.has(Role::Journal) && self.unrecovered;
        }
        // A paused writer may have half written the index, which older SQLite takes for damage.
        let tended = files.has(Role::Shm)
            && self.writers.values().any(|writer| !writer.exclusive)
            && !self.a_writer_is_in_a_call();
        self.start.read_only && (!tended || self.unrecovered)
    }

    pub fn advance(&mut self, Observed { at, what }: &Observed) {
        self.files = what.change().map_or(self.files, |change| change.after);
        match what {
            Observation::Began(start, files) => (self.start, self.files) = (*start, *files),
            Observation::Step { index, reader } => {
                self.step = *index;
                if let Some(number) = reader {
                    self.readers.entry(*number).or_default();
                }
            }
            Observation::Called(caller, operation) => self.called(*caller, operation, *at),
            Observation::Ran(caller, activity, change) => {
                if caller.is_reader()
                    && let Some(reader) = self.readers.get_mut(&caller.number())
                {
                    reader.watches = activity.watches;
                    if let Some((_, last)) = activity.guards.last() {
                        reader.sleeps_on_lock =
                            caller.is_background() && matches!(last, Effect::Guarded(_));
                    }
                }
                for (other, call) in &mut self.calls {
                    if other == caller {
                        (call.idle_with_lock, call.is_blocked) = (activity.idle_with_lock, false);
                    }
                    call.overtaken |= other != caller;
                    call.wrote_main_file |= other == caller && change.changed[Role::Db as usize];
                }
                let mut events = activity.points.iter().map(|point| point.event);
                self.wal_is_untouched = self.wal_is_untouched
                    && !events.any(|event| (event.op, event.role) == (Op::Open, Role::Wal));
            }
            Observation::Blocked(caller) => {
                if let Some(call) = self.calls.get_mut(caller) {
                    call.is_blocked = true;
                }
            }
            Observation::Stuck(_) | Observation::Corrupted(_) => self.is_over = true,
            Observation::Replied(caller, outcome) => self.replied(*caller, outcome),
            Observation::Inspected(caller, _) | Observation::Settled(caller) => {
                drop(self.calls.remove(caller))
            }
            Observation::Wrote(caller, outcome) => {
                self.wrote(*caller, *outcome == WriterOutcome::Done)
            }
            Observation::Committed { .. } => (self.in_doubt, self.unrecovered) = (false, false),
            Observation::LeftInDoubt { matters, .. } => self.in_doubt = *matters,
            Observation::Crashed(_) => self.has_crashed = true,
            Observation::Killed(process, _) => self.killed(*process),
            Observation::Edited(step, change) if change.changed[Role::Wal as usize] => {
                self.wal_is_untouched = *step == sidecars::CREATE_WAL;
            }
            Observation::Times(times) => self.times = *times,
            _ => {}
        }
    }

    fn called(&mut self, caller: Caller, operation: &Arc<Operation>, at: Tick) {
        match &**operation {
            Operation::Request(Request::Open) => {
                self.readers.entry(caller.number()).or_default().warm = false
            }
            Operation::Write(WriterStep::Spill(_)) => {
                self.writers.entry(caller.number()).or_default().in_transaction = true
            }
            _ => {}
        }
        let (overtaken, wrote_main_file, idle_with_lock, is_blocked, saw_kill) = Default::default();
        let call = OngoingCall {
            operation: operation.clone(),
            step: self.step,
            called: at,
            files_at_call: self.files,
            overtaken,
            wrote_main_file,
            idle_with_lock,
            is_blocked,
            saw_kill,
        };
        self.calls.insert(caller, call);
    }

    fn killed(&mut self, process: ProcessId) {
        self.calls.retain(|caller, _| caller.process != process);
        match process {
            ProcessId::Reader(number) => drop(self.readers.insert(number, ReaderState::default())),
            ProcessId::Writer(number) => drop(self.writers.remove(&number)),
        }
        for call in self.calls.values_mut() {
            call.overtaken = true;
            call.saw_kill = true;
        }
        self.unrecovered = true;
    }

    fn replied(&mut self, caller: Caller, outcome: &Outcome) {
        let Some(call) = self.calls.remove(&caller) else { return };
        let reader = self.readers.entry(caller.number()).or_default();
        reader.last_call_failed = matches!(outcome, Outcome::Failed(_) | Outcome::Crashed(_));
        self.is_over |= *outcome == Outcome::Hung;
        match (call.request(), outcome) {
            (_, Outcome::Crashed(_) | Outcome::Hung) => {
                (reader.open, reader.was_closed) = (false, false)
            }
            (Some(Request::Open), Outcome::Done) => reader.open = true,
            (Some(Request::Close), _) => {
                (reader.open, reader.was_closed) = (false, *outcome == Outcome::Done)
            }
            (Some(Request::Read(_)), Outcome::Answered(_)) => reader.warm = true,
            _ => {}
        }
    }

    fn wrote(&mut self, caller: Caller, succeeded: bool) {
        let Some(call) = self.calls.remove(&caller) else { return };
        let number = caller.number();
        match (call.writer_step(), succeeded) {
            (Some(WriterStep::Close), _) => {
                self.writers.remove(&number);
            }
            (Some(WriterStep::Spill(_)), true) => {}
            (Some(WriterStep::Open { exclusive }), true) => {
                self.writers
                    .insert(number, WriterState { exclusive: *exclusive, in_transaction: false });
                self.unrecovered &= self.start.rollback_journal && self.files.has(Role::Journal);
            }
            _ => {
                if let Some(writer) = self.writers.get_mut(&number) {
                    writer.in_transaction = false;
                }
            }
        }
        // It may have been past its own recovery when a peer was killed.
        self.unrecovered |= succeeded && call.saw_kill;
    }
}
