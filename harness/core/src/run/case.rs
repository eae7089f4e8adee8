//! One running case. It hands each step to the part that owns it, and records what comes back.

use super::disk::Disk;
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::scheduler::{Scheduler, Turn};
use super::{Ending, ProcessPool, Run, background, ending, file_steps, permits, verdict, writing};
use crate::contract::Fault;
use crate::error::Result;
use crate::evidence::{CaseState, Observation, Observed, Operation};
use crate::process::{Job, Reply, Segment, Stop, TurnOptions};
use crate::reference::{CleanCopies, States};
use crate::schedule::values::resized;
use crate::schedule::{Action, Schedule, Start, Step, Until, Who};
use crate::scratch::Scratch;
use crate::setup::Setup;
use crate::workload::fit;
use staleproof_intercept::{Effect, Role};
use staleproof_model::{Argument, Outcome, Read, ReadError, ReadKind, Request, RowModel, StateId};
use std::sync::Arc;
use std::time::Duration;

pub struct Case<'c, 'a> {
    pub setup: &'a Setup,
    /// Before the disk, so that actors are gone when their folder is removed.
    pub(super) scheduler: Scheduler<'c, 'a>,
    pub(super) disk: Disk,
    pub(super) ledger: Ledger,
    pub(super) recorder: Recorder,
    /// As the schedule gives it.
    pub(super) start: Start,
    /// With every pause at the point that it really reached.
    pub(super) steps: Vec<Step>,
    /// The readers that may have something to do in the background.
    pub(super) woken: std::collections::BTreeSet<u8>,
    /// A timeout has ended late.
    pub(super) skipped_ticks: bool,
    /// The read that was asked for last.
    watched: Option<ReadKind>,
    pub(super) backup: Option<(crate::image::Image, StateId)>,
    /// An invariant with no index may take minutes on a large table, which is there to test reads.
    pub checks_invariants: bool,
}

impl<'c, 'a> Case<'c, 'a> {
    pub(super) fn new(
        setup: &'a Setup,
        pool: &'c mut ProcessPool<'a>,
        schedule: &Schedule,
    ) -> Result<Self> {
        let start = schedule.start;
        let template = setup.template(&start)?;
        let mut scratch =
            Scratch::create(pool.root.new_path(), setup.file(), start.path, &template.image)?
                .with_extra_files(&setup.extra_files)?;
        scratch.paths.sampler.clone_from(&pool.sampler);
        let is_timed = setup.contract.stale_for.is_some()
            || schedule.steps.iter().any(|step| matches!(step.action, Action::Clock(_)));
        let disk = Disk::new(scratch, start.aged, is_timed && setup.traced);
        // Connections in one process share their index, even once it is read-only or has been removed.
        let faults = schedule.faults();
        let shares_index = setup.capabilities.shares_process
            && (start.read_only || faults.contains(&Fault::Overwrite));
        let writers_in_children =
            start.writers_in_children || shares_index || faults.contains(&Fault::Kill);
        let own = setup.backend.own_reads.map(|own| own as _);
        let rows = RowModel {
            states: vec![match setup.existing_rows.count() {
                0 => template.table.clone(),
                _ => setup.existing_rows.with(&template.rows),
            }],
            drafts: Vec::new(),
            own,
        };
        let saves_images = setup.capabilities.judged_by_reference && !setup.learns_states;
        let image_file = saves_images.then(|| disk.root().join("next-state"));
        let mut recorder = Recorder::default();
        recorder.record(Observation::Began(setup.effective(start), disk.files()));
        Ok(Case {
            setup,
            scheduler: Scheduler::new(pool, writers_in_children && setup.has_helper),
            ledger: Ledger::new(
                rows,
                template.values.clone(),
                template.image.clone(),
                image_file,
                template.writes,
            ),
            disk,
            recorder,
            start,
            steps: Vec::new(),
            watched: None,
            woken: Default::default(),
            skipped_ticks: false,
            backup: None,
            checks_invariants: start.rows <= crate::schedule::MANY_ROWS,
        })
    }

    pub fn state(&self) -> &CaseState {
        self.recorder.state()
    }

    pub fn observations(&self) -> &[Observed] {
        self.recorder.observations()
    }

    /// After a hang a reader may still hold locks, so nothing that follows could be judged.
    pub fn is_over(&self) -> bool {
        self.state().is_over || self.setup.halt.is_set()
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

    /// The newest state that is certain.
    pub fn settled(&self) -> StateId {
        self.ledger.settled()
    }

    /// What a fresh reader gives for each of its broad reads on a clean copy of a state.
    pub fn clean_answers(&self, state: StateId) -> Result<Vec<Arc<Outcome>>> {
        let states =
            States { rows: &self.ledger.rows, images: &self.ledger.images, vacuumed: false };
        CleanCopies::new(self.setup, &self.scheduler.pool.root, states).broad_answers(state)
    }

    pub fn perform(&mut self, step: Step) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        background::catch_up(self, &step.action)?;
        if self.is_over() {
            return Ok(());
        }
        let step = fit(self.setup, step, self.watched);
        let (action, mut until) = (step.action.clone(), step.until);
        if let Action::Reader(_, Request::Read(read)) = &action {
            self.watched = Some(read.kind());
        }
        let reader = if let Action::Reader(number, _) = action { Some(number) } else { None };
        self.recorder.record(Observation::Step { index: self.steps.len(), reader });
        self.steps.push(Step { until: None, ..step });
        self.disk.now().inspect(|now| self.recorder.record(Observation::Time(*now)));
        if let Some(reason) =
            permits::refusal(self.setup, self.state(), self.scheduler.writers_in_children, &action)
        {
            self.record_line(Observation::Skipped(reason));
            return Ok(());
        }
        let (who, work, job) = match action {
            Action::Reader(number, request) => {
                let request = self.spell_out(request);
                let is_second = self.state().calls.contains_key(&Who::Reader(number));
                until = until.filter(|_| !is_second);
                (
                    if is_second { Who::Beside(number) } else { Who::Reader(number) },
                    Operation::Request(request.clone()),
                    Job::Reader(request),
                )
            }
            Action::Inspect(number) => (Who::Reader(number), Operation::Inspect, Job::Inspect),
            Action::Writer(number, step) => {
                let job = writing::job(self, Who::Writer(number), &step);
                (Who::Writer(number), Operation::Write(step), job)
            }
            Action::Resume(who) => return self.resume(who, Turn::Resume, until),
            Action::Fail(number) => return self.resume(Who::Reader(number), Turn::Fail, None),
            Action::Clock(span) => return background::pass_time(self, span, until),
            Action::Settle(number) => {
                if !background::settle(self, number, until, self.disk.now())? {
                    self.record_line(Observation::Passed);
                }
                return Ok(());
            }
            Action::Files(step) => {
                background::wake(self, None);
                return file_steps::edit(self, step);
            }
            Action::Kill(number) => {
                writing::kill(self, Who::Writer(number));
                background::wake(self, None);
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
        if until.is_none() && !self.is_over() {
            self.setup.pace.record(&work, started.elapsed());
        }
        Ok(())
    }

    pub(super) fn record_line(&mut self, last: Observation) {
        self.recorder.record(last);
        self.recorder.end_line();
    }

    fn spell_out(&mut self, mut request: Request) -> Request {
        let dimension = self.setup.backend.database.dimension;
        let fit = |vector: &mut Vec<f32>| *vector = resized(vector, dimension);
        match &mut request {
            Request::Apply(_, serial) => *serial = self.ledger.number_writes(1).start,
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

    fn resume(&mut self, who: Who, turn: Turn, until: Option<Until>) -> Result<()> {
        self.drive(self.state().paused(who).unwrap_or(who), turn, until)
    }

    /// Runs `who` until it returns or pauses.
    fn drive(&mut self, who: Who, turn: Turn, until: Option<Until>) -> Result<()> {
        let segment = self.run(who, turn, until, self.disk.now())?;
        let stop = self.account_for(who, segment)?;
        self.follow(who, stop, until, self.disk.now())
    }

    /// Whenever `who` waits for a lock, a paused peer finishes.
    pub(super) fn follow(
        &mut self,
        who: Who,
        mut stop: Stop,
        until: Option<Until>,
        now: Option<Duration>,
    ) -> Result<()> {
        while let Stop::Yielded = stop {
            self.record_line(Observation::Yielded);
            if let Some(holder) = self.scheduler.next_paused() {
                self.drive(holder, Turn::Resume, None)?;
            }
            if self.is_over() {
                return Ok(());
            }
            let segment = self.run(who, Turn::Resume, until, now.max(self.disk.now()))?;
            stop = self.account_for(who, segment)?;
        }
        match stop {
            Stop::Paused(point) => {
                self.steps.last_mut().expect("a step is running").until = Some(Until::Point(point));
                self.record_line(Observation::Paused(who, point));
                return self.retry_second_call(who);
            }
            Stop::Blocked => {
                self.scheduler.blocked.insert(who);
                self.record_line(Observation::Yielded);
                return Ok(());
            }
            Stop::Quiet => self.recorder.record(Observation::Settled(who)),
            Stop::Done(Reply::Reader(outcome)) => self.reader_returned(who, outcome),
            Stop::Done(Reply::Writer(outcome)) => writing::returned(self, who, outcome)?,
            Stop::Done(Reply::Facts(facts)) => {
                self.recorder.record(Observation::Inspected(who, facts))
            }
            _ if who.is_reader() && !self.state().is_contended(who) && !self.is_over() => {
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
        self.retry_second_call(who)
    }

    fn retry_second_call(&mut self, first: Who) -> Result<()> {
        let second = Who::Beside(first.number());
        let waits = matches!(first, Who::Reader(_))
            && !self.is_over()
            && self.scheduler.blocked.remove(&second);
        if waits { self.drive(second, Turn::Resume, None) } else { Ok(()) }
    }

    /// One turn, in which a reader's clock may go on to `now`.
    pub(super) fn run(
        &mut self,
        who: Who,
        turn: Turn,
        until: Option<Until>,
        now: Option<Duration>,
    ) -> Result<Segment> {
        let shares_process = self.setup.capabilities.shares_process;
        if who.is_reader() && !shares_process {
            self.disk.remember_contents();
        }
        let confined = who.is_reader() && self.state().start.read_only;
        if confined {
            self.disk.set_writable(false);
        }
        if let Some(sampler) = &self.disk.paths().sampler {
            sampler.give_turn(
                who,
                self.state().calls.get(&who).map_or(self.state().step, |call| call.step),
            );
        }
        let turn_options = TurnOptions {
            until,
            now: now.filter(|_| who.is_reader()),
            stays_open: who.is_reader() && !self.state().is_closing(who),
            times: self.disk.times(),
            timeout: self.scheduler.pool.timeout,
            stops_at_commits: writing::is_watched(self, who),
            ..TurnOptions::default()
        };
        let segment = self.run_past_commits(who, turn, turn_options);
        if confined {
            self.disk.set_writable(true);
        }
        let (stop, activity) = segment?;
        self.skipped_ticks |= activity.skipped_ticks;
        if let Some(now) = activity.now {
            self.disk.advance_to(now);
            self.disk.restamp(who.number());
        }
        Ok((stop, activity))
    }

    /// Records a turn, with what it did to the files.
    pub(super) fn account_for(&mut self, who: Who, (stop, activity): Segment) -> Result<Stop> {
        let shares_process = self.setup.capabilities.shares_process;
        background::wake(self, who.is_reader().then_some(who.number()));
        writing::repeat_event(self, who);
        let is_users_code = who.is_reader() || writing::is_users_code(self, who);
        // Alone, our own commit or checkpoint shows all that it does. An open or a close may not.
        let is_plain =
            !is_users_code && activity.only_writes() && !self.state().calls[&who].overtaken;
        let written = |role| activity.effects.contains(&Effect::Wrote(role));
        let mut change = self.disk.observe_only(|role| !is_plain || written(role), written);
        if is_users_code {
            if !shares_process {
                self.disk.refuse_links()?;
            }
            self.disk.add_hidden_changes(&mut change);
        } else if self.scheduler.writers_in_children && shares_process {
            self.disk.keep_index_mapped(&mut change);
        }
        let has_written =
            [Role::Db, Role::Wal, Role::Journal].iter().any(|role| change.changed[*role as usize]);
        let was_rewritten = change.rewritten[Role::Db as usize];
        self.recorder.record(Observation::Ran(who, activity, Box::new(change)));
        self.ledger.collect_image()?;
        let has_ended = matches!(stop, Stop::Done(_) | Stop::Quiet);
        // Not every way to write is traced, and a writer's bytes are not compared.
        let may_have_written =
            has_written || was_rewritten || !who.is_reader() || !self.setup.traced;
        if has_ended && may_have_written && writing::is_watched(self, who) {
            self.learn_final_state(who)?;
        } else if (has_written || !self.setup.traced) && writing::may_commit(self, who) {
            self.learn_state(who, None)?;
        }
        if has_ended {
            writing::publish(self, who);
        }
        Ok(stop)
    }

    fn reader_returned(&mut self, who: Who, mut outcome: Outcome) {
        if let Outcome::Failed(ReadError { message, .. }) | Outcome::Crashed(message) = &mut outcome
        {
            let scratch = self.disk.root().to_string_lossy();
            *message = crate::text::shortened(&message.replace(&*scratch, "{scratch}"));
        }
        let closes = self.state().is_closing(who);
        if outcome == Outcome::Hung || (closes && outcome != Outcome::Done) {
            self.scheduler.kill(who);
        }
        self.recorder.record(Observation::Replied(who, outcome));
    }
}
