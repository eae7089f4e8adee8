//! Results in every form that people and machines read.

mod folder;
mod github;
mod html;
mod junit;
mod summary;
pub mod terminal;

pub use folder::{Folder, replace_file};

use crate::status::Status;
use staleproof::internal::{Results, conclusion, coverage, excerpt};
use std::path::{Path, PathBuf};
use terminal::{say, say_finding, say_verdict};

/// The rest are listed by headline, so that the first stays within reach.
const FINDINGS_IN_FULL: usize = 5;

/// `saved` holds the scenario file of each finding.
pub fn announce(results: &Results, saved: &[PathBuf]) -> Status {
    for scenario in results.scenarios.iter().filter(|scenario| scenario.left_out.is_none()) {
        if !results.explored {
            say(&format!(
                "{} {}",
                if scenario.failure.is_some() { "FAIL" } else { "ok  " },
                excerpt(&scenario.name, 200)
            ));
        }
        if !results.explored || Path::new(&scenario.name).exists() {
            scenario.remarks.iter().for_each(|remark| {
                say(&format!("     {}: {remark}", excerpt(&scenario.name, 200)))
            });
        }
    }
    say(&coverage(results));
    let mut findings: Vec<_> = results.findings().into_iter().zip(saved).collect();
    // One of each kind comes before the second of any.
    let mut kinds = Vec::new();
    findings.sort_by_cached_key(|(finding, _)| {
        kinds.push(finding.kind());
        kinds.iter().filter(|kind| **kind == finding.kind()).count()
    });
    let (in_full, briefly) = findings.split_at(findings.len().min(FINDINGS_IN_FULL));
    for (finding, path) in in_full {
        say_finding(finding);
        say(&format!("Replay: {}\n", replay_command(path, &results.backend)));
    }
    for (finding, path) in briefly {
        say(&format!("{}\n  {}", finding.headline, path.display()));
    }
    github::report(results, saved);
    say_verdict(results.verdict(), &conclusion(results));
    results.verdict().into()
}

fn replay_command(scenario: &Path, backend: &str) -> String {
    let quoted = |word: &str| match word
        .chars()
        .all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter))
    {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    format!(
        "staleproof replay {} --backend {}",
        quoted(&scenario.to_string_lossy()),
        quoted(backend)
    )
}
