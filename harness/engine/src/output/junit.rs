//! junit.xml: a test for each scenario and each finding, and one for the run as a whole.
//!
//! It holds only the attributes that Jenkins's junit-10.xsd allows.

use minijinja::{Environment, Value};
use serde::Serialize;
use staleproof_core::report::Results;
use staleproof_core::report::conclusion;
use staleproof_core::text::excerpt;

#[derive(Serialize)]
struct Test {
    class: &'static str,
    name: String,
    /// The element that says why it did not succeed, or nothing.
    outcome: &'static str,
    message: String,
    text: String,
}

fn test(class: &'static str, name: &str, outcome: &'static str, message: &str, text: &str) -> Test {
    // XML has no way to write these characters.
    let illegal =
        |letter| matches!(letter, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let [name, message, text] =
        [&excerpt(name, 300), message, text].map(|text| text.replace(illegal, "\u{fffd}"));
    Test { class, name, outcome, message, text }
}

pub fn render(results: &Results) -> String {
    let mut tests = Vec::new();
    // A scenario that fails appears below, as the finding that it gave.
    for scenario in results.scenarios.iter().filter(|scenario| scenario.failure.is_none()) {
        tests.push(match &scenario.left_out {
            Some(reason) => test("scenarios", &scenario.name, "skipped", reason, ""),
            None => test("scenarios", &scenario.name, "", "", ""),
        });
    }
    for known in results.accepted.iter().filter(|known| known.identity.is_some()) {
        let reason = format!("accepted: {}", excerpt(&known.reason, 300));
        tests.push(test("scenarios", &known.name, "skipped", &reason, ""));
    }
    let mut members: Vec<_> = results
        .causes()
        .into_iter()
        .flat_map(|cause| {
            let (title, text) = (cause.title(), cause.to_string());
            let told = move |(place, (index, finding)): (usize, (usize, _))| {
                (
                    index,
                    finding,
                    if place == 0 {
                        text.clone()
                    } else {
                        format!("Its cause: {title}\n\n{finding}")
                    },
                )
            };
            cause.members.into_iter().enumerate().map(told)
        })
        .collect();
    members.sort_by_key(|(index, ..)| *index);
    for (index, finding, text) in members {
        let name =
            format!("{}: {} {}", index + 1, finding.kind(), finding.read().unwrap_or_default());
        tests.push(test("findings", name.trim_end(), "failure", &finding.headline, &text));
    }
    let outcome = if results.all_doubts().is_empty() { "" } else { "error" };
    tests.push(test("run", "is conclusive", outcome, "inconclusive", &conclusion(results)));
    let context = serde_json::json!({ "tests": tests, "time": format!("{:.3}", results.seconds) });
    // The name's ending turns escaping on.
    Environment::new()
        .render_named_str(
            "junit.xml",
            include_str!("../../templates/junit.xml"),
            Value::from(minijinja::value::Serde(context)),
        )
        .expect("the template is tested")
}
