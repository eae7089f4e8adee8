//! A run as the command prints it. Whoever prints it takes the colours out where they are unwanted.

use super::replay_command;
use anstyle::AnsiColor;
use staleproof_core::report::{Finding, Results, Verdict, conclusion, coverage};
use staleproof_core::text::{excerpt, inert};
use std::path::{Path, PathBuf};

/// The rest are listed by headline, so that the first stays within reach.
const FINDINGS_IN_FULL: usize = 5;

fn bold(colour: AnsiColor, text: &str) -> String {
    let style = colour.on_default().bold();
    format!("{style}{}{style:#}", inert(text))
}

pub fn finding(finding: &Finding) -> String {
    let text = finding.to_string();
    let (headline, rest) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{rest}", bold(AnsiColor::Red, headline))
}

pub fn verdict(verdict: Verdict, text: &str) -> String {
    let colour = match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    bold(colour, text)
}

/// `saved` holds the scenario file of each finding, if they were saved.
pub fn render(results: &Results, saved: &[PathBuf]) -> String {
    let mut lines = Vec::new();
    for scenario in results.scenarios.iter().filter(|scenario| scenario.left_out.is_none()) {
        let name = excerpt(&scenario.name, 200);
        if !results.explored {
            lines.push(format!(
                "{} {name}",
                if scenario.failure.is_some() { "FAIL" } else { "ok  " }
            ));
        }
        if !results.explored || Path::new(&scenario.name).exists() {
            lines.extend(scenario.remarks.iter().map(|remark| format!("     {name}: {remark}")));
        }
    }
    lines.push(coverage(results));
    let paths = saved.iter().map(Some).chain(std::iter::repeat(None));
    let mut findings: Vec<_> = results.findings().into_iter().zip(paths).collect();
    // One of each kind comes before the second of any.
    let mut kinds = Vec::new();
    findings.sort_by_cached_key(|(finding, _)| {
        kinds.push(finding.kind());
        kinds.iter().filter(|kind| **kind == finding.kind()).count()
    });
    let (in_full, briefly) = findings.split_at(findings.len().min(FINDINGS_IN_FULL));
    for (found, path) in in_full {
        lines.push(finding(found));
        lines.extend(
            path.map(|path| format!("Replay: {}\n", replay_command(path, &results.backend))),
        );
    }
    for (found, path) in briefly {
        lines.push(found.headline.clone());
        lines.extend(path.map(|path| format!("  {}", path.display())));
    }
    lines.push(verdict(results.verdict(), &conclusion(results)));
    lines.join("\n")
}
