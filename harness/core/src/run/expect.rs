//! Checks a scenario's `=>` expectations against what its steps showed.

use super::Run;
use crate::evidence::{Line, Part};
use crate::scenario::Scenario;
use staleproof_model::{Answer, DISTANCE_TOLERANCE, Kind, Outcome, Violation};

pub fn unmet_expectations(scenario: &Scenario, run: &Run) -> Vec<Violation> {
    let mut unmet = Vec::new();
    for (index, step) in scenario.schedule.steps.iter().enumerate() {
        if step.expect.is_empty() {
            continue;
        }
        // A call that had to wait returns in a later step.
        let returns =
            |line: &Line| step.until.is_none() && line.call == index && line.background.is_none();
        let belongs =
            |line: &Line| (line.step == index || returns(line)) && line.part != Part::Audit;
        let Some(at) = run.lines.iter().rposition(belongs) else {
            continue;
        };
        let facts = facts(run, at + 1);
        for (name, wanted) in &step.expect {
            let shown =
                facts.iter().find(|(fact, _)| fact == name).map(|(_, value)| value.as_str());
            let close = |shown: &str| match (shown.parse::<f64>(), wanted.parse::<f64>()) {
                (Ok(shown), Ok(wanted)) if name == "distance" => {
                    (shown - wanted).abs() <= DISTANCE_TOLERANCE
                }
                _ => shown == wanted,
            };
            if !shown.is_some_and(close) {
                let got = match shown {
                    Some(value) if matches!(&**name, "text" | "top") => {
                        run.redactor.stand_in(value).unwrap_or(value.into())
                    }
                    other => other.unwrap_or("none").into(),
                };
                let message = format!("expected {name} {wanted}, got {got}");
                unmet.push(Violation { kind: Kind::Contract, at: at + 1, request: None, message });
            }
        }
    }
    if let Some(kind) =
        scenario.expect.filter(|kind| run.violations.iter().all(|found| found.kind != *kind))
    {
        let message = format!("expected a {kind} finding, got none");
        unmet.push(Violation { kind: Kind::Contract, at: run.lines.len(), request: None, message });
    }
    unmet
}

fn facts(run: &Run, at: usize) -> Vec<(String, String)> {
    let mut facts = run.line(at).facts.clone();
    let mut add = |name: &str, value: &dyn ToString| facts.push((name.into(), value.to_string()));
    match run.call(at).map(|call| &call.outcome) {
        Some(Outcome::Failed(error)) => add("error", &error.kind),
        Some(Outcome::Answered(Answer::Count(count))) => add("count", count),
        Some(Outcome::Answered(Answer::Output(text))) => add("text", &text.trim()),
        Some(Outcome::Answered(Answer::Fields(fields))) => {
            let leaves = fields.iter().map(|(pointer, value)| format!("{pointer} {value}"));
            add("text", &leaves.collect::<Vec<_>>().join(", ").trim_start())
        }
        Some(Outcome::Answered(answer)) => {
            add("rows", &answer.rows().count());
            if let Some(top) = answer.rows().next() {
                add("top", &top.id);
                add("text", &top.text);
                if let Some(distance) = &top.distance {
                    add("distance", distance);
                }
            }
        }
        _ => {}
    }
    facts
}
