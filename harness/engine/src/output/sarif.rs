//! staleproof.sarif: a result for each cause, in SARIF 2.1.0, for code scanning.

use super::{annotated_line, in_repository, replay_line};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use staleproof_core::report::{Cause, Results, Verdict};
use std::collections::BTreeMap;
use std::path::PathBuf;

const IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn location((file, line): (String, usize)) -> Value {
    let uri = utf8_percent_encode(&file, IN_URI).to_string();
    json!({ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": { "startLine": line.max(1) } } })
}

/// Square brackets would make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn result(cause: &Cause, results: &Results, saved: &[PathBuf]) -> Value {
    let scenario = &saved[cause.members[0].0];
    // Code scanning drops a result with no location.
    let fallback =
        || Some((in_repository(results.backend.as_ref()).or(in_repository(scenario))?, 1));
    let related = cause.related().into_iter().filter_map(|(words, frame)| {
        let mut place = location((in_repository(&frame.path)?, frame.line));
        place["message"] = message(words);
        Some(place)
    });
    json!({
        "ruleId": cause.lead().kind(),
        "level": "error",
        "message": message(&format!("{cause}{}", replay_line(cause, saved, &results.backend))),
        "locations": Vec::from_iter(annotated_line(cause).or_else(fallback).map(location)),
        "relatedLocations": related.collect::<Vec<_>>(),
    })
}

pub fn render(results: &Results, saved: &[PathBuf]) -> String {
    let causes = results.causes();
    let rule = |kind| {
        (
            kind,
            json!({ "id": kind, "shortDescription": message(&format!("A finding of the kind {kind}")) }),
        )
    };
    let rules: BTreeMap<_, _> = causes.iter().map(|cause| rule(cause.lead().kind())).collect();
    let doubts = results
        .all_doubts()
        .iter()
        .map(|doubt| json!({ "message": message(doubt) }))
        .collect::<Vec<_>>();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "staleproof",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_values().collect::<Vec<_>>(),
            } },
            "invocations": [{
                "executionSuccessful": results.verdict() != Verdict::Inconclusive,
                "toolExecutionNotifications": doubts,
            }],
            "results": causes.iter().map(|cause| result(cause, results, saved)).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_holds_no_link_and_no_placeholder() {
        assert_eq!(super::message("[a](1) in {0}")["text"], r"\[a\](1) in {{0}}");
    }
}
