//! Chooses a case's settings, and spells its moves out as steps.

use super::dice::Dice;
use super::moves::{self, Move, SHAPES};
use super::timeline::Timeline;
use crate::catalogue::{self, Profile, Script};
use crate::schedule::{
    Action, Checkpoint, Edit, MANY_ROWS, ProcessId, Schedule, Start, WriterStep, broad_read,
};
use staleproof_model::ReadKind;
use strum::VariantArray;

const MAX_LARGE_STEPS: usize = 10;
const MAX_BURST: usize = 16;

pub struct ScheduleBuilder<'a> {
    profile: &'a Profile,
    timeline: Timeline<'a>,
    start: Start,
    moves: Vec<Move>,
    /// Of each entry of the catalogue that this case draws from.
    scripts: Vec<Vec<Script>>,
    shapes: Vec<usize>,
    reads: Vec<ReadKind>,
    readers: usize,
    writers: usize,
}

impl<'a> ScheduleBuilder<'a> {
    pub fn new(profile: &'a Profile, [mut setting, mut swarm, mut faults]: [Dice; 3]) -> Self {
        let mut entries = catalogue::entries(profile);
        entries.retain(|_| faults.one_in(2));
        let mut scripts: Vec<_> = entries.iter().map(|entry| entry.scripts(profile)).collect();
        scripts.retain(|scripts| !scripts.is_empty());

        // Some scripts lend the whole case their start and their first steps.
        let mut start = catalogue::start_for_paused_writer(profile, moves::size(&mut setting));
        let mut first_steps = Vec::new();
        for of_one_entry in &scripts {
            if faults.one_in(3) {
                let script = &of_one_entry[faults.below(of_one_entry.len())];
                start = start.combined_with(script.start);
                first_steps.extend(script.before.iter().cloned());
            }
        }
        let mut moves = moves::swarm(profile, &mut swarm);
        moves.extend(moves::scripts(scripts.len()));
        // If all writes go through the first reader, a second would stand for a peer that there is not.
        let is_alone = !profile.has_rows && profile.writes.iter().all(|write| write.is_readers);
        let mut builder = ScheduleBuilder {
            profile,
            timeline: Timeline::new(profile, entries, start),
            start,
            moves,
            scripts,
            shapes: swarm.some_of(&Vec::from_iter(0..SHAPES)),
            reads: swarm.some_of(&profile.reads),
            readers: if is_alone { 1 } else { setting.pick(&[1, 1, 1, 2, 2, 3]) },
            writers: setting.pick(&[1, 1, 2]),
        };
        if start.rows >= MANY_ROWS {
            builder.rewrite_under_a_long_read(&mut setting);
        } else {
            builder.follow(first_steps);
        }
        if profile.pauses {
            builder.timeline.change_points = setting.pick(&[0, 1, 2, 3, 5]);
        }
        builder
    }

    /// What large cases are for.
    fn rewrite_under_a_long_read(&mut self, dice: &mut Dice) {
        let (reads, timeline) = (&self.profile.reads, &mut self.timeline);
        let mut long = vec![ReadKind::Get, ReadKind::Get, ReadKind::Scan];
        long.retain(|kind| reads.contains(kind));
        long.extend(reads.last());
        let read = Action::read(1, broad_read(dice.pick(&long)));
        timeline.ensure_open(ProcessId::Reader(1));
        if self.profile.pauses {
            timeline.push_paused(read, moves::pause_in_race(&self.start, dice), 0);
        } else {
            timeline.push(read);
        }
        timeline.call(Action::commit(1, vec![Edit::Rewrite]));
        if dice.one_in(2) {
            timeline.close(ProcessId::Writer(1));
        }
        timeline.resume(ProcessId::Reader(1));
    }

    pub fn finish(self) -> Schedule {
        self.timeline.schedule
    }

    pub fn play(&mut self, mut dice: Dice, timing: Dice) {
        if self.start.rows >= MANY_ROWS && self.timeline.schedule.steps.len() >= MAX_LARGE_STEPS {
            return;
        }
        // While a call is paused, the other side moves.
        let mut choices = self.moves.clone();
        choices.retain(|choice| match self.timeline.last_paused() {
            Some(ProcessId::Reader(_)) => !matches!(
                choice,
                Move::Read | Move::Race | Move::Peek | Move::Burst | Move::CloseReader | Move::Calm
            ),
            Some(ProcessId::Writer(_)) => matches!(choice, Move::Read | Move::CloseReader),
            None => true,
        });
        self.timeline.begin_move(timing);
        self.make(dice.pick(&choices), &mut dice);
        self.timeline.end_move();
    }

    fn edits(&self, dice: &mut Dice) -> Vec<Edit> {
        let writes = &self.profile.writes;
        if !writes.is_empty() && (!self.profile.has_rows || dice.one_in(2)) {
            return vec![Edit::named(&dice.pick(writes).name)];
        }
        moves::edits(dice.pick(&self.shapes), &self.start, dice)
    }

    fn make(&mut self, choice: Move, dice: &mut Dice) {
        let r = 1 + dice.below(self.readers) as u8;
        let w = 1 + dice.below(self.writers) as u8;
        let (reader, writer) = (ProcessId::Reader(r), ProcessId::Writer(w));
        // The application's writer only commits, so another does the housekeeping.
        let housekeeping = |step| Action::Writer(w.max(self.profile.harness_writer()), step);
        let edits = self.edits(dice);
        let commit = Action::commit(w, edits.clone());
        let read = Action::read(r, moves::read(dice.pick(&self.reads), &self.start, dice));
        let timeline = &mut self.timeline;
        match choice {
            Move::Read => timeline.call(read),
            Move::Commit => timeline.call(commit),
            Move::Cycle => {
                timeline.call(commit);
                timeline.close(writer);
            }
            Move::Peek => {
                timeline.ensure_idle(reader);
                timeline.ensure_idle(writer);
                let until = moves::pause_in_commit(&self.start, &mut timeline.timing);
                timeline.push_paused(commit, until, 0);
                timeline.push(read.clone());
                timeline.end_pause(writer);
                timeline.push(read);
            }
            Move::Burst => {
                let repeats =
                    if self.start.rows >= MANY_ROWS { 1 } else { 2 + dice.below(MAX_BURST) };
                timeline.ensure_idle(reader);
                for _ in 0..repeats {
                    timeline.push(read.clone());
                }
                timeline.call(commit);
                timeline.step(read);
            }
            Move::OpenWriter => timeline.ensure_open(writer),
            Move::CloseWriter => timeline.close(writer),
            Move::Checkpoint => {
                timeline.call(housekeeping(WriterStep::Checkpoint(dice.pick(Checkpoint::VARIANTS))))
            }
            Move::Spill => {
                timeline.call(housekeeping(WriterStep::Spill(edits)));
                if dice.one_in(2) {
                    timeline.call(read);
                }
            }
            Move::Rollback => timeline.call(housekeeping(WriterStep::Rollback)),
            Move::Vacuum => timeline.call(housekeeping(WriterStep::Vacuum)),
            Move::CloseReader => timeline.close(reader),
            Move::Calm => self.close_everyone(),
            Move::Race => self.race(r, read, w, edits, dice),
            Move::Script(entry) => {
                let script = dice.pick(&self.scripts[entry]);
                self.play_script(script, read, edits, dice);
            }
        }
    }

    /// A last writer comes and goes, so that no sidecar is left.
    fn close_everyone(&mut self) {
        self.timeline.close_all(|_| true);
        self.timeline.ensure_open(ProcessId::Writer(1));
        self.timeline.close(ProcessId::Writer(1));
    }

    fn follow(&mut self, actions: Vec<Action>) {
        for action in actions {
            if action.commits() {
                self.timeline.call(action);
            } else if !self.timeline.is_redundant(&action) {
                self.timeline.step(action);
            }
        }
    }

    /// One or two of its changes, half of the time with the case's own edits in their commits.
    fn play_script(&mut self, script: Script, read: Action, edits: Vec<Edit>, dice: &mut Dice) {
        let is_inside_a_read = self.timeline.last_paused().is_some();
        self.timeline.close_all(|process| !process.is_reader());
        if !is_inside_a_read {
            // A reader that began with no sidecars is the one that may overlook them.
            if script.is_cold || dice.one_in(3) {
                self.close_everyone();
            }
            self.follow(script.before);
            if !script.is_cold {
                self.timeline.ensure_open(ProcessId::Reader(1));
                self.timeline.call(read.clone());
            }
        }
        let first = dice.below(script.changes.len());
        let (count, has_own_edits) = (1 + dice.below(2), dice.one_in(2));
        for mut change in script.changes.into_iter().skip(first).take(count) {
            if has_own_edits {
                change
                    .iter_mut()
                    .filter_map(Action::edits_mut)
                    .for_each(|it| it.clone_from(&edits));
            }
            self.follow(change);
            self.timeline.call(read.clone());
        }
    }

    /// Needs no change point, and spends none.
    fn race(&mut self, number: u8, read: Action, writer: u8, edits: Vec<Edit>, dice: &mut Dice) {
        let change_points = std::mem::take(&mut self.timeline.change_points);
        let (reader, start, reads) = (ProcessId::Reader(number), self.start, &self.profile.reads);
        if self.timeline.is_anyone_open() && !dice.one_in(4) {
            self.close_everyone();
        }
        let timeline = &mut self.timeline;
        timeline.ensure_open(reader);
        // Tearing takes a cache that holds some pages and lacks others.
        if !dice.one_in(3) {
            let kind = dice.pick(&[reads[0], reads[0], self.reads[0]]);
            timeline.step(Action::read(number, moves::read(kind, &start, dice)));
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
            timeline.call(commit.clone());
        }
        timeline.resume(reader);
        let until = moves::pause_in_race(&start, &mut timeline.timing);
        timeline.push_paused(read, until, 0);
        if !commits_first || dice.one_in(3) {
            timeline.call(commit);
        }
        if !dice.one_in(5) {
            timeline.close(ProcessId::Writer(writer));
        }
        timeline.end_pause(reader);
        timeline.change_points = change_points;
    }
}
