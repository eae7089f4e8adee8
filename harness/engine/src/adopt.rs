//! Turns findings into regressions, or into known findings.

use crate::output::{Folder, replace_file};
use crate::{Error, Result};
use staleproof_backends::VOCABULARY;
use staleproof_core::error::Doing;
use staleproof_core::input::read_text;
use staleproof_core::scenario::Scenario;
use staleproof_core::text::plural;
use std::path::{Path, PathBuf};

/// Copies scenario files into `folder`, and returns where each went. With a reason to `accept`
/// them, their findings no longer fail a check.
pub fn adopt(files: &[PathBuf], folder: &Path, accept: Option<&str>) -> Result<Vec<PathBuf>> {
    copy(files, folder, accept, "")
}

/// Adopts every finding of one cause, counted from 1, of the run whose results are in `out`. To
/// `accept` it also covers the symptoms of it that later runs find.
pub fn adopt_cause(
    out: &Path,
    number: usize,
    folder: &Path,
    accept: Option<&str>,
) -> Result<Vec<PathBuf>> {
    let causes = Folder::scenarios_by_cause(out)?;
    let Some(files) = number.checked_sub(1).and_then(|index| causes.get(index)) else {
        return Err(Error::Usage(format!(
            "there is no cause {number}; {} holds {}",
            out.display(),
            plural(causes.len(), "cause")
        )));
    };
    copy(files, folder, accept, " whole-cause")
}

fn copy(
    files: &[PathBuf],
    folder: &Path,
    accept: Option<&str>,
    scope: &str,
) -> Result<Vec<PathBuf>> {
    if accept.is_some_and(|reason| reason.trim().is_empty()) {
        return Err(Error::Usage("accepting a finding needs a reason".into()));
    }
    let mut adopted = Vec::new();
    let scenarios =
        files.iter().map(|file| Scenario::load(file, &VOCABULARY)).collect::<Result<Vec<_>>>()?;
    std::fs::create_dir_all(folder).doing("create", folder)?;
    for (file, scenario) in files.iter().zip(scenarios) {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let numbered = |number| match number {
            1 => folder.join(format!("{stem}.scenario")),
            _ => folder.join(format!("{stem}-{number}.scenario")),
        };
        // Findings reuse their names from run to run, so a name alone does not make two the same.
        let is_usable = |path: &PathBuf| {
            !path.exists()
                || Scenario::load(path, &VOCABULARY)
                    .is_ok_and(|old| old.schedule == scenario.schedule)
        };
        let destination = (1..).map(numbered).find(is_usable).expect("some number is free");
        let text = read_text(if destination.exists() { &destination } else { file })?;
        replace_file(&destination, with_acceptance(&text, accept, scope).as_bytes())?;
        adopted.push(destination);
    }
    Ok(adopted)
}

/// Edits the text, so that the user's comments stay.
fn with_acceptance(text: &str, reason: Option<&str>, scope: &str) -> String {
    let starts_with = |line: &str, word| {
        line.split_whitespace().next().is_some_and(|first| first.eq_ignore_ascii_case(word))
    };
    let mut lines: Vec<_> =
        text.lines().filter(|line| !starts_with(line, "accept")).map(String::from).collect();
    let place = lines
        .iter()
        .position(|line| starts_with(line, "finding"))
        .map_or(lines.len(), |index| index + 1);
    lines.splice(
        place..place,
        reason.map(|reason| format!("accept {}{scope}", serde_json::Value::from(reason))),
    );
    lines.join("\n") + "\n"
}
