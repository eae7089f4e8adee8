//! What the sweep tries: calls in their starting states, and what peers do inside them.

use crate::contract::Fault;
use crate::schedule::{
    Action, Checkpoint, Edit, FileStep, MANY_ROWS, OddPath, ProcessId, Start, Times, WriterStep,
    broad_read, values,
};
use crate::setup::Setup;
use staleproof_model::{Read, ReadKind, Request};
use strum::VariantArray;

/// A few rows to a page and a few pages, which is what tearing takes.
pub const SEVERAL_PAGES: Start = Start::sized(12, 700);

/// One call in one state, and what peers may do inside it.
pub struct Scene {
    pub start: Start,
    pub before: Vec<Action>,
    pub call: Action,
    pub peer_steps: Vec<Vec<Action>>,
    /// Whether the intrusions also come inside the call, and not only before it.
    pub pauses: bool,
}

/// `learnt` holds the sizes at which reads change their ways.
pub fn scenes(setup: &Setup, learnt: &[(ReadKind, usize)]) -> Vec<Scene> {
    let at_size = |(kind, rows): &(ReadKind, usize)| Scene {
        start: Start::sized(*rows, Start::default().width),
        before: vec![Action::open_writer(1), open_reader(1)],
        call: Action::read(1, broad_read(*kind)),
        peer_steps: vec![vec![rewrite()]],
        pauses: true,
    };
    [changes_between_reads, reader_scenes, writer_scenes]
        .iter()
        .flat_map(|some| some(setup))
        .chain(learnt.iter().map(at_size))
        .collect()
}

/// Named writes leave a few rows only, so that a read with a limit still shows the next.
pub fn usual_start(setup: &Setup) -> Start {
    if setup.has_rows() { SEVERAL_PAGES } else { Start::sized(4, Start::default().width) }
}

/// A step for each named write. The application's writer makes none, so a second one does.
pub fn named_writes(setup: &Setup) -> Vec<Action> {
    let number = if setup.backend.writer.is_some() { 2 } else { 1 };
    setup.backend.writes.iter().map(|write| Action::write(number, &write.name)).collect()
}

pub fn writer(step: WriterStep) -> Action {
    Action::Writer(1, step)
}

/// Changes every answer, and the size of the file.
pub fn grow() -> Action {
    Action::commit(1, vec![Edit::Rewrite, Edit::Grow(6)])
}

pub fn rewrite() -> Action {
    Action::commit(1, vec![Edit::Rewrite])
}

pub fn open_reader(number: u8) -> Action {
    Action::Reader(number, Request::Open)
}

/// The application's writer only commits, so a second one does it instead.
pub fn housekeeping(setup: &Setup, step: WriterStep) -> Vec<Action> {
    match setup.backend.writer {
        Some(_) => vec![Action::open_writer(2), Action::Writer(2, step)],
        None => vec![writer(step)],
    }
}

/// Changes that leave the usual cache keys as they were: sizes, counts, counters and sidecars.
fn changes_between_reads(setup: &Setup) -> Vec<Scene> {
    let (r1, open, close) = (open_reader(1), Action::open_writer(1), writer(WriterStep::Close));
    let read = Action::read(1, broad_read(widest_read(setup)));
    let (first, last) = (values::id(0), values::id(SEVERAL_PAGES.rows - 1));
    let cycle = |commit| vec![open.clone(), commit, close.clone()];
    let mut scenes = Vec::new();
    let plain = Start { writers_in_children: setup.capabilities.shares_process, ..SEVERAL_PAGES };
    let mut add = |start, leading: Vec<Action>, peer_steps| {
        let before = [leading, vec![r1.clone(), read.clone()]].concat();
        let call = read.clone();
        scenes.push(Scene { start, before, call, peer_steps, pauses: false });
    };
    let small = [
        vec![Edit::put(&*first)],
        vec![Edit::Delete(first)],
        vec![Edit::Delete(last.clone()), Edit::put(last)],
    ]
    .map(|edits| Action::commit(1, edits));
    // Starting the WAL again overwrites it in place, so its size stays.
    let restart = housekeeping(setup, WriterStep::Checkpoint(Checkpoint::Restart));
    let reuse = [restart, vec![rewrite()]].concat();
    let live = vec![open.clone(), rewrite()];
    let mut changes: Vec<_> = small.iter().map(|commit| vec![commit.clone()]).collect();
    changes.push(reuse.clone());
    // A reader that has dropped its locks is left with sidecars that no longer exist.
    changes.push([vec![read.clone(), close.clone()], live.clone()].concat());
    add(plain, live.clone(), changes);
    add(plain, vec![], small.map(cycle).into());
    // Some readers cache only files that have been left alone for a while.
    add(Start { aged: true, ..plain }, vec![], vec![live.clone(), cycle(rewrite())]);
    if setup.contract.has(Fault::CoarseStat) {
        add(plain, vec![Action::Stat(Times::Coarse)], vec![cycle(rewrite())]);
    }
    if setup.contract.has(Fault::FrozenStat) {
        add(plain, [vec![Action::Stat(Times::Frozen)], live].concat(), vec![reuse]);
    }
    if setup.contract.has(Fault::Kill) && setup.contract.has(Fault::Sidecars) {
        let lost = |step| vec![open.clone(), grow(), Action::kill_writer(1), Action::Files(step)];
        let warm = [FileStep::RemoveShm, FileStep::GarbleShm, FileStep::JunkWal].map(lost);
        // A reader that holds a lock keeps the sidecars from being touched, so it also leaves.
        let leaves = vec![Action::Reader(1, Request::Close)];
        let cold = warm.clone().map(|steps| [leaves.clone(), steps, vec![r1.clone()]].concat());
        add(plain, vec![], [warm, cold].concat());
    }
    if setup.contract.has(Fault::Replace) {
        let restore = vec![Action::Files(FileStep::Restore)];
        add(plain, cycle(rewrite()), vec![restore.clone(), [restore, cycle(rewrite())].concat()]);
    }
    if setup.contract.has(Fault::Overwrite) {
        add(
            plain,
            cycle(rewrite()),
            [FileStep::Overwrite, FileStep::Recreate].map(|step| vec![Action::Files(step)]).into(),
        );
    }
    if setup.contract.has(Fault::OddPaths) {
        for path in OddPath::VARIANTS {
            let changes = vec![vec![open.clone(), rewrite()], cycle(rewrite())];
            add(Start { path: Some(*path), ..plain }, vec![], changes);
        }
    }
    scenes
}

fn reader_scenes(setup: &Setup) -> Vec<Scene> {
    let (open, close) = (Action::open_writer(1), writer(WriterStep::Close));
    let checkpoint = |mode| housekeeping(setup, WriterStep::Checkpoint(mode));
    let shrink = Action::commit(1, vec![Edit::Shrink(8)]);
    let arriving = vec![
        vec![open.clone(), rewrite(), close.clone()],
        vec![open.clone(), grow(), close.clone()],
        vec![open.clone(), grow()],
        vec![open.clone()],
        [vec![open.clone(), grow()], checkpoint(Checkpoint::Truncate)].concat(),
        vec![open.clone(), shrink, writer(WriterStep::Vacuum), close.clone()],
    ];
    let mut present = vec![
        vec![close.clone()],
        vec![grow()],
        checkpoint(Checkpoint::Truncate),
        [vec![rewrite()], checkpoint(Checkpoint::Passive)].concat(),
        housekeeping(setup, WriterStep::Spill(vec![Edit::Rewrite])),
    ];
    present.extend(named_writes(setup).into_iter().map(|write| vec![write]));
    let scene = |start, before: &[&Action], call: &Action, peer_steps: &[Vec<Action>]| Scene {
        start,
        before: before.iter().copied().cloned().collect(),
        call: call.clone(),
        peer_steps: peer_steps.into(),
        pauses: true,
    };
    let (plain, r1, grow) = (usual_start(setup), open_reader(1), grow());
    let mut scenes =
        vec![scene(plain, &[], &r1, &arriving), scene(plain, &[&open, &grow], &r1, &present)];
    let reads = &setup.contract.reads;
    let glance = Action::read(
        1,
        if reads.contains(&ReadKind::Get) {
            Read::Get(vec!["a".into()])
        } else {
            broad_read(reads[0])
        },
    );
    let has = |fault| setup.contract.has(fault);
    for kind in reads {
        let read = Action::read(1, broad_read(*kind));
        scenes.push(scene(plain, &[&r1], &read, &arriving));
        scenes.push(scene(plain, &[&open, &grow, &r1], &read, &present));
        // A command starts cold every time, so earlier reads matter only for the sidecars they leave.
        scenes.push(scene(plain, &[&r1, &read], &read, &arriving[..3]));
        if setup.capabilities.is_persistent {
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
        if matches!(kind, ReadKind::Get | ReadKind::Scan | ReadKind::Run(_) | ReadKind::Query(_))
            || reads.len() == 1
        {
            let large = Start::sized(MANY_ROWS, 5);
            scenes.push(scene(large, &[&r1], &read, &arriving[..1]));
            scenes.push(scene(large, &[&open, &r1], &read, &[vec![rewrite()]]));
        }
    }
    let read = Action::read(1, broad_read(widest_read(setup)));
    if has(Fault::Kill) {
        scenes.push(scene(
            plain,
            &[&r1, &open, &grow, &Action::kill_writer(1)],
            &read,
            &arriving[..3],
        ));
    }
    if has(Fault::Sidecars) {
        let edits =
            [FileStep::CreateWal, FileStep::CreateShm].map(|step| vec![Action::Files(step)]);
        scenes.push(scene(plain, &[&r1], &read, &edits));
    }
    if has(Fault::RollbackJournal) {
        let peer_steps = [present[1].clone(), present[4].clone()];
        scenes.push(scene(
            Start { rollback_journal: true, ..plain },
            &[&open, &r1],
            &read,
            &peer_steps,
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

/// Reads that warm a part of the reader's cache: a first row, or the header and an index.
pub fn glances(setup: &Setup) -> Vec<Action> {
    let reads = [Read::Get(vec!["a".into()]), Read::Count].into_iter();
    let offered = reads.filter(|read| {
        setup.capabilities.is_persistent && setup.contract.reads.contains(&read.kind())
    });
    offered.map(|read| Action::read(1, read)).collect()
}

pub fn widest_read(setup: &Setup) -> ReadKind {
    let reads = &setup.contract.reads;
    [ReadKind::Scan, ReadKind::Get]
        .into_iter()
        .find(|kind| reads.contains(kind))
        .unwrap_or(reads[0])
}

fn writer_scenes(setup: &Setup) -> Vec<Scene> {
    let reads = |reader| {
        setup.contract.reads.iter().map(move |kind| Action::read(reader, broad_read(*kind)))
    };
    let widest = |reader| Action::read(reader, broad_read(widest_read(setup)));
    let mut peer_steps: Vec<_> = reads(1).map(|read| vec![read]).collect();
    peer_steps.push([open_reader(2)].into_iter().chain(reads(2)).chain([widest(1)]).collect());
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
        let mut steps = [vec![open.clone(), grow()], housekeeping(setup, step)].concat();
        calls.extend(steps.pop().map(|call| (steps, call)));
    }
    calls.extend(named_writes(setup).into_iter().map(|write| (Vec::new(), write)));
    let warm: Vec<_> = [open_reader(1)].into_iter().chain(reads(1)).collect();
    let rollback = Start { rollback_journal: true, ..SEVERAL_PAGES };
    let mut scenes = Vec::new();
    for (index, (leading, call)) in calls.into_iter().enumerate() {
        let mut peer_steps = peer_steps.clone();
        if let (Some(ProcessId::Writer(number)), true) =
            (call.process(), setup.contract.has(Fault::Kill))
        {
            peer_steps.insert(0, vec![Action::kill_writer(number)]);
        }
        let mut add = |start, before: [&[Action]; 2], peer_steps: &[Vec<Action>]| {
            scenes.push(Scene {
                start,
                before: before.concat(),
                call: call.clone(),
                peer_steps: peer_steps.into(),
                pauses: true,
            });
        };
        add(SEVERAL_PAGES, [&warm, &leading], &peer_steps);
        // These readers ask everything in one case, which saves a case for each read.
        let briefly = [peer_steps[0].clone(), reads(1).collect()];
        if index > 0 {
            add(SEVERAL_PAGES, [&leading, &warm], &briefly);
        }
        if index == 1 && setup.contract.has(Fault::RollbackJournal) {
            add(rollback, [&warm, &leading], &briefly);
        }
    }
    scenes
}
