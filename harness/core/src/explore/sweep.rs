//! Systematic preemptions: in each starting state, each call is paused at each of its points while
//! each peer action runs, for readers and for writers.

use super::scenes::{Scene, grow, rewrite, scenes, widest_read, writer};
use crate::error::Result;
use crate::evidence::Part;
use crate::run::{Ending, Run, Runner};
use crate::schedule::{
    Action, MANY_ROWS, Point, ProcessId, Schedule, Step, Until, WriterStep, broad_read,
};
use crate::setup::Setup;
use staleproof_intercept::{Event, Op, Role};
use staleproof_model::Request;
use std::collections::BTreeMap;

/// How many of a call's most promising points the reads share out among themselves.
const STAGGERED: usize = 8;

#[derive(Clone, Copy)]
struct Entry {
    scene: usize,
    peer: usize,
    /// With none, the intrusion comes before the call.
    point: Option<Point>,
}

pub struct Sweep {
    scenes: Vec<Scene>,
    /// Breadth first: every intrusion gets a case before any gets a second.
    entries: Vec<Entry>,
    pub commuting: u64,
}

/// Whether pausing before `points[index]` can show nothing that pausing one point earlier does not.
fn commutes(scene: &Scene, peer: &[Action], points: &[Point], index: usize) -> bool {
    let event = |back: usize| index.checked_sub(back).map(|index| points[index].event);
    let is = |back, op, role| event(back) == Some(Event { op, role });
    if scene.call.process().is_some_and(ProcessId::is_reader) {
        // Between two page reads, a peer that writes only to the WAL changes neither page.
        let stays_in_wal = |action: &Action| {
            use WriterStep::{Commit, Open, Spill};
            matches!(
                action,
                Action::Writer(_, Open { exclusive: false } | Commit { .. } | Spill(_))
            )
        };
        let leaves_main_file = !scene.start.rollback_journal && peer.iter().all(stays_in_wal);
        return leaves_main_file && is(0, Op::Read, Role::Db) && is(1, Op::Read, Role::Db);
    }
    // Nobody can tell that a writer has read, nor one more frame of an unfinished commit.
    let only_looked =
        event(1).is_some_and(|last| matches!(last.op, Op::Read | Op::Size | Op::Stat));
    only_looked || (0..3).all(|back| is(back, Op::Write, Role::Wal))
}

/// An order in which any prefix is well spread: each kind of operation takes its turn, and within
/// a kind the occurrences come by halving.
fn spread(points: Vec<Point>) -> Vec<Point> {
    let mut kinds: BTreeMap<Event, Vec<Point>> = BTreeMap::new();
    points.into_iter().for_each(|point| kinds.entry(point.event).or_default().push(point));
    let mut ranked = Vec::new();
    for mut points in
        kinds.into_values().map(|points| points.into_iter().zip(1u32..).collect::<Vec<_>>())
    {
        points.sort_by_key(|(_, place)| place.reverse_bits());
        ranked.extend(points.into_iter().enumerate().map(|(turn, (point, _))| (turn, point)));
    }
    let delay = |event: Event| match (event.op, event.role) {
        (Op::Read | Op::Write | Op::Stat, _) | (Op::Sync, Role::Wal) => 0,
        _ => 2,
    };
    ranked.sort_by_key(|(turn, point)| (turn + delay(point.event), *turn));
    ranked.into_iter().map(|(_, point)| point).collect()
}

/// A reader's reads share most of their code, and so their races. Each read begins at another
/// point, so that a short sweep tries many points once and not a few points on every read.
fn stagger(setup: &Setup, call: &Action, points: &mut [Point]) {
    let Action::Reader(_, Request::Read(read)) = call else { return };
    let reads = &setup.contract.reads;
    let place = reads.iter().position(|kind| *kind == read.kind()).unwrap_or(0);
    let window = points.len().min(STAGGERED);
    points[..window].rotate_left(window * place / reads.len());
}

fn points_of(run: &Run, step: usize) -> Vec<Point> {
    let Some(process) = run.steps.get(step).map(|step| step.action.process()) else {
        return Vec::new();
    };
    let own = run
        .lines
        .iter()
        .filter(|line| line.step == step && run.steps[line.call].action.process() == process);
    own.filter(|line| line.part != Part::Audit && line.background.is_none())
        .flat_map(|line| line.points.iter().copied())
        .collect()
}

fn paused(action: Action, point: Point) -> Step {
    Step { until: Some(Until::Point(point)), ..action.into() }
}

impl Sweep {
    /// Runs each scene's call once, undisturbed, to learn its points.
    pub fn plan(runner: &mut Runner, plan: &super::Plan) -> Result<Sweep> {
        let setup = runner.setup;
        // In `check`, the essentials have tried the learnt sizes.
        let learns = setup.pauses && !plan.essentials;
        let learnt = if learns {
            super::essentials::learn_sizes(runner, &mut Vec::new())?
        } else {
            Vec::new()
        };
        let scenes = scenes(setup, &learnt);
        let (mut ranked, mut commuting) = (Vec::new(), 0);
        for (index, scene) in scenes.iter().enumerate() {
            let steps = scene.before.iter().chain([&scene.call]).cloned().map(Step::from).collect();
            let points = match setup.pauses && scene.pauses && !setup.halt.is_set() {
                true => points_of(
                    &runner.run_once(&Schedule { start: scene.start, steps }, Ending::Abrupt)?,
                    scene.before.len(),
                ),
                false => Vec::new(),
            };
            for (peer, actions) in scene.peer_steps.iter().enumerate() {
                let distinct = (0..points.len()).filter(|at| {
                    !(plan.reduce && setup.uses_wal() && commutes(scene, actions, &points, *at))
                });
                let mut kept = spread(distinct.map(|at| points[at]).collect());
                stagger(setup, &scene.call, &mut kept);
                commuting += (points.len() - kept.len()) as u64;
                let between =
                    scene.call.process().is_some_and(ProcessId::is_reader).then_some(None);
                let cases = between.into_iter().chain(kept.into_iter().map(Some));
                // A large case costs as much as many small ones.
                let cost = if scene.start.rows >= MANY_ROWS { 2 } else { 1 };
                ranked.extend(
                    cases.enumerate().map(|(turn, point)| {
                        ((turn + 1) * cost, Entry { scene: index, peer, point })
                    }),
                );
            }
        }
        ranked.sort_by_key(|(turn, _)| *turn);
        Ok(Sweep {
            scenes,
            entries: ranked.into_iter().map(|(_, entry)| entry).collect(),
            commuting,
        })
    }

    pub fn total(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn case(&self, index: u64) -> Schedule {
        let Entry { scene, peer, point } = self.entries[index as usize];
        let Scene { start, before, call, peer_steps, .. } = &self.scenes[scene];
        let mut steps: Vec<Step> = before.iter().cloned().map(Step::from).collect();
        steps.extend(point.map(|point| paused(call.clone(), point)));
        steps.extend(peer_steps[peer].iter().cloned().map(Step::from));
        steps.push(
            call.process().filter(|_| point.is_some()).map_or(call.clone(), Action::resume).into(),
        );
        Schedule { start: *start, steps }
    }
}

/// Every way to add one preemption after the last one that `run` had.
pub fn deeper(setup: &Setup, run: &Run) -> Vec<Schedule> {
    let steps = &run.steps[..run.own_steps.min(run.steps.len())];
    let Some(last_pause) = steps.iter().rposition(|step| step.until.is_some()) else {
        return Vec::new();
    };
    let mut schedules = Vec::new();
    for (index, step) in steps.iter().enumerate().skip(last_pause + 1) {
        let Some(process) = step.action.process().filter(|_| step.action.can_pause()) else {
            continue;
        };
        let waiting = steps[last_pause].action.process().filter(|outer| *outer != process);
        let peer_steps = match (waiting, process) {
            // The call that was paused overtakes the one that interrupted it.
            (Some(outer), _) => vec![vec![Action::resume(outer)]],
            (None, ProcessId::Reader(_)) => vec![
                vec![Action::open_writer(1), grow()],
                vec![Action::open_writer(1), rewrite(), writer(WriterStep::Close)],
                vec![writer(WriterStep::Close)],
            ],
            (None, ProcessId::Writer(_)) => {
                vec![vec![Action::read(1, broad_read(widest_read(setup)))]]
            }
        };
        for (point, peer) in points_of(run, index)
            .into_iter()
            .flat_map(|point| peer_steps.iter().map(move |all| (point, all)))
        {
            let middle = peer.iter().cloned().chain([Action::resume(process)]).map(Step::from);
            let head = steps[..index].iter().cloned().chain([paused(step.action.clone(), point)]);
            let steps = head.chain(middle).chain(steps[index + 1..].iter().cloned()).collect();
            schedules.push(Schedule { start: run.start, steps });
        }
    }
    schedules
}
