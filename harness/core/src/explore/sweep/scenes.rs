//! The sweep's starting states, each with one call and all that the catalogue can do around it.

use crate::catalogue::steps::{close, grow, open, open_reader, rewrite};
use crate::catalogue::{self, Aim, Interruption, PausedCall, Profile, Reads, Script};
use crate::schedule::{
    Action, Checkpoint, MANY_ROWS, ProcessId, SEVERAL_PAGES, Slot, Start, WriterStep, broad_read,
};
use staleproof_model::ReadKind;

pub struct Scene {
    pub start: Start,
    pub before: Vec<Action>,
    pub call: Action,
    /// Each of these comes just before the call.
    pub between: Vec<Vec<Action>>,
    /// Each of these comes at each point of the call, and ends the pause.
    pub inside: Vec<Vec<Action>>,
}

/// How many of the catalogue's interruptions a starting state gets.
#[derive(Clone, Copy, PartialEq)]
enum Breadth {
    All,
    /// Not those that are seldom worth it.
    Usual,
}

/// `learnt` holds the sizes at which reads change their ways.
pub fn scenes(profile: &Profile, learnt: &[(ReadKind, usize)]) -> Vec<Scene> {
    let mut scenes = Vec::new();
    for script in catalogue::scripts(profile) {
        scenes.extend(of_script(profile, &script));
    }
    scenes.push(interrupted(profile, Vec::new(), open_reader(1), Breadth::All));
    scenes.push(interrupted(profile, vec![open(), grow()], open_reader(1), Breadth::All));
    for kind in &profile.reads {
        scenes.extend(of_read(profile, *kind));
    }
    scenes.extend(of_writers(profile));
    scenes.extend(
        learnt.iter().map(|(kind, rows)| large(*kind, *rows, vec![open()], vec![rewrite()])),
    );
    scenes
}

fn resumed(mut steps: Vec<Action>) -> Vec<Action> {
    steps.push(Action::resume(ProcessId::Reader(1)));
    steps
}

fn of_script(profile: &Profile, script: &Script) -> Vec<Scene> {
    let read = profile.widest_read();
    let scene = |leading: &[Action], between, inside| Scene {
        start: script.start,
        before: [&script.before, leading].concat(),
        call: read.clone(),
        between,
        inside,
    };
    let warm = [open_reader(1), read.clone()];
    let mut scenes = vec![scene(&warm, script.changes.clone(), Vec::new())];
    if script.is_cold {
        let then_open = |change: &Vec<Action>| [change.clone(), vec![open_reader(1)]].concat();
        scenes.push(scene(&[], script.changes.iter().map(then_open).collect(), Vec::new()));
    }
    // The changes that every read gets come inside calls as interruptions.
    if script.reads == Reads::Each {
        return scenes;
    }
    let leaves_reader_alone =
        |change: &&Vec<Action>| !change.iter().any(|it| matches!(it, Action::Reader(..)));
    let inside: Vec<_> =
        script.changes.iter().filter(leaves_reader_alone).cloned().map(resumed).collect();
    scenes.push(scene(&warm[..1], Vec::new(), inside.clone()));
    if let Some(partial) = profile.partial_reads().into_iter().next() {
        scenes.push(scene(&[open_reader(1), partial], Vec::new(), inside));
    }
    scenes
}

fn of_read(profile: &Profile, kind: ReadKind) -> Vec<Scene> {
    let (r1, read) = (|| open_reader(1), || Action::read(1, broad_read(kind)));
    let mut states = vec![
        (vec![r1()], Breadth::All),
        (vec![open(), grow(), r1()], Breadth::All),
        // A command starts cold every time, so earlier reads matter only for the sidecars they leave.
        (vec![r1(), read()], Breadth::Usual),
    ];
    if profile.is_persistent {
        states.extend([
            (vec![r1(), read(), open(), grow()], Breadth::All),
            (vec![r1(), read(), open()], Breadth::Usual),
            (vec![open(), grow(), r1(), read()], Breadth::Usual),
            (vec![r1(), read(), open(), grow(), close()], Breadth::Usual),
        ]);
        let others = profile.partial_reads().into_iter().filter(|partial| *partial != read());
        states.extend(others.map(|partial| (vec![r1(), partial], Breadth::Usual)));
    }
    let mut scenes: Vec<_> = states
        .into_iter()
        .map(|(before, breadth)| interrupted(profile, before, read(), breadth))
        .collect();
    let is_long =
        matches!(kind, ReadKind::Get | ReadKind::Scan | ReadKind::Run(_) | ReadKind::Query(_));
    if is_long || profile.reads.len() == 1 {
        scenes.push(large(kind, MANY_ROWS, Vec::new(), vec![open(), rewrite(), close()]));
        scenes.push(large(kind, MANY_ROWS, vec![open()], vec![rewrite()]));
    }
    scenes
}

fn large(kind: ReadKind, rows: usize, mut before: Vec<Action>, change: Vec<Action>) -> Scene {
    before.push(open_reader(1));
    Scene {
        start: Start::sized(rows, Start::default().width),
        before,
        call: Action::read(1, broad_read(kind)),
        between: vec![change.clone()],
        inside: vec![resumed(change)],
    }
}

fn of_writers(profile: &Profile) -> Vec<Scene> {
    let mut calls = vec![vec![open()], vec![open(), grow()], vec![open(), grow(), close()]];
    let [truncate, passive] =
        [Checkpoint::Truncate, Checkpoint::Passive].map(WriterStep::Checkpoint);
    for step in [truncate, passive, WriterStep::Vacuum] {
        calls.push([vec![open(), grow()], profile.housekeeping(step)].concat());
    }
    for write in &profile.writes {
        let own = profile.own_writes.iter().filter(|own| own.name == write.name);
        let names = own.flat_map(|own| &own.needs).chain([&write.name]);
        calls.push(names.map(|name| Action::write(profile.harness_writer(), name)).collect());
    }
    let warm = [vec![open_reader(1)], profile.each_read(1)].concat();
    let mut scenes = Vec::new();
    for steps in calls {
        let (call, leading) = steps.split_last().expect("each ends with its call");
        scenes.push(interrupted(profile, [&warm, leading].concat(), call.clone(), Breadth::All));
        if !leading.is_empty() {
            scenes.push(interrupted(
                profile,
                [leading, &warm].concat(),
                call.clone(),
                Breadth::Usual,
            ));
        }
    }
    // A commit is also interrupted under each other journal mode that a script asks for.
    if let Some(script) =
        catalogue::scripts(profile).iter().find(|script| script.start.rollback_journal)
    {
        let scene = interrupted(profile, [warm, vec![open()]].concat(), grow(), Breadth::Usual);
        scenes.push(Scene { start: scene.start.combined_with(script.start), ..scene });
    }
    scenes
}

fn interrupted(profile: &Profile, before: Vec<Action>, call: Action, breadth: Breadth) -> Scene {
    let process = call.process().expect("a call has a process");
    let last_of_writer = before.iter().rfind(|action| [open(), close()].contains(action));
    let paused = PausedCall {
        caller: process.slot(Slot::First),
        action: &call,
        writer_open: last_of_writer == Some(&open()),
        last_read: before.iter().rfind(|action| action.is_read()),
    };
    let mut interruptions = catalogue::interruptions(profile, &paused);
    interruptions.retain(|it| breadth == Breadth::All || it.aim != Aim::Seldom);
    let (start, between) = match process {
        ProcessId::Reader(_) => {
            (profile.usual_start(), interruptions.iter().filter_map(writers_steps).collect())
        }
        ProcessId::Writer(_) => {
            (catalogue::start_for_paused_writer(profile, SEVERAL_PAGES), Vec::new())
        }
    };
    let inside = interruptions.into_iter().map(|it| it.steps).collect();
    Scene { start, before, call, between, inside }
}

/// An interruption by writers alone makes sense before the call too.
fn writers_steps(interruption: &Interruption) -> Option<Vec<Action>> {
    let (Action::Resume(_), steps) = interruption.steps.split_last()? else { return None };
    steps.iter().all(|step| matches!(step, Action::Writer(..))).then(|| steps.into())
}
