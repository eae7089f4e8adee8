//! Undisturbed runs that show how the reader and the writer go about their calls.

use super::learn_sizes;
use crate::error::Result;
use crate::evidence::{Trace, traces};
use crate::explore::scenes::{
    glances, grow, housekeeping, named_writes, open_reader, rewrite, usual_start, widest_read,
    writer,
};
use crate::run::Runner;
use crate::schedule::{Action, Caller, Checkpoint, Schedule, Start, WriterStep, broad_read};
use crate::setup::Setup;

/// To see what a reader does only now and then.
const REPEATS: usize = 12;

pub enum Probe {
    Steps(Vec<Action>),
    Sizes,
}

/// The runs of one probe.
#[derive(Default)]
pub struct Probed {
    pub paths: Vec<Path>,
    pub notes: Vec<String>,
}

pub struct Path {
    pub start: Start,
    pub is_at_learnt_size: bool,
    pub actions: Vec<Action>,
    pub traces: Vec<Trace>,
}

pub fn probes(setup: &Setup) -> Vec<Probe> {
    if !setup.pauses {
        return Vec::new();
    }
    let (r1, open, close) = (open_reader(1), Action::open_writer(1), writer(WriterStep::Close));
    let truncate = housekeeping(setup, WriterStep::Checkpoint(Checkpoint::Truncate));
    let mut paths = Vec::new();
    for kind in &setup.contract.reads {
        let read = Action::read(1, broad_read(*kind));
        let quiet = [&r1, &read, &read, &open, &grow(), &close, &read, &open, &grow(), &read]
            .map(Clone::clone);
        let live = [&open, &grow(), &r1, &read, &read, &grow(), &read].map(Clone::clone);
        let is_repeated = setup.capabilities.is_persistent && *kind == widest_read(setup);
        let repeats = vec![read.clone(); if is_repeated { REPEATS } else { 0 }];
        paths.extend([quiet.into(), [&live[..], &truncate, &repeats].concat()]);
        // A cache loads when it has expired, and a background task when it is woken.
        if let Some(wake) =
            super::time::expiry(setup).or(setup.works_in_background.then_some(Action::Settle(1)))
        {
            paths.push(
                [&open, &r1, &read, &grow(), &wake, &read, &grow(), &wake, &read]
                    .map(Clone::clone)
                    .into(),
            );
        }
        // Tearing takes a cache that holds some pages and lacks others.
        let others = glances(setup).into_iter().filter(|glance| *glance != read);
        paths.extend(others.map(|glance| vec![r1.clone(), glance, read.clone()]));
    }
    let read = Action::read(1, broad_read(widest_read(setup)));
    let each_write = named_writes(setup).into_iter().flat_map(|write| [read.clone(), write]);
    paths.extend(
        Some([r1].into_iter().chain(each_write).collect::<Vec<_>>()).filter(|path| path.len() > 1),
    );
    paths.push(vec![open, rewrite(), close]);
    [Probe::Sizes].into_iter().chain(paths.into_iter().map(Probe::Steps)).collect()
}

impl Probe {
    pub fn run(&self, runner: &mut Runner) -> Result<Probed> {
        let mut probed = Probed::default();
        match self {
            Probe::Steps(actions) => {
                probed.paths.push(follow(runner, usual_start(runner.setup), actions.clone())?)
            }
            Probe::Sizes => {
                for (kind, rows) in learn_sizes(runner, &mut probed.notes)? {
                    let read = Action::read(1, broad_read(kind));
                    let wake = super::time::expiry(runner.setup)
                        .or(runner.setup.works_in_background.then_some(Action::Settle(1)));
                    let actions = [Action::open_writer(1), open_reader(1), read.clone(), rewrite()]
                        .into_iter()
                        .chain(wake)
                        .chain([read])
                        .collect();
                    probed.paths.push(follow(
                        runner,
                        Start::sized(rows, Start::default().width),
                        actions,
                    )?);
                }
            }
        }
        Ok(probed)
    }
}

fn follow(runner: &mut Runner, start: Start, actions: Vec<Action>) -> Result<Path> {
    let schedule = Schedule { start, steps: actions.iter().cloned().map(Into::into).collect() };
    let mut traces = traces(&runner.begin(&schedule)?.into_observations()?);
    // A commit that became the reader's own write is no call of the writer's.
    traces.retain(|trace| match (actions.get(trace.step), trace.caller) {
        (Some(Action::Clock(_) | Action::Settle(_)), process) => process == Caller::background(1),
        (action, caller) => action.is_some_and(|action| action.process() == Some(caller.process)),
    });
    Ok(Path { start, is_at_learnt_size: start != usual_start(runner.setup), actions, traces })
}
