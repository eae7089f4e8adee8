//! One running case. It hands each step to the part that owns it, and records what comes back.

use super::disk::Disk;
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::scheduler::{Scheduler, Turn};
use super::{Cast, Ending, Run, Scratch, ending, permits, verdict};
use crate::actor::{Job, Reply, Stop, WriterJob, WriterOutcome};
use crate::contract::Fault;
use crate::error::{Doing, Error, Result};
use crate::evidence::{self, Observation, Observed, Standing, Work};
use crate::schedule::values::resized;
use crate::schedule::{Action, FileStep, Schedule, Step, Until, Who, WriterStep};
use crate::setup::Setup;
use staleproof_intercept::{Effect, Lock, Role};
use staleproof_model::{Argument, Outcome, Read, ReadError, Request, RowModel, StateId};
use std::sync::Arc;

pub struct Case<'c, 'a> {
    pub(super) setup: &'a Setup,
    /// Before the disk, so that actors are gone when their folder is removed.
    pub(super) scheduler: Scheduler<'c, 'a>,
    pub(super) disk: Disk,
    pub(super) ledger: Ledger,
    pub(super) recorder: Recorder,
    /// With every pause at the point that it really reached.
    pub(super) steps: Vec<Step>,
    backup: Option<(Vec<u8>, StateId)>,
}

impl<'c, 'a> Case<'c, 'a> {
    pub(super) fn new(
        setup: &'a Setup,
        cast: &'c mut Cast<'a>,
        schedule: &Schedule,
    ) -> Result<Self> {
        let start = schedule.start;
        let template = setup.template(&start)?;
        let scratch =
            Scratch::create(cast.root.new_path(), setup.file(), start.path, &template.bytes)?;
        let disk = Disk::new(scratch, start.aged);
        // Connections in one process share their index, and would share its being read-only.
        let shares_read_only = start.read_only && setup.capabilities.shares_process;
        let apart = start.apart || shares_read_only || schedule.faults().contains(&Fault::Kill);
        let own = setup.subject.own_reads.map(|own| own as _);
        let rows = RowModel {
            states: vec![match setup.background.count() {
                0 => template.table.clone(),
                _ => setup.background.with(&template.rows),
            }],
            drafts: Vec::new(),
            own,
        };
        let image_folder = setup.capabilities.judged_by_copies.then(|| disk.root().into());
        let mut recorder = Recorder::default();
        recorder.record(Observation::Began(start, disk.files()));
        Ok(Case {
            setup,
            scheduler: Scheduler::new(cast, apart && setup.has_helper),
            ledger: Ledger::new(rows, template.values.clone(), image_folder),
            disk,
            recorder,
            steps: Vec::new(),
            backup: None,
        })
    }

    pub fn standing(&self) -> &Standing {
        self.recorder.standing()
    }

    pub fn observations(&self) -> &[Observed] {
        self.recorder.observations()
    }

    /// After a hang a reader may still hold locks, so nothing that follows could be judged.
    pub fn is_over(&self) -> bool {
        self.standing().is_over || self.setup.halt.is_set()
    }

    pub fn finish(mut self, ending: Ending) -> Result<Run> {
        let own_steps = self.steps.len();
        ending::end(&mut self, ending)?;
        verdict::judge(self, own_steps)
    }

    /// Ends the case with no verdict, for the sake of its traces alone.
    pub fn into_observations(mut self) -> Result<Vec<Observed>> {
        ending::end(&mut self, Ending::Abrupt)?;
        Ok(self.recorder.into_observations())
    }

    pub fn perform(&mut self, step: Step) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        let (action, until) = (step.action.clone(), step.until);
        let reader = if let Action::Reader(number, _) = action { Some(number) } else { None };
        self.recorder.record(Observation::Step { index: self.steps.len(), reader });
        self.steps.push(Step { until: None, ..step });
        if let Some(reason) =
            permits::refusal(self.setup, self.standing(), self.scheduler.apart, &action)
        {
            self.record_line(Observation::Skipped(reason));
            return Ok(());
        }
        let (who, work, job) = match action {
            Action::Reader(number, request) => {
                let request = self.spell_out(request);
                (Who::Reader(number), Work::Request(request.clone()), Job::Reader(request))
            }
            Action::Inspect(number) => (Who::Reader(number), Work::Inspect, Job::Inspect),
            Action::Writer(number, step) => {
                let job = self.writer_job(number, &step);
                (Who::Writer(number), Work::Write(step), Job::Writer(job))
            }
            Action::Resume(who) => return self.drive(who, Turn::Resume, until),
            Action::Files(step) => return self.edit_files(step),
            Action::Kill(number) => {
                self.kill(Who::Writer(number));
                return Ok(());
            }
            Action::Stat(times) => {
                self.disk.set_times(times);
                self.record_line(Observation::Times(times));
                return Ok(());
            }
        };
        let (work, started) = (Arc::new(work), std::time::Instant::now());
        self.recorder.record(Observation::Called(who, work.clone()));
        self.drive(who, Turn::Start(job), until)?;
        if let (Work::Request(request), None, false) = (&*work, until, self.is_over()) {
            self.setup.pace.record(request, started.elapsed());
        }
        Ok(())
    }

    pub(super) fn record_line(&mut self, last: Observation) {
        self.recorder.record(last);
        self.recorder.end_line();
    }

    fn spell_out(&self, mut request: Request) -> Request {
        let fit = |vector: &mut Vec<f32>| {
            *vector = resized(vector, self.setup.subject.database.dimension)
        };
        match &mut request {
            Request::Read(Read::Get(ids)) if ids.is_empty() => *ids = self.ledger.ids(),
            Request::Read(Read::Nearest { vector, .. }) => fit(vector),
            Request::Read(Read::Own(_, arguments)) => {
                for argument in arguments {
                    if let Argument::Vector(vector) = argument {
                        fit(vector);
                    }
                }
            }
            _ => {}
        }
        request
    }

    fn writer_job(&mut self, number: u8, step: &WriterStep) -> WriterJob {
        let continues = self.standing().writers.get(&number).is_some_and(|it| it.in_transaction);
        let now = self.recorder.now();
        match step {
            WriterStep::Open { exclusive } => WriterJob::Open { exclusive: *exclusive },
            WriterStep::Commit { edits, bare } => {
                let (changes, image) = self.ledger.begin_commit(edits, continues, now);
                WriterJob::Commit { changes, bare: *bare, image }
            }
            WriterStep::Spill(edits) => {
                WriterJob::Spill(self.ledger.begin_draft(edits, continues, now))
            }
            WriterStep::Rollback => WriterJob::Rollback,
            WriterStep::Checkpoint(mode) => WriterJob::Checkpoint(*mode),
            WriterStep::Vacuum => WriterJob::Vacuum,
            WriterStep::Close => WriterJob::Close,
        }
    }

    /// Runs `who` until it returns or pauses. Whenever it waits for a lock, a paused peer finishes.
    fn drive(&mut self, who: Who, turn: Turn, until: Option<Until>) -> Result<()> {
        let mut stop = self.give_turn(who, turn, until)?;
        while let Stop::Yielded = stop {
            self.record_line(Observation::Yielded);
            if let Some(holder) = self.scheduler.next_paused() {
                self.drive(holder, Turn::Resume, None)?;
            }
            if self.is_over() {
                return Ok(());
            }
            stop = self.give_turn(who, Turn::Resume, until)?;
        }
        match stop {
            Stop::Paused(point) => {
                self.steps.last_mut().expect("a step is running").until = Some(Until::Point(point));
                self.record_line(Observation::Paused(who, point));
                return Ok(());
            }
            Stop::Done(Reply::Reader(outcome)) => self.reader_returned(who, outcome),
            Stop::Done(Reply::Writer(outcome)) => self.writer_returned(who, outcome)?,
            Stop::Done(Reply::Facts(facts)) => {
                self.recorder.record(Observation::Inspected(who, facts))
            }
            _ if who.is_reader() && !self.standing().is_contended(who) && !self.is_over() => {
                self.reader_returned(who, Outcome::Hung)
            }
            _ => {
                self.record_line(Observation::Stuck(who));
                return Ok(());
            }
        }
        if let Some(Until::Point(point)) = until {
            self.recorder.record(Observation::NeverReached(point));
        }
        self.recorder.end_line();
        Ok(())
    }

    fn is_foreign(&self, who: Who) -> bool {
        matches!(who, Who::Writer(number) if self.setup.writer(number, self.scheduler.apart).is_foreign)
    }

    fn give_turn(&mut self, who: Who, turn: Turn, until: Option<Until>) -> Result<Stop> {
        let shares_process = self.setup.capabilities.shares_process;
        if who.is_reader() && !shares_process {
            self.disk.remember_contents();
        }
        let confined = who.is_reader() && self.standing().start.read_only;
        if confined {
            self.disk.set_writable(false);
        }
        let segment =
            self.scheduler.give_turn(who, turn, until, self.disk.site(), self.disk.times());
        if confined {
            self.disk.set_writable(true);
        }
        let (stop, activity) = segment?;
        let mut look = self.disk.look(|role| activity.effects.contains(&Effect::Wrote(role)));
        if who.is_reader() || self.is_foreign(who) {
            self.disk.look_closer(&mut look);
        } else if self.scheduler.apart && shares_process {
            self.disk.keep_index_mapped(&mut look);
        }
        self.recorder.record(Observation::Ran(who, activity, Box::new(look)));
        Ok(stop)
    }

    fn reader_returned(&mut self, who: Who, mut outcome: Outcome) {
        if let Outcome::Failed(ReadError { message, .. }) | Outcome::Crashed(message) = &mut outcome
        {
            *message = message.replace(&*self.disk.root().to_string_lossy(), "{scratch}");
        }
        let closes = self.standing().calls[&who].request() == Some(&Request::Close);
        if outcome == Outcome::Hung || (closes && outcome != Outcome::Done) {
            self.scheduler.kill(who);
        }
        self.recorder.record(Observation::Replied(who, outcome));
    }

    fn writer_returned(&mut self, who: Who, outcome: WriterOutcome) -> Result<()> {
        let (is_foreign, succeeded) = (self.is_foreign(who), outcome == WriterOutcome::Done);
        if let (WriterOutcome::Rejected(reason), false) = (&outcome, self.setup.halt.is_set()) {
            let effects = evidence::side_effects(
                self.observations(),
                self.setup.file(),
                &self.setup.contract.own_files,
            );
            if is_foreign {
                return Err(Error::Inconclusive(reason.clone()));
            } else if effects.iter().all(|effect| effect.is_sidecar) {
                return Err(Error::Usage(reason.clone()));
            }
        }
        let closes = self.standing().calls[&who].step() == Some(&WriterStep::Close);
        match (self.standing().is_committing(who), succeeded) {
            (true, true) => self.recorder.record(self.ledger.acknowledge(self.recorder.now())),
            // We cannot know how far the application got.
            (true, false) if is_foreign => self.recorder.record(self.ledger.leave_in_doubt()),
            (true, false) => self.ledger.withdraw(),
            (false, false) if closes => self.scheduler.kill(who),
            (false, _) => {}
        }
        self.recorder.record(Observation::Wrote(who, outcome));
        if closes && succeeded && !is_foreign {
            self.clean_up_as_older_sqlite()?;
        }
        Ok(())
    }

    fn kill(&mut self, who: Who) {
        self.scheduler.kill(who);
        if self.standing().is_committing(who) {
            self.recorder.record(self.ledger.leave_in_doubt());
        }
        let look = self.disk.look(|_| false);
        self.record_line(Observation::Killed(who, Box::new(look)));
    }

    /// On the main file and on the index.
    fn locks(&mut self) -> Result<[Lock; 2]> {
        let mut lock = |role| self.scheduler.cast.strongest_lock(self.disk.path(role));
        Ok([lock(Role::Db)?, lock(Role::Shm)?])
    }

    /// The last writer to close takes an unlocked main file to mean that it is alone. The bundled
    /// SQLite also looks at `-shm`, which would hide a reader that has dropped its lock on the
    /// main file, though the SQLite that its users have may not look.
    fn clean_up_as_older_sqlite(&mut self) -> Result<()> {
        let (setup, now) = (self.setup, self.standing());
        let is_old = now.start.old_writer.unwrap_or(setup.contract.has(Fault::OldWriter));
        let is_last = now.writers.is_empty() && now.calls.is_empty();
        let has_both = now.files.has(Role::Wal) && now.files.has(Role::Shm);
        let can_tell = setup.has_helper && !setup.capabilities.shares_process;
        if is_old
            && is_last
            && has_both
            && can_tell
            && let [Lock::Unlocked, Lock::Shared | Lock::Exclusive] = self.locks()?
            && let Some(look) = self.disk.clean_up(&setup.halt)?
        {
            self.recorder.record(Observation::CleanedUp(Box::new(look)));
        }
        Ok(())
    }

    fn edit_files(&mut self, step: FileStep) -> Result<()> {
        let look = match step {
            FileStep::Backup => self.back_up().ok_or("the database is unreadable"),
            FileStep::Restore => Ok(self.restore()?),
            _ if self.may_edit_sidecar(step)? => Ok(self.disk.edit_sidecar(step)?),
            _ => Err(permits::ATTACHED),
        };
        self.record_line(match look {
            Ok(look) => Observation::Edited(step, Box::new(look)),
            Err(reason) => Observation::Skipped(reason.into()),
        });
        Ok(())
    }

    fn may_edit_sidecar(&mut self, step: FileStep) -> Result<bool> {
        if self.standing().readers.is_empty() || !self.setup.has_helper {
            return Ok(self.standing().readers.is_empty());
        }
        let locks = self.locks()?;
        Ok(permits::locks_allow(self.setup, self.standing(), step, locks))
    }

    fn back_up(&mut self) -> Option<evidence::Look> {
        let state = self.ledger.settled();
        self.backup = Some((self.disk.back_up()?, state));
        self.recorder.record(Observation::BackedUp(state));
        Some(self.disk.look(|_| false))
    }

    /// With no backup, the starting database comes back.
    fn restore(&mut self) -> Result<evidence::Look> {
        let template = self.setup.template(&self.standing().start)?;
        let (bytes, state) =
            self.backup.as_ref().map_or((&template.bytes, 0), |(bytes, state)| (bytes, *state));
        let (look, now) = (self.disk.replace(bytes)?, self.recorder.now());
        if let Some(image) = self.ledger.begin_state(self.ledger.rows.states[state].clone(), now) {
            std::fs::write(&image, bytes).doing("write", &image)?;
        }
        self.recorder.record(self.ledger.acknowledge(now));
        Ok(look)
    }
}
