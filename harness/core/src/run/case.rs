//! One running case. It hands each step to the part that owns it.

use super::binding::Binder;
use super::commits::{Contents, StateLearner};
use super::disk::Disk;
use super::ending::Ending;
use super::executor::Executor;
use super::file_steps::FileEditor;
use super::ledger::{Ledger, Source};
use super::pool::ProcessPool;
use super::record::Run;
use super::recorder::Recorder;
use super::scheduler::{Pause, Scheduler, Turn};
use super::turns::TurnRunner;
use super::verdict::Finished;
use super::{audit, ending, file_steps, permits, verdict};
use crate::error::Result;
use crate::evidence::{CaseState, Observation, Observed};
use crate::image::Image;
use crate::reference::{CleanCopies, Reference, States};
use crate::schedule::{
    Action, Caller, FileStep, Operation, ProcessId, Schedule, Start, Step, Until, WriterStep,
    broad_read,
};
use crate::setup::Setup;
use crate::setup::template::Template;
use crate::{Fault, catalogue};
use staleproof_intercept::Role;
use staleproof_model::{Outcome, Request, RowModel, StateId};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub struct Case<'c, 'a> {
    pub setup: &'a Setup,
    executor: Executor<'c, 'a>,
    binder: Binder<'a>,
    file_editor: FileEditor,
    reference: Reference<'a>,
    /// As the schedule gives it.
    start: Start,
    /// As they were bound, and with no pause: the executor knows where those were reached.
    steps: Vec<Step>,
}

impl<'c, 'a> Case<'c, 'a> {
    pub(super) fn new(pool: &'c mut ProcessPool<'a>, schedule: &Schedule) -> Result<Self> {
        let template = pool.setup.template(&schedule.start)?;
        Case::from_template(pool, schedule, &template)
    }

    /// The schedule tells what to prepare for. None of its steps is run.
    pub(super) fn from_template(
        pool: &'c mut ProcessPool<'a>,
        schedule: &Schedule,
        template: &Template,
    ) -> Result<Self> {
        let (setup, start) = (pool.setup, schedule.start);
        let mut scratch = pool.workspace.copy_of(&template.image, setup.file(), start.path)?;
        scratch.paths.sampler.clone_from(&pool.sampler);
        let is_timed = setup.contract.stale_for.is_some()
            || schedule.steps.iter().any(|step| matches!(step.action, Action::Clock(_)));
        let disk = Disk::new(
            scratch,
            pool.workspace.spare_copy.clone(),
            start.aged,
            is_timed && setup.traced,
        );

        let first_rows = match setup.existing_rows.count() {
            0 => template.table.clone(),
            _ => setup.existing_rows.with(&template.rows),
        };
        let own = setup.backend.own_reads;
        let rows = RowModel { states: vec![first_rows], drafts: Vec::new(), own };
        let source = if setup.learns_states {
            Source::files()
        } else {
            Source::rows(
                setup.capabilities.judged_by_reference.then(|| disk.root().join("next-state")),
            )
        };
        let mut recorder = Recorder::default();
        recorder.record(Observation::Began(setup.effective(start), disk.files()));
        let reference = Reference::new(setup, pool.workspace.clone());
        let turns = TurnRunner {
            setup,
            scheduler: Scheduler::new(pool, needs_child_writers(setup, schedule)),
            disk,
            ledger: Ledger::new(source, rows, template),
            recorder,
            learner: StateLearner::new(setup, &start),
            skipped_ticks: false,
            crashed_files: BTreeMap::new(),
        };
        Ok(Case {
            setup,
            executor: Executor::new(turns),
            binder: Binder::new(setup),
            file_editor: FileEditor::new(template.image.clone()),
            reference,
            start,
            steps: Vec::new(),
        })
    }

    pub fn state(&self) -> &CaseState {
        self.executor.state()
    }

    pub fn observations(&self) -> &[Observed] {
        self.executor.turns.recorder.observations()
    }

    pub fn is_over(&self) -> bool {
        self.executor.is_over()
    }

    /// An invariant with no index may take minutes on a large table, which is there to test reads.
    pub fn skip_invariants(&mut self) {
        self.executor.turns.learner.checks_invariants = false;
    }

    /// The newest state that is certain.
    pub fn settled(&self) -> StateId {
        self.executor.turns.ledger.settled()
    }

    /// What a fresh reader gives for each of its broad reads on a clean copy of a state.
    pub fn clean_answers(&self, state: StateId) -> Result<Vec<Arc<Outcome>>> {
        let ledger = &self.executor.turns.ledger;
        let states = States { rows: &ledger.rows, images: &ledger.images, vacuumed: false };
        CleanCopies::new(&self.reference, states).broad_answers(state)
    }

    pub fn settled_image(&self) -> &Image {
        let ledger = &self.executor.turns.ledger;
        ledger.images[ledger.settled()].as_ref().unwrap_or_else(|| ledger.latest_image())
    }

    /// What the files hold now.
    pub(crate) fn contents(&mut self) -> Result<Contents> {
        let TurnRunner { learner, disk, ledger, .. } = &mut self.executor.turns;
        learner.read(disk, None, ledger.latest_image())
    }

    pub fn copy_files_to(&self, destination: &Path) -> Result<()> {
        self.executor.turns.disk.copy_to(destination)
    }

    pub fn perform(&mut self, step: Step) -> Result<()> {
        if !self.is_over() {
            let settles =
                if let Action::Settle(number) = step.action { Some(number) } else { None };
            self.executor.catch_up(settles)?;
        }
        if self.is_over() {
            return Ok(());
        }
        let step = self.binder.bind(step, self.executor.state());
        let (index, action) = (self.steps.len(), step.action.clone());
        let pause = step.until.map(|until| Pause { until, step: index });
        self.steps.push(Step { until: None, ..step });

        let TurnRunner { scheduler, disk, recorder, .. } = &mut self.executor.turns;
        let reader = if let Action::Reader(number, _) = action { Some(number) } else { None };
        recorder.record(Observation::Step { index, reader });
        recorder.record_all(disk.now().map(Observation::Time));
        match permits::refusal(self.setup, recorder.state(), scheduler.writers_in_children, &action)
        {
            Some(reason) => recorder.record_line(Observation::Skipped(reason)),
            None => self.carry_out(action, pause)?,
        }
        Ok(())
    }

    fn carry_out(&mut self, action: Action, pause: Option<Pause>) -> Result<()> {
        let executor = &mut self.executor;
        let resumed = |caller| executor.state().resumed(caller).expect("the step was permitted");
        match action {
            Action::Reader(number, request) => {
                executor.call(ProcessId::Reader(number), Operation::Request(request), pause)?
            }
            Action::Inspect(number) => {
                executor.call(ProcessId::Reader(number), Operation::Inspect, pause)?
            }
            Action::Writer(number, step) => {
                executor.call(ProcessId::Writer(number), Operation::Write(step), pause)?
            }
            Action::Resume(caller) => executor.drive(resumed(caller), Turn::Resume, pause)?,
            Action::Fail(number) => {
                executor.drive(resumed(Caller::reader(number)), Turn::Fail, None)?
            }
            Action::Kill(process) => executor.kill(process),
            Action::Crash(process) => executor.crash(process)?,
            Action::Clock(span) => executor.pass_time(span, pause)?,
            Action::Settle(number) => {
                if !executor.settle(number, pause, executor.turns.disk.now())? {
                    executor.turns.recorder.record_line(Observation::Passed);
                }
            }
            Action::Stat(times) => {
                executor.turns.disk.set_times(times);
                executor.turns.recorder.record_line(Observation::Times(times));
            }
            Action::Files(step) => self.edit_files(step)?,
        }
        Ok(())
    }

    fn edit_files(&mut self, step: FileStep) -> Result<()> {
        let TurnRunner { scheduler, disk, ledger, recorder, .. } = &mut self.executor.turns;
        let edit = catalogue::file_edit(step);
        let conditions = file_steps::conditions(edit, recorder.state(), disk, scheduler.pool)?;
        if let Some(reason) = (edit.refusal)(&conditions) {
            recorder.record_line(Observation::Skipped(reason.into()));
            return Ok(());
        }
        recorder.record_all(self.file_editor.edit(edit, disk, ledger, recorder.now())?);
        recorder.end_line();
        self.executor.wake_readers(None);
        Ok(())
    }

    fn perform_all(&mut self, actions: impl IntoIterator<Item = Action>) -> Result<()> {
        actions.into_iter().try_for_each(|action| self.perform(action.into()))
    }

    pub fn finish(mut self, ending: Ending) -> Result<Run> {
        let own_steps = self.steps.len();
        self.end(ending)?;
        let Case { executor, reference, start, mut steps, .. } = self;
        for (index, point) in executor.pauses {
            steps[index].until = Some(Until::Point(point));
        }
        let TurnRunner { scheduler, disk, ledger, recorder, skipped_ticks, crashed_files, .. } =
            executor.turns;
        let rechecks = !scheduler.pool.is_shrinking;
        let crossed_second = disk.crossed_second();
        // The processes go before their folder does.
        drop(scheduler);
        drop(disk);
        let finished = Finished {
            start,
            steps,
            own_steps,
            ledger,
            recorder,
            skipped_ticks,
            crossed_second,
            crashed_files,
        };
        verdict::judge(&reference, finished, rechecks)
    }

    /// Ends the case with no verdict, for the sake of its traces alone.
    pub fn into_observations(mut self) -> Result<Vec<Observed>> {
        self.end(Ending::Abrupt)?;
        Ok(std::mem::take(&mut self.executor.turns.recorder).into_observations())
    }

    fn end(&mut self, ending: Ending) -> Result<()> {
        while !self.is_over()
            && let Some(caller) = self.executor.turns.scheduler.next_paused()
        {
            self.perform(Action::resume(caller.process).into())?;
        }
        // The recovery from a crash is judged apart.
        let ending = if self.state().has_crashed { Ending::Abrupt } else { ending };
        if ending == Ending::Thorough {
            self.prove_recovery()?;
        }
        let readers = self.state().open_readers();
        self.perform_all(readers.iter().map(|reader| Action::Reader(*reader, Request::Close)))?;
        if self.is_over() {
            return Ok(());
        }
        self.executor.reset_processes()?;
        let TurnRunner { disk, ledger, recorder, .. } = &mut self.executor.turns;
        if ending == Ending::Thorough
            && let Some(texts) = audit::surviving_texts(
                self.setup,
                ledger,
                recorder.observations(),
                disk.path(Role::Db),
            )
        {
            recorder.record_line(Observation::Audited(texts));
        }
        Ok(())
    }

    fn prove_recovery(&mut self) -> Result<()> {
        self.perform_all(ending::rollbacks(self.state()))?;
        let open_readers = self.state().open_readers();
        let answered = self.read_everything(&open_readers)?;
        let steps_before_repair = self.steps.len();
        self.repair()?;
        let repaired = self.steps.len() > steps_before_repair;

        self.executor.turns.recorder.record(Observation::ExcusesEnded);
        let in_doubt = self.state().in_doubt;
        let new_readers = ending::new_readers(self.state(), &open_readers);
        self.perform_all(new_readers.iter().map(|reader| Action::Reader(*reader, Request::Open)))?;
        self.read_everything(&new_readers)?;
        if !answered || repaired || in_doubt {
            self.read_everything(&open_readers)?;
        }
        for wait in self.setup.contract.stale_for.into_iter().flat_map(ending::waits) {
            self.perform(Action::Clock(wait).into())?;
            self.read_everything(&self.state().open_readers())?;
        }
        Ok(())
    }

    /// Returns whether every read was answered.
    fn read_everything(&mut self, readers: &[u8]) -> Result<bool> {
        let mut answered = true;
        for reader in readers {
            for kind in &self.setup.contract.reads {
                self.perform(Action::read(*reader, broad_read(*kind)).into())?;
                answered &= !self.state().reader(*reader).last_call_failed;
            }
        }
        Ok(answered)
    }

    fn repair(&mut self) -> Result<()> {
        self.perform_all(ending::closes_of_exclusive_writers(self.state()))?;
        let first = if self.setup.is_application(1) { 2 } else { 1 };
        let Some(writer) = ending::repairing_writer(self.state(), first) else { return Ok(()) };
        self.perform(Action::open_writer(writer).into())?;
        // In a read-only folder the sidecars are there only while a writer keeps them.
        if !self.state().start.read_only || !self.state().files.has(Role::Wal) {
            self.perform(Action::Writer(writer, WriterStep::Close).into())?;
        }
        Ok(())
    }
}

fn needs_child_writers(setup: &Setup, schedule: &Schedule) -> bool {
    let faults = Fault::all_in(schedule);
    // Connections in one process share their index, even once it is read-only or has been removed.
    let shares_index = setup.capabilities.shares_process
        && (schedule.start.read_only || faults.contains(&Fault::Overwrite));
    setup.has_helper
        && (schedule.start.writers_in_children || shares_index || faults.contains(&Fault::Kill))
}
