//! Annotations and a job summary, when running on GitHub Actions.

use super::replay_command;
use staleproof_core::report::Results;
use staleproof_core::report::conclusion;
use staleproof_core::report::remarks;
use staleproof_core::text::inert;
use std::path::PathBuf;

/// GitHub shows no more annotations than this for a step.
const MAX_FINDINGS: usize = 10;

pub fn render(results: &Results, saved: &[PathBuf]) -> (String, String) {
    let mut commands = String::new();
    let escaped =
        |text: &str| inert(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    // Indented, a line is code in Markdown, whatever it holds.
    let as_code = |text: &str| {
        text.lines().map(|line| format!("    {}\n", line.replace('\r', ""))).collect::<String>()
            + "\n"
    };
    let overview =
        remarks(results).into_iter().chain([conclusion(results)]).collect::<Vec<_>>().join("\n");
    let mut summary = format!("## staleproof: {}\n\n{}", results.verdict(), as_code(&overview));
    for (finding, path) in results.findings().into_iter().zip(saved).take(MAX_FINDINGS) {
        let text = format!("{finding}\nReplay: {}", replay_command(path, &results.backend));
        commands += &format!("::error title=staleproof {}::{}\n", finding.kind(), escaped(&text));
        summary += &format!("### {}\n\n{}", finding.kind(), as_code(&text));
    }
    for doubt in results.all_doubts() {
        commands += &format!("::warning title=staleproof inconclusive::{}\n", escaped(&doubt));
    }
    (commands, summary)
}
