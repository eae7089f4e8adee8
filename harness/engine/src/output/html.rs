//! report.html: one file, with no script and nothing to fetch.

use super::replay_command;
use minijinja::{Environment, Value};
use serde_json::json;
use staleproof_core::report::Results;
use staleproof_core::report::remarks;
use std::collections::BTreeSet;
use std::path::PathBuf;

const MAX_FINDINGS: usize = 40;
const MAX_TRACE_ROWS: usize = 60;

pub fn render(results: &Results, scenarios: &[PathBuf]) -> String {
    let findings = results.findings();
    let shown = findings.iter().zip(scenarios).take(MAX_FINDINGS).map(|(finding, path)| {
        let rows = &finding.trace[finding.trace.len().saturating_sub(MAX_TRACE_ROWS)..];
        let lanes: BTreeSet<_> = rows
            .iter()
            .map(|row| &row.actor)
            .filter(|actor| !["files", "stat", "clock"].contains(&actor.as_str()))
            .collect();
        let mut in_call = BTreeSet::new();
        let timeline = rows.iter().map(|row| {
            in_call.remove(&row.actor);
            let waiting = json!(in_call);
            in_call.extend(row.unfinished.then_some(&row.actor));
            json!({ "row": row, "waiting": waiting })
        });
        json!({
            "finding": finding,
            "kind": finding.kind(),
            "timeline": timeline.collect::<Vec<_>>(),
            "lanes": lanes,
            "nature": finding.nature(),
            "replay": replay_command(path, &results.backend),
        })
    });
    let context = json!({
        "verdict": results.verdict(),
        "backend": results.backend,
        "seed": results.seed.to_string(),
        "cases": results.cases,
        "steps": results.steps,
        "findings": shown.collect::<Vec<_>>(),
        "more": findings.len().saturating_sub(MAX_FINDINGS),
        "remarks": results.all_doubts().into_iter().chain(remarks(results)).collect::<Vec<_>>(),
        "coverage": [
            ["Situations", results.situations],
            ["Pause points", results.pause_points],
            ["Step kinds", results.step_kinds],
        ],
    });
    // The name's ending turns escaping on.
    let template = include_str!("../../templates/report.html");
    let context = Value::from(minijinja::value::Serde(context));
    Environment::new()
        .render_named_str("report.html", template, context)
        .expect("the template is tested")
}
