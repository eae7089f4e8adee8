//! Takes away each fault and each kind of pause in turn, to see which ones a failure needs.
//! That takes a few runs, where minimising takes dozens, so it can be done for every failure.

use super::reproduce::Target;
use crate::error::Result;
use crate::report::Need;
use crate::run::Runner;
use crate::schedule::{Action, Schedule, Start};

pub fn ablate(runner: &mut Runner, target: &Target, mut schedule: Schedule) -> Result<Schedule> {
    let mut tried = std::collections::BTreeSet::new();
    while let Some(need) = Need::all_in(&schedule).into_iter().find(|need| tried.insert(*need)) {
        for candidate in without(&schedule, need) {
            if let Some((smaller, _)) = target.shown_by(runner, &candidate)? {
                // A need that has resisted may only have served the one that is gone.
                if Need::all_in(&smaller).len() < Need::all_in(&schedule).len() {
                    tried.clear();
                }
                schedule = smaller;
                break;
            }
        }
    }
    Ok(schedule)
}

pub fn without(schedule: &Schedule, need: Need) -> Vec<Schedule> {
    match need {
        Need::Fault(fault) => fault.entry().without(schedule),
        Need::WritersInChildren => {
            vec![schedule.with_start(Start { writers_in_children: false, ..schedule.start })]
        }
        Need::PausedReader | Need::PausedWriter => {
            let is_chosen = |_, action: &Action| {
                action
                    .pauses()
                    .is_some_and(|process| process.is_reader() == (need == Need::PausedReader))
            };
            let whole = [Whole::Early, Whole::Late].map(|when| unpaused(schedule, when, is_chosen));
            let held = whole.iter().filter_map(with_writer_open);
            whole.iter().cloned().chain(held).collect()
        }
    }
}

/// A named write opens and closes by itself, so a pause may only have kept its commit in the WAL.
/// An open writer does that too.
fn with_writer_open(schedule: &Schedule) -> Option<Schedule> {
    let (index, number) = schedule.steps.iter().enumerate().find_map(|(index, step)| {
        let Action::Writer(number, write) = &step.action else { return None };
        Some(write.named().map(|_| (index, *number)))
    })??;
    let open = Action::open_writer(number);
    let is_closed = schedule.steps[..index].iter().all(|step| step.action != open);
    is_closed.then(|| {
        let mut held = schedule.clone();
        held.steps.insert(index, open.into());
        held
    })
}

/// Where a call that was paused runs whole instead.
#[derive(Clone, Copy, PartialEq)]
pub enum Whole {
    /// Where it began.
    Early,
    /// Where it was resumed.
    Late,
}

pub fn unpaused(
    schedule: &Schedule,
    when: Whole,
    chosen: impl Fn(usize, &Action) -> bool,
) -> Schedule {
    let mut result = schedule.clone();
    for index in (0..result.steps.len()).rev() {
        if result.steps[index].until.is_none() || !chosen(index, &result.steps[index].action) {
            continue;
        }
        result.steps[index].until = None;
        let resume = result.steps[index].action.pauses().map(Action::resume);
        if let Some(offset) =
            result.steps[index + 1..].iter().position(|step| Some(&step.action) == resume.as_ref())
        {
            let later = index + 1 + offset;
            result.steps[index].until = result.steps[later].until;
            if when == Whole::Late {
                result.steps.swap(index, later);
                result.steps.remove(index);
            } else {
                result.steps.remove(later);
            }
        }
    }
    result
}
