//! report.html: one file, with no script and nothing to fetch.

use super::replay_command;
use minijinja::{Environment, Value};
use serde_json::json;
use staleproof_core::report::Results;
use staleproof_core::report::{conclusion, remarks};
use std::collections::BTreeSet;
use std::path::PathBuf;

const MAX_CAUSES: usize = 40;
const MAX_TRACE_ROWS: usize = 60;

pub fn render(results: &Results, scenarios: &[PathBuf]) -> String {
    let causes = results.causes();
    let shown = causes.iter().take(MAX_CAUSES).map(|cause| {
        let (finding, path) = (cause.lead(), &scenarios[cause.members[0].0]);
        let others = cause.members[1..]
            .iter()
            .map(|(index, it)| json!([it.headline, scenarios[*index].to_string_lossy()]));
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
            if row.unfinished {
                in_call.insert(&row.actor);
            }
            json!({ "row": row, "waiting": waiting })
        });
        json!({
            "finding": finding,
            "title": cause.title(),
            "fix": cause.fix(),
            "locations": cause.locations(),
            "related": cause.related(),
            "statements": cause.statements(),
            "has_peer": cause.lead().explanation.peer.is_some(),
            "also": cause.also(),
            "others": others.collect::<Vec<_>>(),
            "timeline": timeline.collect::<Vec<_>>(),
            "lanes": lanes,
            "nature": finding.nature(),
            "replay": replay_command(path, &results.backend),
        })
    });
    let context = json!({
        "verdict": results.verdict(),
        "backend": results.backend,
        "conclusion": conclusion(results),
        "causes": shown.collect::<Vec<_>>(),
        "more": causes.len().saturating_sub(MAX_CAUSES),
        "remarks": remarks(results),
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
