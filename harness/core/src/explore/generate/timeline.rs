//! The steps of a generated case so far. It guesses who is open, so that few steps are skipped.
//!
//! Preemptions follow PCT: a case has a small number of change points. At each, the running call
//! is paused and drops to the lowest priority until its peers have made a few moves.

use super::dice::Dice;
use super::moves;
use crate::catalogue::steps::open_reader;
use crate::catalogue::{Entry, PausedCall, Profile};
use crate::evidence::beyond;
use crate::schedule::{Action, ProcessId, Schedule, Slot, Start, Step, Until, WriterStep};
use staleproof_model::Request;
use std::collections::BTreeSet;

pub struct Timeline<'a> {
    profile: &'a Profile,
    /// Those of the catalogue that this case draws from.
    entries: Vec<&'static dyn Entry>,
    pub schedule: Schedule,
    open: BTreeSet<ProcessId>,
    paused: Vec<Paused>,
    pub change_points: usize,
    /// Decides on pauses during the present move.
    pub timing: Dice,
}

struct Paused {
    process: ProcessId,
    slot: Slot,
    action: Action,
    /// How many moves it still has to wait.
    wait: usize,
}

impl<'a> Timeline<'a> {
    pub fn new(profile: &'a Profile, entries: Vec<&'static dyn Entry>, start: Start) -> Self {
        Timeline {
            profile,
            entries,
            schedule: Schedule::new(start, []),
            open: BTreeSet::new(),
            paused: Vec::new(),
            change_points: 0,
            timing: Dice(0),
        }
    }

    pub fn last_paused(&self) -> Option<ProcessId> {
        self.paused.last().map(|paused| paused.process)
    }

    pub fn is_anyone_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Brings each pause one move nearer to its end.
    pub fn begin_move(&mut self, timing: Dice) {
        self.timing = timing;
        for paused in &mut self.paused {
            paused.wait = paused.wait.saturating_sub(1);
        }
    }

    pub fn end_move(&mut self) {
        while let Some(process) = self.paused.iter().find(|it| it.wait == 0).map(|it| it.process) {
            // A call may be paused a second time.
            if self.take_change_point(7) {
                let until =
                    moves::pause(process.is_reader(), &self.schedule.start, &mut self.timing);
                self.schedule
                    .steps
                    .push(Step { until: Some(until), ..Action::resume(process).into() });
                self.paused
                    .iter_mut()
                    .filter(|it| it.process == process)
                    .for_each(|it| it.wait = 1);
            } else {
                self.end_pause(process);
            }
        }
        self.let_reader_work();
    }

    fn take_change_point(&mut self, odds: usize) -> bool {
        let takes = self.timing.one_in(odds) && self.change_points > 0;
        if takes {
            self.change_points -= 1;
        }
        takes
    }

    /// Time passes, or a watcher gets its turn. Either may be paused in the background.
    fn let_reader_work(&mut self) {
        if !self.profile.works_in_background || !self.paused.is_empty() || !self.timing.one_in(2) {
            return;
        }
        let action = match self.profile.stale_for {
            Some(lag) => Action::Clock(beyond(lag) / self.timing.pick(&[1, 1, 2, 10])),
            None => Action::Settle(1),
        };
        if self.timing.one_in(3) {
            let until = moves::pause(true, &self.schedule.start, &mut self.timing);
            self.push_paused(action, until, 1);
        } else {
            self.push(action);
        }
    }

    /// Adds the step as it is.
    pub fn push(&mut self, action: Action) {
        match action {
            Action::Reader(number, Request::Close) => {
                self.open.remove(&ProcessId::Reader(number));
            }
            Action::Writer(number, WriterStep::Close) => {
                self.open.remove(&ProcessId::Writer(number));
            }
            Action::Kill(process) | Action::Crash(process) => {
                self.open.remove(&process);
                self.paused.retain(|paused| paused.process != process);
            }
            _ if action.opens() => self.open.extend(action.process()),
            _ => {}
        }
        self.schedule.steps.push(action.into());
    }

    /// The call stays paused for `wait` moves.
    pub fn push_paused(&mut self, action: Action, until: Until, wait: usize) {
        let process = action.pauses().expect("only a call is paused");
        let slot = if matches!(action, Action::Clock(_) | Action::Settle(_)) {
            Slot::Background
        } else {
            Slot::First
        };
        self.push(action.clone());
        self.schedule.steps.last_mut().expect("it was just added").until = Some(until);
        self.paused.push(Paused { process, slot, action, wait });
    }

    /// Adds a step of an idle process, which may be paused at a change point.
    pub fn step(&mut self, action: Action) {
        if let Action::Kill(_) = action {
            return self.push(action);
        }
        let Some(process) = action.process() else { return self.push(action) };
        self.resume(process);
        let odds = match &action {
            Action::Reader(_, Request::Read(_)) => 2,
            Action::Reader(
                _,
                Request::Close | Request::ForbiddenWrite | Request::UseAfterClose,
            ) => 30,
            _ if self.paused.is_empty() => 7,
            _ => 10,
        };
        if self.take_change_point(odds) {
            let until = moves::pause(process.is_reader(), &self.schedule.start, &mut self.timing);
            let wait = self.timing.pick(&[1, 1, 2, 3]);
            self.push_paused(action, until, wait);
        } else {
            self.push(action);
        }
    }

    pub fn resume(&mut self, process: ProcessId) {
        if self.take_paused(process).is_some() {
            self.push(Action::resume(process));
        }
    }

    fn take_paused(&mut self, process: ProcessId) -> Option<Paused> {
        let index = self.paused.iter().position(|paused| paused.process == process)?;
        Some(self.paused.remove(index))
    }

    /// Half of the time, with one of the catalogue's interruptions.
    pub fn end_pause(&mut self, process: ProcessId) {
        let Some(paused) = self.take_paused(process) else { return };
        let actions = self.schedule.steps.iter().map(|step| &step.action);
        let call = PausedCall {
            caller: process.slot(paused.slot),
            action: &paused.action,
            writer_open: self.open.contains(&ProcessId::Writer(1)),
            last_read: actions.rev().find(|action| action.is_read()),
        };
        let mut choices: Vec<_> =
            self.entries.iter().map(|entry| entry.interruptions(self.profile, &call)).collect();
        choices.retain(|interruptions| !interruptions.is_empty());
        if choices.is_empty() || !self.timing.one_in(2) {
            return self.push(Action::resume(process));
        }
        let of_one_entry = self.timing.pick(&choices);
        for action in self.timing.pick(&of_one_entry).steps {
            if let Some(peer) = action.process().filter(|peer| *peer != process) {
                self.resume(peer);
            }
            if !self.is_redundant(&action) {
                self.push(action);
            }
        }
    }

    /// Whether it opens a process that is open.
    pub fn is_redundant(&self, action: &Action) -> bool {
        action.opens() && action.process().is_some_and(|process| self.open.contains(&process))
    }

    pub fn ensure_open(&mut self, process: ProcessId) {
        if !self.open.contains(&process) {
            self.step(match process {
                ProcessId::Reader(number) => open_reader(number),
                ProcessId::Writer(number) => Action::open_writer(number),
            });
        }
    }

    pub fn ensure_idle(&mut self, process: ProcessId) {
        self.ensure_open(process);
        self.resume(process);
    }

    /// Opens the step's process first, if need be.
    pub fn call(&mut self, action: Action) {
        if let Some(process) = action.process() {
            self.ensure_open(process);
        }
        self.step(action);
    }

    pub fn close(&mut self, process: ProcessId) {
        if self.open.contains(&process) {
            self.step(match process {
                ProcessId::Reader(number) => Action::Reader(number, Request::Close),
                ProcessId::Writer(number) => Action::Writer(number, WriterStep::Close),
            });
        }
    }

    pub fn close_all(&mut self, is_chosen: fn(ProcessId) -> bool) {
        for process in self.open.clone() {
            if is_chosen(process) {
                self.close(process);
            }
        }
    }
}
