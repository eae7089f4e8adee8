//! Takes calls from their start to their end: through pauses, waits for locks and kills.
//!
//! A reader that works with no call is kept from the files between its turns. Before each step it
//! gets a turn of its own, which lasts until it is quiet, and which shows in the trace if it touched
//! the database.

use super::commits::is_users_code;
use super::ledger::CallEnd;
use super::scheduler::{Pause, Turn};
use super::turns::TurnRunner;
use super::{file_steps, jobs};
use crate::error::{Error, Result};
use crate::evidence::{self, CaseState, Observation};
use crate::process::{Job, Reply, Segment, Stop, TurnOptions, WriterJob};
use crate::schedule::{Caller, Operation, Point, ProcessId, Slot, Until, WriterStep};
use crate::text::shortened;
use crate::workload::WriterOutcome;
use staleproof_model::{ErrorKind, Outcome, ReadError};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Executor<'c, 'a> {
    pub turns: TurnRunner<'c, 'a>,
    /// The readers that may have something to do in the background.
    woken: BTreeSet<u8>,
    /// The point that each step's pause has reached, by the step's index.
    pub pauses: Vec<(usize, Point)>,
    /// No file event follows the instant at which a paused commit becomes visible.
    silent_commits: bool,
}

impl<'c, 'a> Executor<'c, 'a> {
    pub fn new(turns: TurnRunner<'c, 'a>) -> Self {
        let silent_commits = turns.state().start.silent_commits;
        Executor { turns, woken: BTreeSet::new(), pauses: Vec::new(), silent_commits }
    }

    pub fn state(&self) -> &CaseState {
        self.turns.state()
    }

    /// After a hang a reader may still hold locks, so nothing that follows could be judged.
    pub fn is_over(&self) -> bool {
        self.state().is_over || self.turns.setup.halt.is_set()
    }

    pub fn call(
        &mut self,
        process: ProcessId,
        mut operation: Operation,
        pause: Option<Pause>,
    ) -> Result<()> {
        let TurnRunner { setup, ledger, recorder, .. } = &mut self.turns;
        let caller = recorder.state().free_slot(process).expect("the step was permitted");
        jobs::complete(&mut operation, setup.backend.database.dimension, ledger);
        let job = jobs::job(setup, caller, &operation, recorder.state(), ledger, recorder.now());
        let (operation, started) = (Arc::new(operation), Instant::now());
        recorder.record(Observation::Called(caller, operation.clone()));
        self.drive(caller, Turn::Start(job), pause)?;
        if pause.is_none() && !self.is_over() {
            self.turns.setup.pace.record(&operation, started.elapsed());
        }
        Ok(())
    }

    /// Runs the call until it returns or pauses.
    pub fn drive(&mut self, caller: Caller, turn: Turn, pause: Option<Pause>) -> Result<()> {
        let segment =
            self.turns.run(caller, turn, pause.map(|it| it.until), self.turns.disk.now())?;
        let stop = self.record_turn(caller, segment)?;
        self.follow(caller, stop, pause, self.turns.disk.now())
    }

    fn record_turn(&mut self, caller: Caller, segment: Segment) -> Result<Stop> {
        self.wake_readers(Some(caller.process));
        // A commit becomes visible through mapped memory, with no event. A watcher that has run
        // since the last one would never hear of it.
        let state = self.state();
        let is_watched = state.readers.values().any(|reader| reader.open && reader.watches);
        if is_watched
            && !caller.is_reader()
            && state.calls[&caller].overtaken
            && !self.silent_commits
        {
            self.turns.disk.repeat_event();
        }
        self.turns.record(caller, segment)
    }

    /// Whenever the call waits for a lock, a paused peer finishes. If that peer must wait in its
    /// turn, it counts as paused again.
    fn follow(
        &mut self,
        caller: Caller,
        mut stop: Stop,
        pause: Option<Pause>,
        now: Option<Duration>,
    ) -> Result<()> {
        let until = pause.map(|it| it.until);
        while let Stop::Yielded = stop {
            self.turns.recorder.record_line(Observation::Yielded);
            if let Some(holder) = self.turns.scheduler.next_paused() {
                self.turns.scheduler.waiting.push(caller);
                let driven = self.drive(holder, Turn::Resume, None);
                self.turns.scheduler.waiting.pop();
                driven?;
            } else if !self.turns.scheduler.waiting.is_empty() {
                self.turns.scheduler.pause(caller);
                return Ok(());
            }
            if self.is_over() {
                return Ok(());
            }
            let segment =
                self.turns.run(caller, Turn::Resume, until, now.max(self.turns.disk.now()))?;
            stop = self.record_turn(caller, segment)?;
        }
        match stop {
            Stop::Paused(point) => {
                self.pauses.extend(pause.map(|it| (it.step, point)));
                self.turns.recorder.record_line(Observation::Paused(caller, point));
                return self.retry_second_call(caller);
            }
            Stop::Blocked => {
                self.turns.scheduler.block(caller, pause);
                self.turns.recorder.record_line(Observation::Blocked(caller));
                return Ok(());
            }
            Stop::Quiet => self.turns.recorder.record(Observation::Settled(caller)),
            Stop::Done(Reply::Outcome(outcome)) if caller.is_reader() => {
                self.reader_returned(caller, outcome)
            }
            Stop::Done(Reply::Outcome(outcome)) => self.command_returned(caller, outcome)?,
            Stop::Done(Reply::Writer(outcome)) => self.writer_returned(caller, outcome)?,
            Stop::Done(Reply::Facts(facts)) => {
                self.turns.recorder.record(Observation::Inspected(caller, facts))
            }
            _ if caller.is_reader() && !self.state().is_contended(caller) && !self.is_over() => {
                self.reader_returned(caller, Outcome::Hung)
            }
            _ => {
                self.turns.recorder.record_line(Observation::Stuck(caller));
                return Ok(());
            }
        }
        if let Some(Until::Point(point)) = until {
            self.turns.recorder.record(Observation::NeverReached(point));
        }
        self.turns.recorder.end_line();
        self.retry_second_call(caller)
    }

    fn retry_second_call(&mut self, first: Caller) -> Result<()> {
        let second = first.process.slot(Slot::Second);
        if first.slot == Slot::First
            && !self.is_over()
            && let Some(pause) = self.turns.scheduler.unblock(second)
        {
            self.drive(second, Turn::Resume, pause)?;
        }
        Ok(())
    }

    fn without_scratch_paths(&self, mut outcome: Outcome) -> Outcome {
        if let Outcome::Failed(ReadError { message, .. }) | Outcome::Crashed(message) = &mut outcome
        {
            let scratch = self.turns.disk.root().to_string_lossy();
            *message = shortened(&message.replace(&*scratch, "{scratch}"));
        }
        outcome
    }

    fn reader_returned(&mut self, caller: Caller, outcome: Outcome) {
        let outcome = self.without_scratch_paths(outcome);
        let failed_to_close = self.state().is_closing(caller) && outcome != Outcome::Done;
        if outcome == Outcome::Hung || failed_to_close {
            self.turns.scheduler.kill(caller.process);
        }
        self.turns.recorder.record(Observation::Replied(caller, outcome));
    }

    fn command_returned(&mut self, caller: Caller, outcome: Outcome) -> Result<()> {
        let outcome = match self.without_scratch_paths(outcome) {
            // The process was for this call alone.
            Outcome::Crashed(message) => Outcome::Failed(ReadError::new(ErrorKind::Other, message)),
            outcome => outcome,
        };
        let ending = match &outcome {
            Outcome::Failed(error) => {
                WriterOutcome::Failed(error.message.lines().take(1).collect())
            }
            _ => WriterOutcome::Done,
        };
        self.turns.recorder.record(Observation::Printed(caller, outcome));
        self.writer_returned(caller, ending)
    }

    fn writer_returned(&mut self, caller: Caller, outcome: WriterOutcome) -> Result<()> {
        let operation = self.state().calls[&caller].operation.clone();
        let is_users_code = is_users_code(self.turns.setup, caller, &operation);
        if let WriterOutcome::Rejected(reason) = &outcome {
            self.refuse_broken_writer(&operation, is_users_code, reason)?;
        }
        let succeeded = outcome == WriterOutcome::Done;
        let end = match (succeeded, is_users_code) {
            (true, _) => CallEnd::Succeeded,
            (false, true) => CallEnd::Unknown,
            (false, false) => CallEnd::RolledBack,
        };
        let TurnRunner { setup, scheduler, disk, ledger, recorder, .. } = &mut self.turns;
        recorder.record_all(ledger.end_call(caller, end, recorder.now()));
        recorder.record(Observation::Wrote(caller, outcome));
        let closes = operation.writer_step() == Some(&WriterStep::Close);
        if closes && !succeeded {
            scheduler.kill(caller.process);
        } else if closes && !is_users_code {
            let cleaned = file_steps::clean_up_as_older_sqlite(
                setup,
                recorder.state(),
                disk,
                scheduler.pool,
            )?;
            recorder.record_all(cleaned);
        }
        Ok(())
    }

    /// A rejected write ends the run, unless the database or the reader may be the reason.
    fn refuse_broken_writer(
        &self,
        operation: &Operation,
        is_users_code: bool,
        reason: &str,
    ) -> Result<()> {
        let setup = self.turns.setup;
        if setup.halt.is_set() {
            return Ok(());
        }
        if is_users_code {
            return Err(Error::Inconclusive(setup.backend.redactor.message(reason)));
        }
        // The database may reject a named write, or a `put` after one has changed the schema.
        // VACUUM needs every collation and function that the schema names.
        if !setup.backend.writes.is_empty() || operation.writer_step() == Some(&WriterStep::Vacuum)
        {
            return Ok(());
        }
        let observations = self.turns.recorder.observations();
        let effects = evidence::side_effects(observations, setup.file(), &setup.contract);
        if effects.iter().all(|effect| effect.is_sidecar) {
            return Err(Error::Usage(reason.into()));
        }
        Ok(())
    }

    pub fn kill(&mut self, process: ProcessId) {
        let TurnRunner { scheduler, disk, ledger, recorder, .. } = &mut self.turns;
        scheduler.kill(process);
        for slot in Slot::ALL {
            recorder.record_all(ledger.end_call(
                process.slot(slot),
                CallEnd::Unknown,
                recorder.now(),
            ));
        }
        recorder.record_line(Observation::Killed(process, Box::new(disk.observe(|_| false))));
        self.wake_readers(None);
    }

    pub fn crash(&mut self, process: ProcessId) -> Result<()> {
        let TurnRunner { disk, ledger, recorder, crashed_files, .. } = &mut self.turns;
        // It stands still, and nothing of it may run on while it is being killed.
        crashed_files.insert(recorder.now(), disk.as_left(ledger.latest_image())?);
        recorder.record(Observation::Crashed(process));
        self.kill(process);
        Ok(())
    }

    /// After `mover` or the harness has touched the files or moved the time.
    pub fn wake_readers(&mut self, mover: Option<ProcessId>) {
        let is_timed =
            self.turns.disk.now().is_some() && self.turns.setup.capabilities.is_persistent;
        for (number, reader) in &self.turns.state().readers {
            if Some(ProcessId::Reader(*number)) != mover
                && reader.open
                && (is_timed || reader.watches)
            {
                self.woken.insert(*number);
            }
        }
    }

    /// Gives a turn to each reader that something may have woken, but for `except`.
    pub fn catch_up(&mut self, except: Option<u8>) -> Result<()> {
        for number in std::mem::take(&mut self.woken) {
            if Some(number) != except {
                self.settle(number, None, self.turns.disk.now())?;
            }
        }
        Ok(())
    }

    pub fn pass_time(&mut self, span: Duration, pause: Option<Pause>) -> Result<()> {
        self.turns.recorder.record_line(Observation::Passed);
        let Some(target) = self.turns.disk.now().map(|now| now + span) else { return Ok(()) };
        self.settle(1, pause, Some(target))?;
        if self.state().paused(ProcessId::Reader(1)).is_none() {
            self.turns.disk.advance_to(target);
        }
        self.wake_readers(Some(ProcessId::Reader(1)));
        Ok(())
    }

    /// Lets the reader work in the background, up to the time `now`. Returns whether that has left a
    /// line in the trace.
    pub fn settle(
        &mut self,
        number: u8,
        pause: Option<Pause>,
        now: Option<Duration>,
    ) -> Result<bool> {
        let (caller, state) = (Caller::background(number), self.state());
        if !state.reader(number).open || state.calls.contains_key(&caller) || self.is_over() {
            return Ok(false);
        }
        let (stop, activity) =
            self.turns.run(caller, Turn::Start(Job::Settle), pause.map(|it| it.until), now)?;
        if activity.points.is_empty() && matches!(stop, Stop::Quiet | Stop::Done(_)) {
            return Ok(false);
        }
        self.turns.recorder.record(Observation::Called(caller, Arc::new(Operation::Settle)));
        let stop = self.record_turn(caller, (stop, activity))?;
        self.follow(caller, stop, pause, now)?;
        Ok(true)
    }

    /// Makes every process drop what the case left open, so that the next case can use it.
    pub fn reset_processes(&mut self) -> Result<()> {
        let TurnRunner { setup, scheduler, disk, recorder, .. } = &mut self.turns;
        let mut jobs = Vec::new();
        if setup.contract.close_is_final {
            jobs.extend(
                recorder.state().readers.keys().map(|it| (Caller::reader(*it), Job::Reset)),
            );
        }
        let writers = recorder.state().writers.keys();
        jobs.extend(writers.map(|it| (Caller::writer(*it), Job::Writer(WriterJob::Close))));
        let options = TurnOptions {
            times: disk.times(),
            timeout: scheduler.pool.timeout,
            ..TurnOptions::default()
        };
        for (caller, job) in jobs {
            let (stop, _) = scheduler.give_turn(caller, Turn::Start(job), disk.paths(), options)?;
            if matches!(stop, Stop::Stuck | Stop::Done(Reply::Outcome(Outcome::Crashed(_)))) {
                scheduler.kill(caller.process);
            }
        }
        scheduler.keep_processes();
        Ok(())
    }
}
