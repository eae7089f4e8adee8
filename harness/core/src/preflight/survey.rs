//! Trial runs from which `init` drafts a backend file.

use super::SetupFailure;
use super::quiet::{quiet_run, require_pass};
use crate::backend::BackendSpec;
use crate::error::Error;
use crate::halt::Halt;
use crate::run::Runner;
use crate::schedule::{Action, Schedule, Start, broad_read};
use staleproof_model::{Effect, Outcome, Request};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Long enough for a time in whole seconds to show that it varies.
pub const A_SECOND: Duration = Duration::from_millis(1050);

pub struct Survey {
    /// Of each named write.
    pub reaches: Vec<Reach>,
    /// What the reader does to the files when it is alone.
    pub habits: Vec<Effect>,
    /// Each read's answer before any write.
    pub first: Vec<Arc<Outcome>>,
}

/// The places of the reads whose answers a write changes.
#[derive(Clone)]
pub struct Reach {
    pub once: Vec<usize>,
    /// Those of them that it changes a second time, from one answer to another.
    pub again: Vec<usize>,
    /// A read's error, if the write makes one fail. That does not count as a change.
    pub spoils: Option<Arc<Outcome>>,
}

pub fn survey(backend: BackendSpec, halt: Halt) -> std::result::Result<Survey, SetupFailure> {
    let setup = super::before_reading(backend, halt)?;
    let quiet_run = || {
        // The second read of one process shows a request counter.
        let mut first_reads = Vec::new();
        if setup.capabilities.is_persistent {
            first_reads.push(Action::Reader(1, Request::Open));
            first_reads
                .extend(setup.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind))));
        }
        let run = quiet_run(&setup, Start::default(), first_reads)
            .and_then(|run| require_pass(&setup, run));
        run.map_err(|error| SetupFailure::of(&setup, error))
    };
    let (habits, started) = (quiet_run()?.history.effects, Instant::now());
    let mut runner = Runner::with_copies(&setup)?;
    let first = runner.begin(&Schedule::default())?.clean_answers(0)?;
    let mut reaches = Vec::new();
    // Each has a case of its own, or else one might hide the rows that the next changes.
    for write in &setup.backend.writes {
        let mut case = runner.begin(&Schedule::default())?;
        let mut answers = || {
            case.perform(Action::write(1, &write.name).into())?;
            match case.clean_answers(case.settled()) {
                // The program does not start or dies on this state.
                Err(Error::Inconclusive(problem)) if !setup.halt.is_set() => {
                    let crashed = Arc::new(Outcome::Crashed(problem));
                    Ok(vec![crashed; first.len()])
                }
                answers => answers,
            }
        };
        let second = answers()?;
        let changed = (0..first.len()).filter(|read| first[*read] != second[*read]);
        let (once, failed): (Vec<_>, Vec<_>) = changed.partition(|read| is_answer(&second[*read]));
        let third = if once.is_empty() { Vec::new() } else { answers()? };
        if let Some(stopped) = third.first().filter(|it| matches!(***it, Outcome::Crashed(_))) {
            reaches.push(Reach {
                once: Vec::new(),
                again: Vec::new(),
                spoils: Some(stopped.clone()),
            });
            continue;
        }
        let is_renewed = |read: &usize| second[*read] != third[*read] && is_answer(&third[*read]);
        let again = once.iter().copied().filter(is_renewed).collect();
        reaches.push(Reach { once, again, spoils: failed.first().map(|it| second[*it].clone()) });
    }
    std::thread::sleep(A_SECOND.saturating_sub(started.elapsed()));
    quiet_run()?;
    Ok(Survey { reaches, habits, first })
}

fn is_answer(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Answered(_))
}
