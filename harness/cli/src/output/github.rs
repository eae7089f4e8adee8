//! Annotations and a job summary, when running on GitHub Actions.

use super::replay_command;
use super::terminal::{command_ci, complain};
use staleproof::internal::{Results, conclusion, inert, remarks};
use std::io::Write;
use std::path::PathBuf;

/// GitHub shows no more annotations than this for a step.
const MAX_FINDINGS: usize = 10;

pub fn report(results: &Results, saved: &[PathBuf]) {
    if std::env::var("GITHUB_ACTIONS").as_deref() != Ok("true") {
        return;
    }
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
        command_ci(&format!("::error title=staleproof {}::{}", finding.kind(), escaped(&text)));
        summary += &format!("### {}\n\n{}", finding.kind(), as_code(&text));
    }
    for doubt in results.all_doubts() {
        command_ci(&format!("::warning title=staleproof inconclusive::{}", escaped(&doubt)));
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(summary.as_bytes())) {
            complain(&format!("cannot write the job summary {}: {error}", path.display()));
        }
    }
}
