//! Starts the program on some files, in a case of its own, and notes what it shows.

use super::serial::perform_slowly;
use super::{Case, ProcessPool};
use crate::backend::How;
use crate::catalogue::steps::open_reader;
use crate::error::Result;
use crate::evidence::crash_points::between_changes;
use crate::evidence::{Observation, spread, traces};
use crate::image::Image;
use crate::schedule::{Action, Point, ProcessId, Schedule, Start};
use crate::scratch::{broken_invariants, schema};
use crate::setup::template::Template;
use crate::setup::{EndState, Restart};
use crate::sql::damage;
use staleproof_model::{Outcome, Request};
use std::time::Duration;

const MAX_SECOND_CRASHES: usize = 3;
/// About how many file operations a write makes.
const OPERATIONS: usize = 60;

/// What the program is asked to do before it is read.
#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    Nothing,
    /// The write with this name and number, so many times.
    Write((&'a str, usize), usize),
}

/// With a `delay`, a write stands still now and then, or else the reads wait for that long.
pub fn restart(
    pool: &mut ProcessPool,
    files: &Image,
    task: Task,
    delay: Duration,
) -> Result<Restart> {
    let (setup, scratch) = (pool.setup, pool.workspace.root.clone());
    pool.stop_all();
    let schedule = Schedule::new(Start::first(), []);
    let mut case = Case::from_template(pool, &schedule, &Template::of(files.clone(), setup))?;
    case.skip_invariants();
    let (mut rounds, mut reply, mut repairs) = (Vec::new(), None, None);
    match task {
        Task::Nothing => {
            rounds.push(read_all(&mut case, delay)?);
            repairs = repairs_in(&case);
        }
        Task::Write((name, number), times) => {
            let mut process = ProcessId::Writer(setup.profile().harness_writer());
            if let Some(How::Reader) = setup.write(name) {
                process = ProcessId::Reader(1);
                case.perform(open_reader(1).into())?;
            }
            for _ in 0..times {
                let seen = case.observations().len();
                perform_slowly(
                    &mut case,
                    &Action::write_in(process, name, Some(number)),
                    OPERATIONS,
                    delay,
                )?;
                reply = Some(outcome_since(&case, seen));
            }
            if process.is_reader() {
                rounds.push(read_all(&mut case, Duration::ZERO)?);
                case.perform(Action::Reader(1, Request::Close).into())?;
            }
            rounds.push(read_all(&mut case, Duration::ZERO)?);
        }
    }
    let end = end_state(&mut case, scratch.path())?;
    Ok(Restart { rounds, reply, end, repairs })
}

/// A call that got no reply has hung, or was skipped since the program is gone.
fn outcome_since(case: &Case, seen: usize) -> Outcome {
    let reply = case.observations()[seen..].iter().find_map(|observed| match &observed.what {
        Observation::Replied(_, outcome) | Observation::Printed(_, outcome) => {
            Some(outcome.clone())
        }
        _ => None,
    });
    reply.unwrap_or(Outcome::Hung)
}

fn call(case: &mut Case, action: Action) -> Result<Outcome> {
    let seen = case.observations().len();
    case.perform(action.into())?;
    Ok(outcome_since(case, seen))
}

/// How it started, and then each answer.
fn read_all(case: &mut Case, wait: Duration) -> Result<Vec<Outcome>> {
    let is_running = case.state().reader(1).open;
    let mut outcomes = vec![if is_running { Outcome::Done } else { call(case, open_reader(1))? }];
    std::thread::sleep(wait);
    for read in case.setup.profile().each_read(1) {
        outcomes.push(call(case, read)?);
    }
    Ok(outcomes)
}

/// Of the first call that changes the files in more than one step.
fn repairs_in(case: &Case) -> Option<(Vec<Action>, Vec<Point>)> {
    let calls = [vec![open_reader(1)], case.setup.profile().each_read(1)].concat();
    let traces = traces(case.observations());
    traces.iter().filter(|trace| !trace.caller.is_background()).find_map(|trace| {
        let points = spread(between_changes(trace, false), MAX_SECOND_CRASHES);
        (!points.is_empty()).then(|| (calls[..=trace.step].into(), points))
    })
}

fn end_state(
    case: &mut Case,
    scratch: &std::path::Path,
) -> Result<std::result::Result<EndState, String>> {
    let (setup, settled) = (case.setup, case.settled_image().clone());
    if settled.is_missing() {
        return Ok(Ok(EndState {
            image: settled,
            schema: Default::default(),
            broken_invariants: Vec::new(),
        }));
    }
    let recovered = match case.contents()? {
        Ok(recovered) => recovered,
        Err(problem) => return Ok(Err(problem)),
    };
    if setup.checks_integrity
        && let Some(problem) = damage(&recovered.connection)
    {
        return Ok(Err(problem));
    }
    let (image, backend) =
        (recovered.image.clone().with_other_files(settled.other_files().clone()), &setup.backend);
    let broken =
        broken_invariants(&recovered.connection, &backend.database.invariant, &backend.redactor);
    Ok(Ok(EndState {
        schema: schema(&image, scratch)?,
        image,
        broken_invariants: broken.iter().map(ToString::to_string).collect(),
    }))
}
