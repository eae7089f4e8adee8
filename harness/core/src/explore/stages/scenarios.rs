//! Runs scenario files.

use crate::error::Result;
use crate::evidence::{Line, Part};
use crate::explore::triage::replay;
use crate::explore::worker::{Queue, Worker};
use crate::render::{describe, trace};
use crate::report::{CaseId, Finding, ScenarioResult};
use crate::run::{Run, Runner};
use crate::scenario::{NamedScenario, Scenario};
use crate::schedule::Action;
use staleproof_model::{Kind, Violation};
use std::ops::Range;

pub struct ScenarioStage {
    /// Among the plan's scenarios.
    indexes: Range<u64>,
    queue: Queue,
}

impl ScenarioStage {
    pub fn new(indexes: Range<u64>) -> Self {
        ScenarioStage { indexes, queue: Queue::default() }
    }

    pub fn run(&self, worker: &mut Worker) -> Result<()> {
        while let Some(offset) = worker.next(&self.queue, self.indexes.end - self.indexes.start) {
            let index = self.indexes.start + offset;
            run_scenario(worker, index, &worker.shared.plan.scenarios[index as usize])?;
        }
        Ok(())
    }
}

fn is_unmet_expectation(violation: &Violation) -> bool {
    violation.kind == Kind::Contract && violation.request.is_none()
}

fn replay_pinned(runner: &mut Runner, named: &NamedScenario) -> Result<Run> {
    let mut run = replay(runner, &named.scenario)?;
    if let (Some(pinned), None) = (&named.pinned, &run.abandoned) {
        run.violations.extend(trace::departure(&run, runner.setup.file(), pinned));
    }
    Ok(run)
}

fn run_scenario(worker: &mut Worker, index: u64, named: &NamedScenario) -> Result<()> {
    let (setup, case) = (
        worker.runner.setup,
        if named.built_in { CaseId::BuiltIn(index) } else { CaseId::Scenario(index) },
    );
    let left_out = setup.obstacle(&named.scenario);
    let mut result = ScenarioResult {
        index,
        name: named.name.clone(),
        failure: None,
        left_out,
        remarks: Vec::new(),
    };
    if result.left_out.is_none() {
        let mut run = replay_pinned(&mut worker.runner, named)?;
        if worker.shared.uses_copies && run.violations.iter().any(is_unmet_expectation) {
            run = worker.runner.cold(|runner| replay_pinned(runner, named))?;
        }
        if !worker.count(&run) {
            return Ok(());
        }
        worker.shared.results().further_cases += 1;
        if run.violations.is_empty() {
            result.left_out = run.abandoned.clone();
        }
        result.remarks = remarks(&run, &named.scenario);
        result.failure =
            run.violations.first().map(|violation| describe::headline(&run, violation));
        // A saved finding comes first, even if the scenario also shows others of its kind.
        let recorded =
            setup.recorded_symptom(&named.scenario).and_then(|symptom| run.violation(&symptom));
        for violation in recorded.into_iter().chain(run.first_violations()) {
            if is_unmet_expectation(violation) {
                // An expectation belongs to its scenario, so there is nothing to minimise.
                let finding =
                    Finding::new(&run, violation, named.scenario.clone(), setup.file(), case);
                worker.shared.publish(Finding { minimised: true, ..finding });
            } else {
                worker.investigate(case, &run, violation)?;
            }
        }
    }
    worker.shared.results().scenarios.push(result);
    Ok(())
}

fn remarks(run: &Run, scenario: &Scenario) -> Vec<String> {
    let closed = describe::closed_window(run, scenario);
    // A closed window accounts for the missed point and for the step that would have ended the pause.
    let is_notable = |line: &&Line| match (line.part, &run.steps[line.step].action) {
        (Part::Skipped, Action::Resume(_) | Action::Fail(_)) => closed.is_none(),
        (Part::Skipped, _) => true,
        _ => closed.is_none() && line.missed_point().is_some(),
    };
    let notable = run.lines.iter().filter(|line| line.step < run.own_steps).filter(is_notable);
    let remark = |line: &Line| {
        let action: &Action = &run.steps[line.step].action;
        let (process, what) = action.words();
        let skipped = if line.part == Part::Skipped { "skipped: " } else { "" };
        format!(
            "step {} ({process} {}): {skipped}{}",
            line.step + 1,
            crate::text::excerpt(&what, 40),
            crate::text::excerpt(&line.note(&run.redactor), 200)
        )
    };
    closed.iter().cloned().chain(notable.map(remark)).collect()
}
