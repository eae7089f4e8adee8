//! Takes away each fault and each kind of pause in turn, to see which ones a failure needs.
//! That takes a few runs, where minimising takes dozens, so it can be done for every failure.

use super::reproduce::Target;
use crate::contract::Fault;
use crate::error::Result;
use crate::report::Need;
use crate::run::Runner;
use crate::schedule::{Action, ProcessId, Schedule, WriterStep};

pub fn ablate(runner: &mut Runner, target: &Target, mut schedule: Schedule) -> Result<Schedule> {
    let mut tried = std::collections::BTreeSet::new();
    while let Some(need) = Need::all_in(&schedule).into_iter().find(|need| tried.insert(*need)) {
        for candidate in without(&schedule, need) {
            if let Some((smaller, _)) = target.shown_by(runner, &candidate)? {
                schedule = smaller;
                break;
            }
        }
    }
    Ok(schedule)
}

pub fn without(schedule: &Schedule, need: Need) -> Vec<Schedule> {
    let mut first = schedule.clone();
    match need {
        Need::WritersInChildren => first.start.writers_in_children = false,
        Need::PausedReader | Need::PausedWriter => {
            let chosen = |action: &Action| {
                action
                    .pauses()
                    .is_some_and(|process| process.is_reader() == (need == Need::PausedReader))
            };
            let whole =
                [false, true].map(|late| unpaused(schedule, late, |_, action| chosen(action)));
            let held = whole.iter().filter_map(with_writer_open);
            return whole.iter().cloned().chain(held).collect();
        }
        Need::Fault(Fault::RollbackJournal) => first.start.rollback_journal = false,
        Need::Fault(Fault::SilentCommit) => first.start.silent_commits = false,
        Need::Fault(Fault::OddPaths) => first.start.path = None,
        Need::Fault(Fault::ReadOnlyDir) => first.start.read_only = false,
        Need::Fault(Fault::OldWriter) => first.start.old_writer = Some(false),
        Need::Fault(Fault::FrozenStat | Fault::CoarseStat) => {
            first.steps.retain(|step| !matches!(step.action, Action::Stat(_)));
        }
        Need::Fault(fault) => {
            let mut second = schedule.clone();
            first.steps.retain(|step| step.action.fault() != Some(fault));
            for step in second.steps.iter_mut().filter(|step| step.action.fault() == Some(fault)) {
                match &mut step.action {
                    Action::Fail(number) => {
                        step.action = Action::resume(ProcessId::Reader(*number))
                    }
                    Action::Kill(ProcessId::Writer(number)) => {
                        step.action = Action::Writer(*number, WriterStep::Close)
                    }
                    Action::Writer(
                        _,
                        WriterStep::Open { exclusive: flag }
                        | WriterStep::Commit { bare: flag, .. },
                    ) => *flag = false,
                    _ => return vec![first],
                }
            }
            return vec![first, second];
        }
    }
    vec![first]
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

/// The chosen paused calls run whole instead: where they began, or, if `late`, where they resumed.
pub fn unpaused(
    schedule: &Schedule,
    late: bool,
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
            if late {
                result.steps.swap(index, later);
            }
            result.steps.remove(if late { index } else { later });
        }
    }
    result
}
