//! What readers do with no call: when a file event reaches them, and when time passes.
//!
//! Such a reader is kept from the files between its turns. Before each step it gets a turn of its
//! own, which lasts until it is quiet, and which shows in the trace if it touched the database.

use super::case::Case;
use super::scheduler::Turn;
use crate::error::Result;
use crate::evidence::{Observation, Operation};
use crate::process::{Job, Stop};
use crate::schedule::{Action, Until, Who};
use std::sync::Arc;
use std::time::Duration;

/// For each reader that something may have woken, unless `next` gives it that turn.
pub fn catch_up(case: &mut Case, next: &Action) -> Result<()> {
    for number in std::mem::take(&mut case.woken) {
        if *next != Action::Settle(number) {
            settle(case, number, None, case.disk.now())?;
        }
    }
    Ok(())
}

/// After anyone but `reader` has touched the files or moved the time.
pub fn wake(case: &mut Case, reader: Option<u8>) {
    let is_timed = case.disk.now().is_some() && case.setup.capabilities.is_persistent;
    let active = case
        .recorder
        .state()
        .readers
        .iter()
        .filter(|(number, it)| Some(**number) != reader && it.open && (is_timed || it.watches));
    case.woken.extend(active.map(|(number, _)| *number));
}

pub fn pass_time(case: &mut Case, span: Duration, until: Option<Until>) -> Result<()> {
    case.record_line(Observation::Passed);
    let Some(target) = case.disk.now().map(|now| now + span) else { return Ok(()) };
    settle(case, 1, until, Some(target))?;
    if case.state().paused(Who::Reader(1)).is_none() {
        case.disk.advance_to(target);
    }
    wake(case, Some(1));
    Ok(())
}

/// Returns whether it has left a line in the trace.
pub fn settle(
    case: &mut Case,
    number: u8,
    until: Option<Until>,
    now: Option<Duration>,
) -> Result<bool> {
    let who = Who::Background(number);
    if !case.state().reader(number).open || case.state().calls.contains_key(&who) || case.is_over()
    {
        return Ok(false);
    }
    let (stop, activity) = case.run(who, Turn::Start(Job::Settle), until, now)?;
    if activity.points.is_empty() && matches!(stop, Stop::Quiet | Stop::Done(_)) {
        return Ok(false);
    }
    case.recorder.record(Observation::Called(who, Arc::new(Operation::Settle)));
    let stop = case.account_for(who, (stop, activity))?;
    case.follow(who, stop, until, now).map(|()| true)
}
