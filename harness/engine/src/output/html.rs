//! report.html: one file, with no script and nothing to fetch.

use super::replay_command;
use minijinja::{Environment, Value};
use serde_json::json;
use staleproof_core::render::trace::TraceRow;
use staleproof_core::report::Results;
use staleproof_core::report::{conclusion, remarks};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const MAX_CAUSES: usize = 40;
const MAX_TRACE_ROWS: usize = 60;

/// The names of the columns, and each row with its column and those whose calls are paused. Each
/// process has a column, and a second one if two of its calls overlap.
fn timeline(rows: &[TraceRow]) -> (BTreeSet<String>, Vec<serde_json::Value>) {
    let (mut lanes, mut moments) = (BTreeSet::new(), Vec::new());
    let mut paused: BTreeMap<(&str, usize), String> = BTreeMap::new();
    for row in rows {
        if row.action == "kill" || row.action == "crash" {
            paused.retain(|(actor, _), _| *actor != row.actor);
        }
        let lane = match paused.remove(&(&*row.actor, row.call)) {
            Some(lane) => lane,
            None if paused.values().any(|it| *it == row.actor) => {
                format!("{}, second call", row.actor)
            }
            None => row.actor.clone(),
        };
        moments
            .push(json!({ "row": row, "lane": lane, "waiting": Vec::from_iter(paused.values()) }));
        if row.unfinished {
            paused.insert((&row.actor, row.call), lane.clone());
        }
        if !["files", "stat", "clock"].contains(&&*lane) {
            lanes.insert(lane);
        }
    }
    (lanes, moments)
}

pub fn render(results: &Results, scenarios: &[PathBuf]) -> String {
    let causes = results.causes();
    let shown = causes.iter().take(MAX_CAUSES).map(|cause| {
        let (finding, path) = (cause.lead(), &scenarios[cause.members[0].0]);
        let others = cause.members[1..]
            .iter()
            .map(|(index, it)| json!([it.headline, scenarios[*index].to_string_lossy()]));
        let rows = &finding.trace[finding.trace.len().saturating_sub(MAX_TRACE_ROWS)..];
        let (lanes, timeline) = timeline(rows);
        json!({
            "finding": finding,
            "title": cause.title(),
            "fix": cause.fix(),
            "page": cause.page(),
            "locations": cause.locations(),
            "related": cause.related(),
            "statements": cause.statements(),
            "has_peer": cause.lead().explanation.peer.is_some(),
            "also": cause.also(),
            "others": others.collect::<Vec<_>>(),
            "timeline": timeline,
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
