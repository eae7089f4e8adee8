//! summary.json. Its keys are a promise: add to them, never rename.

use serde::Deserialize;
use serde_json::json;
use staleproof_core::explore::GENERATOR;
use staleproof_core::report::Results;
use std::path::PathBuf;

pub fn render(results: &Results, scenarios: &[PathBuf]) -> String {
    let findings = results.findings().into_iter().zip(scenarios).map(|(finding, scenario)| {
        json!({
            "kind": finding.kind(),
            "read": finding.read(),
            "steps": finding.steps,
            "scenario": scenario,
            "message": finding.headline,
            "minimised": finding.minimised,
        })
    });
    let causes = results.causes();
    let causes = causes.iter().map(|cause| {
        let locations = cause
            .locations()
            .iter()
            .map(|it| json!({ "file": it.file, "line": it.line, "function": it.function }));
        json!({
            "title": cause.title(),
            "findings": cause.members.iter().map(|(index, _)| index).collect::<Vec<_>>(),
            "locations": locations.collect::<Vec<_>>(),
            "fix": cause.fix(),
            "manual": cause.page(),
            "text": cause.to_string(),
        })
    });
    let accepted = results.accepted.iter().map(|known| {
        json!({ "scenario": known.name, "reason": known.reason, "still_fails": known.identity.is_some() })
    });
    let left_out = results.scenarios.iter().filter_map(|scenario| {
        Some(json!({ "scenario": scenario.name, "reason": scenario.left_out.as_ref()? }))
    });
    let summary = json!({
        "format": 1,
        "verdict": results.verdict(),
        "cases": results.cases,
        "steps": results.steps,
        "findings": findings.collect::<Vec<_>>(),
        "causes": causes.collect::<Vec<_>>(),
        "accepted": accepted.collect::<Vec<_>>(),
        "seed": results.seed,
        "generator": GENERATOR,
        "step_kinds": results.step_kinds,
        "situations": results.situations,
        "pause_points": results.pause_points,
        "essentials": results.essentials.map(|it| json!({ "run": it.run, "total": it.total })),
        "sweep": results.sweep.map(|sweep| json!({ "covered": sweep.covered, "total": sweep.total })),
        "left_out": left_out.collect::<Vec<_>>(),
        "notes": results.notes,
        "doubts": results.all_doubts(),
    });
    format!("{summary:#}\n")
}

pub fn scenarios_by_cause(summary: &[u8]) -> serde_json::Result<Vec<Vec<PathBuf>>> {
    #[derive(Deserialize)]
    struct Summary {
        findings: Vec<Finding>,
        causes: Vec<Cause>,
    }
    #[derive(Deserialize)]
    struct Finding {
        scenario: PathBuf,
    }
    #[derive(Deserialize)]
    struct Cause {
        findings: Vec<usize>,
    }

    let Summary { findings, causes } = serde_json::from_slice(summary)?;
    let files = |cause: &Cause| {
        cause
            .findings
            .iter()
            .filter_map(|index| Some(findings.get(*index)?.scenario.clone()))
            .collect()
    };
    Ok(causes.iter().map(files).collect())
}
