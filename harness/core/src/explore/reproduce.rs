//! Asks whether a schedule still shows one symptom.

use crate::Fault;
use crate::error::Result;
use crate::evidence::Part;
use crate::run::{Ending, Run, Runner};
use crate::scenario::Symptom;
use crate::schedule::{Action, Schedule, Step, WriterStep};
use staleproof_intercept::Op;
use staleproof_model::{Kind, Request, Violation};
use std::cell::RefCell;
use std::collections::BTreeSet;

pub struct Target {
    pub symptom: Symptom,
    /// The one that went wrong, if one did.
    request: Option<Request>,
    /// Abrupt where the schedule can hold the failing step itself, which reads better.
    ending: Ending,
    /// The failing call looked at file times and read no page, so whole seconds may matter.
    trusts_times: bool,
    /// The schedules that are known not to show it.
    passing: RefCell<Vec<Schedule>>,
}

/// The steps that led to `violation`, with every pause at the point it reached.
fn leading_to(run: &Run, violation: &Violation, ending: Ending) -> Schedule {
    let length = match ending {
        Ending::Abrupt => run.line(violation.at).step + 1,
        Ending::Thorough => run.own_steps.min(run.steps.len()),
    };
    let steps = run.steps[..length].iter().map(|step| Step { expect: Vec::new(), ..step.clone() });
    let mut start = run.start;
    if run.lines[..violation.at].iter().any(|line| line.cleaned_up()) {
        start.old_writer = Some(true);
    } else if start.old_writer == Some(true) {
        start.old_writer = None;
    }
    Schedule { start, steps: steps.collect() }
}

/// Leaves out the steps of an actor that has not been opened, and a `resume` with no pause before it.
fn without_dead_steps(schedule: &Schedule) -> Schedule {
    let (mut opened, mut paused) = (BTreeSet::new(), BTreeSet::new());
    let mut steps = Vec::new();
    for step in &schedule.steps {
        let is_alive = match (&step.action, step.action.process()) {
            (_, None) => true,
            (Action::Resume(_) | Action::Fail(_), Some(process)) => paused.contains(&process),
            (action, Some(process)) => {
                // A writer opens by itself for a named write, and for `lock`.
                let is_whole = action.named_write().is_some()
                    || matches!(action, Action::Writer(_, WriterStep::Lock));
                if action.opens() || (!process.is_reader() && is_whole) {
                    opened.insert(process);
                }
                opened.contains(&process)
            }
        };
        if is_alive {
            paused.extend(step.until.and(step.action.pauses()));
            steps.push(step.clone());
        }
    }
    Schedule { start: schedule.start, steps }
}

impl Target {
    /// Also returns a schedule that should show it.
    pub fn of(runner: &mut Runner, run: &Run, violation: &Violation) -> Result<(Target, Schedule)> {
        let line = run.line(violation.at);
        let did = |op| line.points.iter().any(|point| point.event.op == op);
        let (trusts_times, passing) = (did(Op::Stat) && !did(Op::Read), Default::default());
        let mut target = Target {
            symptom: run.symptom(violation),
            request: run.call(violation.at).map(|call| call.request.clone()),
            ending: Ending::Abrupt,
            trusts_times,
            passing,
        };
        // Only the ending can withdraw an error's excuse.
        let may_need_ending = violation.kind == Kind::Error && line.step >= run.own_steps;
        if line.part == Part::Audit
            || (may_need_ending
                && target.shown_by(runner, &leading_to(run, violation, Ending::Abrupt))?.is_none())
        {
            target.ending = Ending::Thorough;
            target.passing.take();
        }
        let mut schedule = leading_to(run, violation, target.ending);
        // A kill moves the writers to other processes, and they must stay there if it is cut.
        let ran = Schedule { start: run.start, steps: run.steps.clone() };
        schedule.start.writers_in_children |=
            runner.setup.capabilities.shares_process && Fault::all_in(&ran).contains(&Fault::Kill);
        Ok((target, schedule))
    }

    /// Saves the runs whose outcome is plain: the failing call must return, and a stale one needs a commit.
    fn is_possible(&self, schedule: &Schedule, readers_commit: bool) -> bool {
        let actions = || schedule.steps.iter().map(|step| &step.action);
        let returns = |(index, step): (usize, &Step)| match &step.action {
            Action::Reader(_, request)
                if self.request.as_ref().is_some_and(|it| it.is_same_operation(request)) =>
            {
                step.until.is_none() || index + 1 < schedule.steps.len()
            }
            // A command, or a write that is passed on to the reader.
            Action::Writer(..) => {
                matches!(self.request, Some(Request::NamedWrite { .. })) && step.action.commits()
            }
            _ => false,
        };
        let is_made = self.ending == Ending::Thorough
            || self.symptom.request.is_none()
            || self.request.is_none()
            || self.symptom.kind == Kind::SideEffect
            || schedule.steps.iter().enumerate().any(returns)
            || actions().any(|action| matches!(action, Action::Inspect(_)));
        let commits = actions().any(|action| {
            matches!(
                action,
                Action::Writer(_, WriterStep::Commit { .. })
                    | Action::Files(_)
                    | Action::Reader(_, Request::NamedWrite { .. })
            )
        });
        is_made
            && (commits
                || readers_commit
                || !matches!(self.symptom.kind, Kind::Stale | Kind::Backwards))
    }

    /// If `schedule` shows the symptom: the part of it that does, and the indices of its steps
    /// that were skipped.
    pub fn shown_by(
        &self,
        runner: &mut Runner,
        schedule: &Schedule,
    ) -> Result<Option<(Schedule, Vec<usize>)>> {
        let schedule = &without_dead_steps(schedule);
        if !self.is_possible(schedule, runner.setup.contract.rules.commits)
            || self.passing.borrow().contains(schedule)
        {
            return Ok(None);
        }
        let run = if self.trusts_times || Fault::all_in(schedule).contains(&Fault::CoarseStat) {
            runner.run(schedule, self.ending)?
        } else {
            runner.run_once(schedule, self.ending)?
        };
        let in_reach = |found: &&Violation| {
            self.ending == Ending::Thorough || run.line(found.at).step < run.own_steps
        };
        let Some(violation) = run.violation(&self.symptom).filter(in_reach) else {
            self.passing.borrow_mut().push(schedule.clone());
            return Ok(None);
        };
        let skipped =
            run.lines[..violation.at - 1].iter().filter(|line| line.part == Part::Skipped);
        Ok(Some((
            leading_to(&run, violation, self.ending),
            skipped.map(|line| line.step).collect(),
        )))
    }
}
