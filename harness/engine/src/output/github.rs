//! Annotations and a job summary, when running on GitHub Actions.

use super::{annotated_line, replay_line};
use staleproof_core::report::Results;
use staleproof_core::report::conclusion;
use staleproof_core::report::remarks;
use staleproof_core::text::inert;
use std::path::PathBuf;

/// GitHub shows no more annotations than this for a step.
const MAX_CAUSES: usize = 10;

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
    let property = |text: &str| escaped(text).replace(':', "%3A").replace(',', "%2C");
    for cause in results.causes().iter().take(MAX_CAUSES) {
        let text = format!("{cause}{}", replay_line(cause, saved, &results.backend));
        let place = annotated_line(cause)
            .map(|(file, line)| format!("file={},line={line},", property(&file)));
        commands += &format!(
            "::error {}title={}::{}\n",
            place.unwrap_or_default(),
            property(&cause.title()),
            escaped(&text)
        );
        summary += &format!("### {}\n\n{}", cause.lead().kind(), as_code(&text));
    }
    for doubt in results.all_doubts() {
        commands += &format!("::warning title=staleproof inconclusive::{}\n", escaped(&doubt));
    }
    (commands, summary)
}
