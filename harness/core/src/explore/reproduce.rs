//! Asks whether a schedule still shows one symptom.

use crate::contract::Fault;
use crate::error::Result;
use crate::run::{Ending, Part, Run, Runner};
use crate::schedule::{Schedule, Step, Symptom};
use staleproof_model::{Kind, Violation};

pub struct Target {
    pub symptom: Symptom,
    /// Abrupt where the schedule can hold the failing step itself, which reads better.
    ending: Ending,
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

impl Target {
    /// Also returns a schedule that should show it.
    pub fn of(runner: &mut Runner, run: &Run, violation: &Violation) -> Result<(Target, Schedule)> {
        let mut target = Target { symptom: run.symptom(violation), ending: Ending::Abrupt };
        let line = run.line(violation.at);
        // Only the ending can withdraw an error's excuse.
        let may_need_ending = violation.kind == Kind::Error && line.step >= run.own_steps;
        if line.part == Part::Audit
            || (may_need_ending
                && target.shown_by(runner, &leading_to(run, violation, Ending::Abrupt))?.is_none())
        {
            target.ending = Ending::Thorough;
        }
        let mut schedule = leading_to(run, violation, target.ending);
        // A kill moves the writers to other processes, and they must stay there if it is cut.
        let ran = Schedule { start: run.start, steps: run.steps.clone() };
        schedule.start.apart |=
            runner.setup.capabilities.shares_process && ran.faults().contains(&Fault::Kill);
        Ok((target, schedule))
    }

    /// If `schedule` shows the symptom: the part of it that does, and the indices of its steps
    /// that were skipped.
    pub fn shown_by(
        &self,
        runner: &mut Runner,
        schedule: &Schedule,
    ) -> Result<Option<(Schedule, Vec<usize>)>> {
        let run = runner.run(schedule, self.ending)?;
        let in_reach = |found: &&Violation| {
            self.ending == Ending::Thorough || run.line(found.at).step < run.own_steps
        };
        Ok(run.violation(&self.symptom).filter(in_reach).map(|violation| {
            let skipped =
                run.lines[..violation.at - 1].iter().filter(|line| line.part == Part::Skipped);
            (leading_to(&run, violation, self.ending), skipped.map(|line| line.step).collect())
        }))
    }
}
