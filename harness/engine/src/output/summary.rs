//! summary.json. Its keys are a promise: add to them, never rename.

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
    let accepted = results.accepted.iter().map(|known| {
        json!({ "scenario": known.name, "reason": known.reason, "still_fails": known.cause.is_some() })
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
