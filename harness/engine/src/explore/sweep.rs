//! Systematic preemptions: in each starting state, each call is paused at each of its points while
//! each peer action runs, for readers and for writers.

use crate::contract::Fault;
use crate::error::Result;
use crate::run::{Ending, Lab, Part, Rig, Run};
use crate::schedule::{
    Action, Checkpoint, Edit, FileStep, MANY_ROWS, Point, Schedule, Start, Step, Times, Until, Who,
    WriterStep, broad_read,
};
use staleproof_intercept::{Event, Op, Role};
use staleproof_model::{Read, ReadKind, Request};
use std::collections::BTreeMap;

/// A few rows to a page and a few pages, which is what tearing takes.
const SEVERAL_PAGES: Start = Start::sized(12, 700);

/// One call in one state, and what peers may do inside it.
struct Scene {
    start: Start,
    before: Vec<Action>,
    call: Action,
    intrusions: Vec<Vec<Action>>,
}

#[derive(Clone, Copy)]
struct Entry {
    scene: usize,
    intrusion: usize,
    /// With none, the intrusion comes before the call.
    point: Option<Point>,
}

pub struct Sweep {
    scenes: Vec<Scene>,
    /// Breadth first: every intrusion gets a case before any gets a second.
    entries: Vec<Entry>,
    pub commuting: u64,
}

fn writer(step: WriterStep) -> Action {
    Action::Writer(1, step)
}

/// Changes every answer, and the size of the file.
fn grow() -> Action {
    Action::commit(1, vec![Edit::Rewrite, Edit::Grow(6)])
}

fn rewrite() -> Action {
    Action::commit(1, vec![Edit::Rewrite])
}

fn open_reader(number: u8) -> Action {
    Action::Reader(number, Request::Open)
}

/// The application's writer only commits, so a second one does it instead.
fn housekeeping(rig: &Rig, step: WriterStep) -> Vec<Action> {
    match rig.subject.writer {
        Some(_) => vec![Action::open_writer(2), Action::Writer(2, step)],
        None => vec![writer(step)],
    }
}

fn reader_scenes(rig: &Rig) -> Vec<Scene> {
    let (open, close) = (Action::open_writer(1), writer(WriterStep::Close));
    let checkpoint = |mode| housekeeping(rig, WriterStep::Checkpoint(mode));
    let shrink = Action::commit(1, vec![Edit::Shrink(8)]);
    let arriving = vec![
        vec![open.clone(), rewrite(), close.clone()],
        vec![open.clone(), grow(), close.clone()],
        vec![open.clone(), grow()],
        vec![open.clone()],
        [vec![open.clone(), grow()], checkpoint(Checkpoint::Truncate)].concat(),
        vec![open.clone(), shrink, writer(WriterStep::Vacuum), close.clone()],
    ];
    let present = vec![
        vec![close.clone()],
        vec![grow()],
        checkpoint(Checkpoint::Truncate),
        [vec![rewrite()], checkpoint(Checkpoint::Passive)].concat(),
        housekeeping(rig, WriterStep::Spill(vec![Edit::Rewrite])),
    ];
    let scene = |start, before: &[&Action], call: &Action, intrusions: &[Vec<Action>]| Scene {
        start,
        before: before.iter().copied().cloned().collect(),
        call: call.clone(),
        intrusions: intrusions.into(),
    };
    let (plain, r1, grow) = (SEVERAL_PAGES, open_reader(1), grow());
    let mut scenes =
        vec![scene(plain, &[], &r1, &arriving), scene(plain, &[&open, &grow], &r1, &present)];
    let reads = &rig.contract.reads;
    let glance = Action::read(
        1,
        if reads.contains(&ReadKind::Get) {
            Read::Get(vec!["a".into()])
        } else {
            broad_read(reads[0])
        },
    );
    let has = |fault| rig.contract.has(fault);
    for kind in reads {
        let read = Action::read(1, broad_read(*kind));
        scenes.push(scene(plain, &[&r1], &read, &arriving));
        scenes.push(scene(plain, &[&open, &grow, &r1], &read, &present));
        // A command starts cold every time, so earlier reads matter only for the sidecars they leave.
        scenes.push(scene(plain, &[&r1, &read], &read, &arriving[..3]));
        if rig.subject.commands().is_none() {
            scenes.push(scene(plain, &[&r1, &read, &open, &grow], &read, &present));
            scenes.push(scene(plain, &[&r1, &glance], &read, &arriving[..2]));
            // A count warms the header and an index, and leaves the table cold.
            if reads.contains(&ReadKind::Count) && *kind != ReadKind::Count {
                scenes.push(scene(
                    plain,
                    &[&r1, &Action::read(1, Read::Count)],
                    &read,
                    &arriving[1..2],
                ));
            }
            scenes.push(scene(plain, &[&r1, &read, &open], &read, &present[..2]));
            scenes.push(scene(plain, &[&open, &grow, &r1, &read], &read, &present[..3]));
            scenes.push(scene(plain, &[&r1, &read, &open, &grow, &close], &read, &arriving[..2]));
        }
        if has(Fault::FrozenStat) {
            scenes.push(scene(
                plain,
                &[&Action::Stat(Times::Frozen), &r1, &glance],
                &read,
                &arriving[..1],
            ));
        }
        if matches!(kind, ReadKind::Get | ReadKind::Scan | ReadKind::Run(_)) || reads.len() == 1 {
            let large = Start::sized(MANY_ROWS, 5);
            scenes.push(scene(large, &[&r1], &read, &arriving[..1]));
            scenes.push(scene(large, &[&open, &r1], &read, &[vec![rewrite()]]));
        }
    }
    let read = Action::read(1, broad_read(widest_read(rig)));
    if has(Fault::Kill) {
        scenes.push(scene(plain, &[&r1, &open, &grow, &Action::Kill(1)], &read, &arriving[..3]));
    }
    if has(Fault::Sidecars) {
        let edits =
            [FileStep::CreateWal, FileStep::CreateShm].map(|step| vec![Action::Files(step)]);
        scenes.push(scene(plain, &[&r1], &read, &edits));
    }
    if has(Fault::RollbackJournal) {
        let intrusions = [present[1].clone(), present[4].clone()];
        scenes.push(scene(
            Start { rollback_journal: true, ..plain },
            &[&open, &r1],
            &read,
            &intrusions,
        ));
    }
    if has(Fault::ReadOnlyDir) {
        scenes.push(scene(Start { read_only: true, ..plain }, &[&r1], &read, &arriving[..3]));
        scenes.push(scene(
            Start { read_only: true, ..plain },
            &[&open, &grow, &r1],
            &read,
            &present[..3],
        ));
    }
    if has(Fault::ExclusiveLock) {
        let open = Action::Writer(2, WriterStep::Open { exclusive: true });
        scenes.push(scene(
            plain,
            &[&r1],
            &read,
            &[vec![open, Action::commit(2, vec![Edit::Rewrite])]],
        ));
    }
    scenes
}

fn widest_read(rig: &Rig) -> ReadKind {
    let reads = &rig.contract.reads;
    [ReadKind::Scan, ReadKind::Get]
        .into_iter()
        .find(|kind| reads.contains(kind))
        .unwrap_or(reads[0])
}

fn writer_scenes(rig: &Rig) -> Vec<Scene> {
    let reads =
        |reader| rig.contract.reads.iter().map(move |kind| Action::read(reader, broad_read(*kind)));
    let widest = |reader| Action::read(reader, broad_read(widest_read(rig)));
    let mut intrusions: Vec<_> = reads(1).map(|read| vec![read]).collect();
    intrusions.push([open_reader(2)].into_iter().chain(reads(2)).chain([widest(1)]).collect());
    let open = Action::open_writer(1);
    let mut calls = vec![
        (vec![], open.clone()),
        (vec![open.clone()], grow()),
        (vec![open.clone(), grow()], writer(WriterStep::Close)),
    ];
    for step in [
        WriterStep::Checkpoint(Checkpoint::Truncate),
        WriterStep::Checkpoint(Checkpoint::Passive),
        WriterStep::Vacuum,
    ] {
        let mut steps = [vec![open.clone(), grow()], housekeeping(rig, step)].concat();
        calls.extend(steps.pop().map(|call| (steps, call)));
    }
    let warm: Vec<_> = [open_reader(1)].into_iter().chain(reads(1)).collect();
    let rollback = Start { rollback_journal: true, ..SEVERAL_PAGES };
    let mut scenes = Vec::new();
    for (index, (leading, call)) in calls.into_iter().enumerate() {
        let mut intrusions = intrusions.clone();
        if let (Some(Who::Writer(number)), true) = (call.who(), rig.contract.has(Fault::Kill)) {
            intrusions.insert(0, vec![Action::Kill(number)]);
        }
        let mut add = |start, before: [&[Action]; 2], intrusions: &[Vec<Action>]| {
            scenes.push(Scene {
                start,
                before: before.concat(),
                call: call.clone(),
                intrusions: intrusions.into(),
            });
        };
        add(SEVERAL_PAGES, [&warm, &leading], &intrusions);
        // These readers ask everything in one case, which saves a case for each read.
        let briefly = [intrusions[0].clone(), reads(1).collect()];
        if index > 0 {
            add(SEVERAL_PAGES, [&leading, &warm], &briefly);
        }
        if index == 1 && rig.contract.has(Fault::RollbackJournal) {
            add(rollback, [&warm, &leading], &briefly);
        }
    }
    scenes
}

/// Whether pausing before `points[index]` can show nothing that pausing one point earlier does not.
fn commutes(scene: &Scene, intrusion: &[Action], points: &[Point], index: usize) -> bool {
    let event = |back: usize| index.checked_sub(back).map(|index| points[index].event);
    let is = |back, op, role| event(back) == Some(Event { op, role });
    if scene.call.who().is_some_and(Who::is_reader) {
        // Between two page reads, a peer that writes only to the WAL changes neither page.
        let stays_in_wal = |action: &Action| {
            use WriterStep::{Commit, Open, Spill};
            matches!(
                action,
                Action::Writer(_, Open { exclusive: false } | Commit { .. } | Spill(_))
            )
        };
        let leaves_main_file = !scene.start.rollback_journal && intrusion.iter().all(stays_in_wal);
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
    let urgency = |point: &Point| !matches!(point.event.op, Op::Read | Op::Write | Op::Stat);
    ranked.sort_by_key(|(turn, point)| (turn + 2 * usize::from(urgency(point)), *turn));
    ranked.into_iter().map(|(_, point)| point).collect()
}

fn points_of(run: &Run, step: usize) -> Vec<Point> {
    let Some(who) = run.steps.get(step).map(|step| step.action.who()) else { return Vec::new() };
    let own = run
        .lines
        .iter()
        .filter(|line| line.step == step && run.steps[line.call].action.who() == who);
    own.filter(|line| line.part != Part::Audit)
        .flat_map(|line| line.points.iter().copied())
        .collect()
}

fn paused(action: Action, point: Point) -> Step {
    Step { until: Some(Until::Point(point)), ..action.into() }
}

impl Sweep {
    /// Runs each scene's call once, undisturbed, to learn its points.
    pub fn plan(lab: &mut Lab, reduce: bool) -> Result<Sweep> {
        let rig = lab.rig;
        let scenes: Vec<_> = reader_scenes(rig).into_iter().chain(writer_scenes(rig)).collect();
        let (mut ranked, mut commuting) = (Vec::new(), 0);
        for (index, scene) in scenes.iter().enumerate() {
            let steps = scene.before.iter().chain([&scene.call]).cloned().map(Step::from).collect();
            let points = match rig.pauses {
                true => points_of(
                    &lab.run(&Schedule { start: scene.start, steps }, Ending::Abrupt)?,
                    scene.before.len(),
                ),
                false => Vec::new(),
            };
            for (intrusion, actions) in scene.intrusions.iter().enumerate() {
                let distinct = (0..points.len())
                    .filter(|at| !(reduce && commutes(scene, actions, &points, *at)));
                let kept = spread(distinct.map(|at| points[at]).collect());
                commuting += (points.len() - kept.len()) as u64;
                let between = scene.call.who().is_some_and(Who::is_reader).then_some(None);
                let cases = between.into_iter().chain(kept.into_iter().map(Some));
                // A large case costs as much as many small ones.
                let cost = if scene.start.rows >= MANY_ROWS { 2 } else { 1 };
                ranked.extend(cases.enumerate().map(|(turn, point)| {
                    ((turn + 1) * cost, Entry { scene: index, intrusion, point })
                }));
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
        let Entry { scene, intrusion, point } = self.entries[index as usize];
        let Scene { start, before, call, intrusions } = &self.scenes[scene];
        let mut steps: Vec<Step> = before.iter().cloned().map(Step::from).collect();
        steps.extend(point.map(|point| paused(call.clone(), point)));
        steps.extend(intrusions[intrusion].iter().cloned().map(Step::from));
        steps.push(
            call.who().filter(|_| point.is_some()).map_or(call.clone(), Action::Resume).into(),
        );
        Schedule { start: *start, steps }
    }
}

/// Every way to add one preemption after the last one that `run` had.
pub fn deeper(rig: &Rig, run: &Run) -> Vec<Schedule> {
    let steps = &run.steps[..run.own_steps.min(run.steps.len())];
    let Some(last_pause) = steps.iter().rposition(|step| step.until.is_some()) else {
        return Vec::new();
    };
    let mut schedules = Vec::new();
    for (index, step) in steps.iter().enumerate().skip(last_pause + 1) {
        let Some(who) = step.action.who().filter(|_| step.action.can_pause()) else { continue };
        let waiting = steps[last_pause].action.who().filter(|outer| *outer != who);
        let intrusions = match (waiting, who) {
            // The call that was paused overtakes the one that interrupted it.
            (Some(outer), _) => vec![vec![Action::Resume(outer)]],
            (None, Who::Reader(_)) => vec![
                vec![Action::open_writer(1), grow()],
                vec![Action::open_writer(1), rewrite(), writer(WriterStep::Close)],
                vec![writer(WriterStep::Close)],
            ],
            (None, Who::Writer(_)) => vec![vec![Action::read(1, broad_read(widest_read(rig)))]],
        };
        for (point, intrusion) in points_of(run, index)
            .into_iter()
            .flat_map(|point| intrusions.iter().map(move |all| (point, all)))
        {
            let middle = intrusion.iter().cloned().chain([Action::Resume(who)]).map(Step::from);
            let head = steps[..index].iter().cloned().chain([paused(step.action.clone(), point)]);
            let steps = head.chain(middle).chain(steps[index + 1..].iter().cloned()).collect();
            schedules.push(Schedule { start: run.start, steps });
        }
    }
    schedules
}
