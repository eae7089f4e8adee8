//! What a run gives back, and shows on the way.

use crate::output::{Folder, github, terminal};
use crate::{Cause, Finding, Result, Verdict};
use staleproof_core::explore;
use staleproof_core::report::{Results, conclusion, coverage};
use staleproof_core::text::{inert, plural};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The outcome of a run. It prints every cause, or else what was covered and left out.
pub struct Report {
    results: Results,
    findings: Vec<Finding>,
    /// Each finding's scenario file, if results were written.
    saved: Vec<PathBuf>,
    /// What a replay or a pin shows in place of a run's report.
    own_text: Option<String>,
    verdict: Verdict,
}

impl Report {
    pub(crate) fn of_run(results: Results, saved: Vec<PathBuf>) -> Self {
        let findings = results.findings().into_iter().cloned().map(Finding).collect();
        Report { verdict: results.verdict(), results, findings, saved, own_text: None }
    }

    pub(crate) fn told(results: Results, verdict: Verdict, text: String) -> Self {
        Report { own_text: Some(text), verdict, ..Report::of_run(results, Vec::new()) }
    }

    /// Joins the result folders of all the shards of one run, and writes the whole into `out`.
    pub fn merge(folders: &[PathBuf], out: &Path) -> Result<Report> {
        let read =
            |folder: &PathBuf| Ok((folder.display().to_string(), Folder::results_in(folder)?));
        let results = Results::merge(folders.iter().map(read).collect::<Result<_>>()?)?;
        let saved = Folder::claim(out, &[])?.write(&results)?;
        Ok(Report::of_run(results, saved))
    }

    /// Pass, fail or inconclusive.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The new findings, simplest first.
    pub fn findings(&self) -> Vec<&Finding> {
        self.findings.iter().collect()
    }

    /// The bugs behind those findings, the plainest first.
    pub fn causes(&self) -> Vec<Cause> {
        self.results.causes().iter().map(Cause::of).collect()
    }

    /// The faults and pauses that could not reach this backend, and why.
    pub fn left_out(&self) -> &[String] {
        &self.results.notes
    }

    /// Prints the report, and panics with it unless the verdict is a pass.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict() == Verdict::Pass, "\n{self}");
        println!("{self}");
    }

    /// What the command prints, with ANSI colours.
    pub fn terminal_text(&self) -> String {
        inert(
            &self.own_text.clone().unwrap_or_else(|| terminal::render(&self.results, &self.saved)),
        )
    }

    /// What `--verbose` adds: what ran, what was reached and what was left out.
    pub fn coverage_text(&self) -> String {
        inert(&terminal::details(&self.results))
    }

    /// Lines that GitHub Actions turns into annotations, and Markdown for its job summary.
    pub fn for_github(&self) -> (String, String) {
        github::render(&self.results, &self.saved)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = &self.own_text {
            return write!(f, "{}", inert(&anstream::adapter::strip_str(text).to_string()));
        }
        let verdict = inert(&conclusion(&self.results));
        if self.findings.is_empty() {
            return write!(f, "{}{verdict}", inert(&coverage(&self.results)));
        }
        write!(f, "{verdict}")?;
        for cause in self.causes() {
            let scenario = self.findings[cause.findings()[0]].scenario();
            write!(
                f,
                "\n\n{cause}\nTo replay it, save this as a .scenario file:\n\n{}",
                scenario.trim_end()
            )?;
        }
        Ok(())
    }
}

/// A look at a run that is under way. It prints as one line.
pub struct Progress {
    fraction: f64,
    found: Vec<String>,
    line: String,
}

impl Progress {
    pub(crate) fn of_setup_check() -> Self {
        Progress { fraction: 0.0, found: Vec::new(), line: "checking the set-up".into() }
    }

    pub(crate) fn of(
        progress: &explore::Progress,
        started: Instant,
        time: Option<Duration>,
    ) -> Self {
        let (cases, findings) = (progress.results.cases, progress.results.findings());
        let found = findings.iter().map(|finding| {
            let request = finding.identity.symptom.request.as_deref().unwrap_or_default();
            format!("{} {request}", finding.kind()).trim_end().into()
        });
        let minimising =
            if findings.iter().all(|finding| finding.minimised) { "" } else { ", minimising" };
        let by_time = time.map_or(0.0, |time| started.elapsed().div_duration_f64(time));
        let by_count = progress.planned.map_or(0.0, |planned| cases as f64 / planned.max(1) as f64);
        let essentials = progress.results.essentials.filter(|it| it.run < it.total);
        let done = essentials.map_or_else(
            || {
                let cases = plural(cases as usize, "case");
                let by_time = time.map(|time| time.saturating_sub(started.elapsed()).as_secs_f64());
                match by_time.into_iter().chain(progress.seconds_left).reduce(f64::min) {
                    Some(left) => format!("{cases}, about {:.0} s to go", left.ceil()),
                    None => cases,
                }
            },
            |it| {
                let about = if it.planned { "" } else { "about " };
                format!(
                    "{} of {about}{} essentials, about {:.0} s to go",
                    it.run,
                    it.total,
                    progress.seconds_left.unwrap_or_default().ceil()
                )
            },
        );
        let by_count = essentials.map_or(by_count, |it| it.run as f64 / it.total as f64);
        Progress {
            fraction: by_time.max(by_count).min(1.0),
            found: found.collect(),
            line: format!("{done}, {}{minimising}", plural(findings.len(), "finding")),
        }
    }

    /// How much is done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.fraction
    }

    /// Each finding so far, in two words.
    pub fn found(&self) -> &[String] {
        &self.found
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}
