//! Trial runs from which `init` drafts a backend file.

use super::{Objection, Setup};
use crate::backend::Subject;
use crate::error::Result;
use crate::halt::Halt;
use crate::run::Runner;
use crate::schedule::{Action, Schedule, Start};
use staleproof_model::{Effect, Outcome};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Long enough for a time in whole seconds to show that it varies.
const A_SECOND: Duration = Duration::from_millis(1050);

pub struct Survey {
    /// For each named write, the places of the reads whose answers it changes.
    pub changes: Vec<Vec<usize>>,
    /// What the reader does to the files when it is alone.
    pub habits: Vec<Effect>,
    /// Each read's answer after all the writes.
    pub last: Vec<Arc<Outcome>>,
}

/// What each read gives on the starting database.
pub fn first_answers(subject: Subject, halt: Halt) -> Result<Vec<Arc<Outcome>>> {
    let setup = Setup::before_reading(subject, halt)?;
    Runner::new(&setup)?.begin(&Schedule::default())?.clean_answers(0)
}

pub fn survey(subject: Subject, halt: Halt) -> std::result::Result<Survey, Objection> {
    let setup = Setup::before_reading(subject, halt)?;
    let quiet_run = || {
        let run = setup.quiet_run(Start::default(), Vec::new()).and_then(|run| setup.sound(run));
        run.map_err(|error| setup.objection(error))
    };
    let (habits, started) = (quiet_run()?.history.effects, Instant::now());
    let mut runner = Runner::new(&setup)?;
    let mut case = runner.begin(&Schedule::default())?;
    let (mut changes, mut earlier) = (Vec::new(), case.clean_answers(0)?);
    for write in &setup.subject.writes {
        case.perform(Action::write(1, &write.name).into())?;
        let later = case.clean_answers(case.settled())?;
        changes.push((0..later.len()).filter(|read| earlier[*read] != later[*read]).collect());
        earlier = later;
    }
    std::thread::sleep(A_SECOND.saturating_sub(started.elapsed()));
    quiet_run()?;
    Ok(Survey { changes, habits, last: earlier })
}
