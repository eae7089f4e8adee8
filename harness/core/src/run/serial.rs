//! Runs the writes of an overlap one after another, after the same steps that led up to it.

use super::{Case, ProcessPool, Run};
use crate::error::Result;
use crate::evidence::{Observation, Observed, Overlap};
use crate::schedule::{Action, ProcessId, Schedule, Step, Until};
use crate::scratch::table_changes;
use crate::setup::{SerialCall, SerialRun};
use staleproof_model::Request;
use std::sync::Arc;
use std::time::Duration;

/// How long the first call stands still at each of its stops, in the first runs of an order. A raced
/// call is slower than an undisturbed one, so durations and times must be made to show that they vary.
pub const DELAYS: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(3), Duration::from_millis(110)];
/// They are spread over the call, since it may time any part of itself.
const STOPS: usize = 10;
/// What a run costs in the cache, besides its replies and rows.
const RUN_BYTES: usize = 64 << 10;

/// The steps of one order.
pub struct SerialOrder {
    before: Schedule,
    writes: Vec<Action>,
    /// How many file operations the longest write makes.
    operations: usize,
}

impl SerialOrder {
    pub fn new(run: &Run, overlap: &Overlap, order: &[usize], harness_writer: u8) -> Self {
        let mut before =
            Schedule { start: run.start, steps: run.steps[..overlap.first_step].into() };
        let mut writes = Vec::new();
        for write in order.iter().map(|index| &overlap.writes[*index]) {
            if let Some(request) = &write.start {
                writes.push(Action::Reader(write.process.number(), request.clone()));
                continue;
            }
            let process = match write.process {
                ProcessId::Reader(number) => {
                    before.steps.push(Action::Reader(number, Request::Open).into());
                    write.process
                }
                // Each command is a process of its own, whichever writer runs it.
                ProcessId::Writer(_) => ProcessId::Writer(harness_writer),
            };
            writes.push(Action::write_in(process, &write.name, Some(write.number)));
        }
        let longest = overlap.writes.iter().map(|write| write.operations).max().unwrap_or_default();
        SerialOrder { before, writes, operations: longest }
    }

    /// The run with the delay at this place. `None` if it could not be finished.
    pub fn cached_run(
        &self,
        pool: &mut ProcessPool,
        repeat: usize,
    ) -> Result<Option<Arc<SerialRun>>> {
        let cache = &pool.setup.serial_runs;
        let key = (format!("{}{:?}", self.before, self.writes), repeat);
        if let Some(run) = cache.get(&key) {
            return Ok(Some(run));
        }
        let Some(run) = self.run(pool, DELAYS[repeat])? else { return Ok(None) };
        let outcomes: Vec<_> = run.calls.iter().map(|call| &call.outcome).collect();
        let bytes = RUN_BYTES + format!("{outcomes:?}{:?}", run.changes).len();
        Ok(Some(cache.insert(key, run, bytes)))
    }

    pub fn run(&self, pool: &mut ProcessPool, delay: Duration) -> Result<Option<SerialRun>> {
        let scratch = pool.workspace.root.clone();
        let mut case = Case::new(pool, &self.before)?;
        for step in &self.before.steps {
            case.perform(step.clone())?;
        }
        // The harness may still hold the write lock.
        for caller in Vec::from_iter(case.state().calls.keys().copied()) {
            case.perform(Action::Resume(caller).into())?;
        }
        let first_image = case.settled_image().clone();
        let mut calls = Vec::new();
        for write in &self.writes {
            let seen = case.observations().len();
            let delay = if calls.is_empty() { delay } else { delay.min(DELAYS[1]) };
            perform_slowly(&mut case, write, self.operations, delay)?;
            let Some(call) = call_in(&case.observations()[seen..]) else { return Ok(None) };
            calls.push(call);
        }
        if case.is_over() {
            return Ok(None);
        }
        let image = case.settled_image().clone();
        case.into_observations()?;
        let changes = table_changes(&first_image, &image, scratch.path())?;
        Ok(Some(SerialRun { calls, image, changes }))
    }
}

/// The call makes about so many `operations`.
pub fn perform_slowly(
    case: &mut Case,
    call: &Action,
    operations: usize,
    delay: Duration,
) -> Result<()> {
    let stride = (operations / STOPS).max(1) as u32;
    let until = (!delay.is_zero()).then_some(Until::Any(1));
    case.perform(Step { until, ..call.clone().into() })?;
    for stop in 1..=STOPS {
        let Some(caller) = case.state().calls.keys().next().copied() else { break };
        std::thread::sleep(delay);
        let until = (stop < STOPS).then_some(Until::Any(stride));
        case.perform(Step { until, ..Action::Resume(caller).into() })?;
    }
    Ok(())
}

fn call_in(observations: &[Observed]) -> Option<SerialCall> {
    let (mut outcome, mut transactions, mut has_committed, mut reads_after_commit) =
        (None, 0, false, false);
    for observed in observations {
        match &observed.what {
            Observation::Ran(_, activity, _) => {
                transactions += activity.transactions();
                reads_after_commit |= activity.reads_after_transactions();
            }
            Observation::Committed { .. } => has_committed = true,
            Observation::Replied(_, reply) | Observation::Printed(_, reply) => {
                outcome = Some(reply.clone())
            }
            _ => {}
        }
    }
    Some(SerialCall { outcome: outcome?, transactions, has_committed, reads_after_commit })
}
