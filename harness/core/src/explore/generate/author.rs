//! Spells moves out as steps. It guesses who is open, so that few steps are skipped.
//!
//! Preemptions follow PCT: a case has a small number of change points. At each, the running actor
//! is paused and drops to the lowest priority until its peers have made a few moves.

use super::moves::{self, Move, SHAPES};
use super::{Dice, Profile};
use crate::contract::Fault;
use crate::schedule::{
    Action, Checkpoint, Edit, FileStep, MANY_ROWS, OddPath, ProcessId, Schedule, Step, Times,
    WriterStep, broad_read,
};
use staleproof_model::{ReadKind, Request};
use std::collections::BTreeSet;
use strum::VariantArray;

const MAX_LARGE_STEPS: usize = 10;
const MAX_BURST: usize = 16;

pub(super) struct ScheduleBuilder<'a> {
    profile: &'a Profile,
    schedule: Schedule,
    moves: Vec<Move>,
    shapes: Vec<usize>,
    reads: Vec<ReadKind>,
    readers: usize,
    writers: usize,
    open: BTreeSet<ProcessId>,
    change_points: usize,
    /// Each paused actor, with the number of moves it still has to wait.
    paused: Vec<(ProcessId, usize)>,
    /// Decides on pauses during the present move.
    timing: Dice,
}

impl<'a> ScheduleBuilder<'a> {
    pub fn new(profile: &'a Profile, mut setting: Dice, mut swarm: Dice) -> Self {
        let contract = &profile.contract;
        let mut start = moves::size(&mut setting);
        let mut sometimes = |fault, odds| setting.one_in(odds) && contract.has(fault);
        start.rollback_journal = sometimes(Fault::RollbackJournal, 6);
        start.read_only = sometimes(Fault::ReadOnlyDir, 6);
        let (odd, frozen) = (sometimes(Fault::OddPaths, 5), sometimes(Fault::CoarseStat, 3));
        start.path = Some(setting.pick(OddPath::VARIANTS)).filter(|_| odd);
        start.writers_in_children = setting.one_in(6) && profile.in_process;
        let times = profile.times(setting.pick(&[Times::Frozen, Times::Frozen, Times::Coarse]));

        fn some_of<T: Clone>(all: &[T], dice: &mut Dice) -> Vec<T> {
            let sure = dice.pick(all);
            all.iter().filter(|_| dice.one_in(3)).cloned().chain([sure]).collect()
        }
        let mut author = ScheduleBuilder {
            profile,
            schedule: Schedule { start, steps: frozen.then(|| times.into()).into_iter().collect() },
            moves: moves::swarm(profile, &mut swarm),
            shapes: some_of(&(0..SHAPES).collect::<Vec<_>>(), &mut swarm),
            reads: some_of(&contract.reads, &mut swarm),
            readers: setting.pick(&[1, 1, 1, 2, 2, 3]).min(if profile.is_alone { 1 } else { 3 }),
            writers: setting.pick(&[1, 1, 2]),
            open: BTreeSet::new(),
            change_points: if profile.pauses { setting.pick(&[0, 1, 2, 3, 5]) } else { 0 },
            paused: Vec::new(),
            timing: Dice(0),
        };
        if start.rows >= MANY_ROWS {
            author.rewrite_under_a_long_read(&mut setting);
        }
        author
    }

    /// What large cases are for.
    fn rewrite_under_a_long_read(&mut self, dice: &mut Dice) {
        let reads = &self.profile.contract.reads;
        let long = [ReadKind::Get, ReadKind::Get, ReadKind::Scan]
            .into_iter()
            .filter(|kind| reads.contains(kind));
        let kind = dice.pick(&long.chain(self.reads.last().copied()).collect::<Vec<_>>());
        self.ensure_open(ProcessId::Reader(1));
        let until = self.profile.pauses.then(|| moves::pause_in_race(&self.schedule.start, dice));
        self.schedule.steps.push(Step { until, ..Action::read(1, broad_read(kind)).into() });
        self.paused.extend(until.map(|_| (ProcessId::Reader(1), 0)));
        self.ensure_open(ProcessId::Writer(1));
        self.step(Action::commit(1, vec![Edit::Rewrite]));
        if dice.one_in(2) {
            self.close(ProcessId::Writer(1));
        }
        self.resume(ProcessId::Reader(1));
    }

    pub fn finish(self) -> Schedule {
        self.schedule
    }

    pub fn play(&mut self, mut dice: Dice, timing: Dice) {
        if self.schedule.start.rows >= MANY_ROWS && self.schedule.steps.len() >= MAX_LARGE_STEPS {
            return;
        }
        self.timing = timing;
        // While someone is paused, the other side moves.
        let useful = |choice: &Move| match self.paused.last() {
            Some((process, _)) if process.is_reader() => !matches!(
                choice,
                Move::Read
                    | Move::Race
                    | Move::Peek
                    | Move::Burst
                    | Move::CloseReader
                    | Move::Calm
                    | Move::Restore
            ),
            Some(_) => {
                matches!(choice, Move::Read | Move::Kill | Move::CloseReader)
            }
            None => true,
        };
        let mut choices: Vec<_> = self.moves.iter().copied().filter(useful).collect();
        if matches!(self.paused.last(), Some((ProcessId::Writer(_), _)))
            && choices.contains(&Move::Kill)
        {
            choices.extend([Move::Kill; 16]);
        }
        self.paused.iter_mut().for_each(|(_, wait)| *wait = wait.saturating_sub(1));
        self.make(dice.pick(&choices), &mut dice);
        while let Some((process, _)) = self.paused.iter().find(|(_, wait)| *wait == 0).copied() {
            self.paused.retain(|(other, _)| *other != process);
            self.step(Action::resume(process));
        }
    }

    fn make(&mut self, choice: Move, dice: &mut Dice) {
        let (r, w) = (1 + dice.below(self.readers) as u8, 1 + dice.below(self.writers) as u8);
        // The application's writer only commits, so another does the housekeeping.
        let keeper = if self.profile.has_application { 2 } else { w };
        let (reader, writer) = (ProcessId::Reader(r), ProcessId::Writer(w));
        let start = self.schedule.start;
        let edits = moves::edits(dice.pick(&self.shapes), &start, dice);
        let writes = &self.profile.writes;
        let edits = match !writes.is_empty() && (!self.profile.has_rows || dice.one_in(2)) {
            true => vec![Edit::Named { name: dice.pick(writes), times: 1 }],
            false => edits,
        };
        let bare = dice.one_in(2) && self.profile.contract.has(Fault::SkipGeneration);
        let read = Action::read(r, moves::read(self.profile, dice.pick(&self.reads), &start, dice));
        match choice {
            Move::Read => self.opened(read),
            Move::Commit => self.opened(Action::Writer(w, WriterStep::Commit { edits, bare })),
            Move::Cycle => {
                self.opened(Action::Writer(w, WriterStep::Commit { edits, bare }));
                self.close(writer);
            }
            Move::Peek => {
                self.ensure_idle(reader);
                self.ensure_idle(writer);
                let until = Some(moves::pause_in_commit(&start, &mut self.timing));
                self.schedule.steps.push(Step { until, ..Action::commit(w, edits).into() });
                let rest = [read.clone(), Action::resume(writer), read];
                self.schedule.steps.extend(rest.map(Step::from));
            }
            Move::Burst => {
                let repeats = if start.rows >= MANY_ROWS { 1 } else { 2 + dice.below(MAX_BURST) };
                self.ensure_idle(reader);
                self.schedule.steps.extend(vec![Step::from(read.clone()); repeats]);
                self.opened(Action::commit(w, edits));
                self.step(read);
            }
            Move::OpenWriter => self.ensure_open(writer),
            Move::CloseWriter => self.close(writer),
            Move::Checkpoint => {
                self.opened(Action::Writer(
                    keeper,
                    WriterStep::Checkpoint(dice.pick(Checkpoint::VARIANTS)),
                ));
            }
            Move::Spill => {
                self.opened(Action::Writer(keeper, WriterStep::Spill(edits)));
                if dice.one_in(2) && self.moves.contains(&Move::Kill) {
                    self.kill(ProcessId::Writer(keeper));
                }
                if dice.one_in(2) {
                    self.opened(read);
                }
            }
            Move::Rollback => self.opened(Action::Writer(keeper, WriterStep::Rollback)),
            Move::Vacuum => self.opened(Action::Writer(keeper, WriterStep::Vacuum)),
            Move::CloseReader => self.close(reader),
            Move::Calm => self.calm(),
            Move::Race => self.race(r, read, w, edits, dice),
            Move::Write => self.opened(Action::Reader(r, Request::ForbiddenWrite)),
            Move::Reuse => {
                self.ensure_open(reader);
                self.close(reader);
                self.step(Action::Reader(r, Request::UseAfterClose));
            }
            Move::Kill => self.kill(
                self.paused
                    .iter()
                    .map(|(process, _)| *process)
                    .find(|process| !process.is_reader())
                    .unwrap_or(writer),
            ),
            Move::Exclusive => {
                self.close_all(|process| !process.is_reader());
                self.open.insert(ProcessId::Writer(keeper));
                self.step(Action::Writer(keeper, WriterStep::Open { exclusive: true }));
                self.step(Action::commit(keeper, edits));
                self.opened(read);
            }
            Move::Sidecar => {
                // A reader that began with no sidecars is the one that may overlook them.
                if dice.one_in(3) {
                    self.calm();
                    self.opened(read.clone());
                } else if dice.one_in(2) {
                    self.close_all(ProcessId::is_reader);
                }
                self.edit_sidecars(w, edits, dice);
                self.opened(read);
            }
            Move::Times => self.step(self.profile.times(dice.pick(Times::VARIANTS))),
            Move::Backup | Move::Restore => {
                self.close_all(|process| !process.is_reader());
                let ways = FileStep::VARIANTS.iter().copied().filter(|step| step.restores());
                let allowed = |step: &FileStep| {
                    Action::Files(*step).fault().is_some_and(|it| self.profile.contract.has(it))
                };
                let ways: Vec<_> = ways.filter(allowed).collect();
                self.step(Action::Files(if choice == Move::Backup {
                    FileStep::Backup
                } else {
                    dice.pick(&ways)
                }));
            }
        }
    }

    fn calm(&mut self) {
        self.close_all(|_| true);
        self.ensure_open(ProcessId::Writer(1));
        self.close(ProcessId::Writer(1));
    }

    /// Needs no change point, and spends none.
    fn race(&mut self, number: u8, read: Action, writer: u8, edits: Vec<Edit>, dice: &mut Dice) {
        let change_points = std::mem::take(&mut self.change_points);
        let (reader, start) = (ProcessId::Reader(number), self.schedule.start);
        if !self.open.is_empty() && !dice.one_in(4) {
            self.calm();
        }
        self.ensure_open(reader);
        // Tearing takes a cache that holds some pages and lacks others.
        let reads = &self.profile.contract.reads;
        if !dice.one_in(3) {
            let kind = dice.pick(&[reads[0], reads[0], self.reads[0]]);
            self.step(Action::read(number, moves::read(self.profile, kind, &start, dice)));
        }
        let read =
            if dice.one_in(2) { read } else { Action::read(number, broad_read(dice.pick(reads))) };
        let sweeping = [
            edits,
            vec![Edit::Rewrite],
            vec![Edit::Rewrite, Edit::Grow(6)],
            vec![Edit::Grow(60.min(1 + 12_000 / start.width))],
        ];
        let commit = Action::commit(writer, dice.pick(&sweeping));
        let commits_first = dice.one_in(3);
        if commits_first {
            self.opened(commit.clone());
        }
        self.resume(reader);
        let until = Some(moves::pause_in_race(&start, &mut self.timing));
        self.schedule.steps.push(Step { until, ..read.into() });
        self.paused.push((reader, 0));
        if !commits_first || dice.one_in(3) {
            self.opened(commit);
        }
        if !dice.one_in(5) {
            self.close(ProcessId::Writer(writer));
        }
        self.resume(reader);
        self.change_points = change_points;
    }

    /// First arranges what the edit needs: no writer attached, and sidecars to work on.
    fn edit_sidecars(&mut self, writer: u8, edits: Vec<Edit>, dice: &mut Dice) {
        use FileStep::*;
        if dice.one_in(2) && self.profile.contract.has(Fault::Kill) {
            self.opened(Action::commit(writer, edits));
            self.kill(ProcessId::Writer(writer));
            self.close_all(|process| !process.is_reader());
            return self
                .step(Action::Files(dice.pick(&[RemoveShm, RemoveShm, GarbleShm, JunkWal])));
        }
        self.close_all(|process| !process.is_reader());
        let steps: [&[FileStep]; 7] = [
            &[CreateWal],
            &[CreateShm],
            &[CreateWal, RemoveWal],
            &[RemoveShm],
            &[GarbleShm],
            &[JunkWal],
            &[CreateWal, CreateShm],
        ];
        dice.pick(&steps).iter().for_each(|step| self.step(Action::Files(*step)));
    }

    fn kill(&mut self, process: ProcessId) {
        if let (ProcessId::Writer(number), true) =
            (process, self.open.remove(&process) || self.is_paused(process))
        {
            self.paused.retain(|(other, _)| *other != process);
            self.schedule.steps.push(Action::kill_writer(number).into());
        }
    }

    fn is_paused(&self, process: ProcessId) -> bool {
        self.paused.iter().any(|(other, _)| *other == process)
    }

    fn resume(&mut self, process: ProcessId) {
        if self.is_paused(process) {
            self.paused.retain(|(other, _)| *other != process);
            self.schedule.steps.push(Action::resume(process).into());
        }
    }

    fn ensure_open(&mut self, process: ProcessId) {
        if self.open.insert(process) {
            self.step(match process {
                ProcessId::Writer(number) => Action::open_writer(number),
                _ => Action::Reader(process.number(), Request::Open),
            });
        }
    }

    fn ensure_idle(&mut self, process: ProcessId) {
        self.ensure_open(process);
        self.resume(process);
    }

    fn opened(&mut self, action: Action) {
        action.process().into_iter().for_each(|process| self.ensure_open(process));
        self.step(action);
    }

    fn close(&mut self, process: ProcessId) {
        if self.open.remove(&process) {
            self.step(match process {
                ProcessId::Writer(number) => Action::Writer(number, WriterStep::Close),
                _ => Action::Reader(process.number(), Request::Close),
            });
        }
    }

    fn close_all(&mut self, chosen: fn(ProcessId) -> bool) {
        self.open
            .clone()
            .into_iter()
            .filter(|process| chosen(*process))
            .for_each(|process| self.close(process));
    }

    fn step(&mut self, action: Action) {
        let mut step = Step::from(action);
        if let Some(process) = step.action.process() {
            self.resume(process);
            let odds = match &step.action {
                Action::Reader(_, Request::Read(_)) => 2,
                Action::Reader(
                    _,
                    Request::Close | Request::ForbiddenWrite | Request::UseAfterClose,
                ) => 30,
                _ if self.paused.is_empty() => 7,
                _ => 10,
            };
            if self.timing.one_in(odds) && self.change_points > 0 {
                self.change_points -= 1;
                step.until =
                    Some(moves::pause(process.is_reader(), &self.schedule.start, &mut self.timing));
                self.paused.push((process, self.timing.pick(&[1, 1, 2, 3])));
            }
        }
        self.schedule.steps.push(step);
    }
}
