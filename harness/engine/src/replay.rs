//! One schedule, with its full trace.

use crate::output::{Folder, terminal};
use crate::{Error, Harness, Report, Result};
use staleproof_backends::VOCABULARY;
use staleproof_core::explore;
use staleproof_core::explore::{GENERATOR, Generator};
use staleproof_core::render::{describe, trace};
use staleproof_core::report::{Cause, Finding, Results};
use staleproof_core::run::Runner;
use staleproof_core::scenario::Scenario;
use staleproof_core::setup::Setup;
use staleproof_core::text::excerpt;
use std::path::Path;

impl Harness {
    /// Runs one scenario file. The report prints its whole trace.
    pub fn replay(&self, file: impl AsRef<Path>) -> Result<Report> {
        self.show(Scenario::load(file.as_ref(), &VOCABULARY)?, "", &[file.as_ref()])
    }

    /// Runs the fuzzer's case with this number and the harness's seed.
    pub fn replay_case(&self, case: u64) -> Result<Report> {
        let schedule = Generator::of(self.setup()?).case(self.plan.seed, case);
        self.show(
            schedule.into(),
            &format!("seed {}, case {case}, generator {GENERATOR}, ", self.plan.seed),
            &[],
        )
    }

    fn show(&self, scenario: Scenario, origin: &str, inputs: &[&Path]) -> Result<Report> {
        let setup = self.setup()?;
        let remark: String = self.remark.iter().map(|remark| format!("; {remark}")).collect();
        let mut lines = vec![format!("{origin}backend {}{remark}", self.name)];
        let notes = setup.notes.iter().cloned().chain(changes_since(&scenario, setup));
        lines.extend(notes.map(|note| format!("note: {note}")));
        if let Some(obstacle) = setup.obstacle(&scenario) {
            return Err(Error::Inconclusive(format!(
                "the scenario {obstacle}, which is outside this backend's contract here\n{}",
                lines.join("\n")
            )));
        }
        let runner = &mut Runner::new(setup)?;
        let run = explore::replay(runner, &scenario)?;
        let recorded =
            setup.recorded_symptom(&scenario).and_then(|symptom| run.violation(&symptom));
        let violation = recorded.or(run.violations.first());
        let mut finding = violation
            .map(|found| explore::as_given(runner, &run, found, scenario.clone()))
            .transpose()?;
        if let Some((finding, violation)) = finding.as_mut().zip(violation) {
            finding.explanation = explore::explain(runner, &run, violation, finding);
        }
        lines.push(String::new());
        lines.push(match finding.clone() {
            Some(finding) => {
                let whole = Finding { trace: trace::rows(&run, setup.file()), ..finding };
                terminal::cause(&Cause { members: vec![(0, &whole)] })
            }
            None => format!("  {}\n{}", scenario.schedule.start, trace::text(&run, setup.file())),
        });
        let missed = run.lines.iter().filter_map(|line| {
            let (step, point) = (line.step + 1, line.missed_point()?);
            Some(format!("note: step {step} never reached {point}, so the race that it describes did not take place"))
        });
        match describe::closed_window(&run, &scenario) {
            Some(remark) => lines.push(format!("note: {remark}")),
            None => lines.extend(missed),
        }
        let results = Results {
            backend: self.name.clone(),
            seed: self.plan.seed,
            shard: (1, 1),
            cases: 1,
            steps: run.steps.len() as u64,
            doubts: run.abandoned.into_iter().collect(),
            candidates: finding.into_iter().collect(),
            ..Results::default()
        };
        if let Some(out) = &self.out {
            Folder::claim(out, inputs)?.write(&results)?;
        }
        let verdict = results.verdict();
        lines.extend(results.doubts.iter().cloned());
        lines.push(terminal::verdict(verdict, &format!("{verdict}{remark}")));
        Ok(Report::told(results, verdict, lines.join("\n")))
    }
}

/// How the versions and files differ from those that the finding recorded.
fn changes_since(scenario: &Scenario, setup: &Setup) -> Vec<String> {
    let mut now = setup.identity();
    now.push(("generator".into(), GENERATOR.to_string()));
    let change = |(name, then): &(String, String)| {
        let (_, now) = now.iter().find(|(known, now)| known == name && now != then)?;
        Some(match name.strip_prefix("sha256:") {
            Some(file) => format!("{file} has changed since this was found: its SHA-256 differs"),
            None => format!(
                "this was found with {name} {}, which differs from the present {now}",
                excerpt(then, 40)
            ),
        })
    };
    scenario.origin.iter().filter_map(change).collect()
}
