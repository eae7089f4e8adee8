//! The terminal: colour and a progress bar where there is one, plain lines otherwise.

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use staleproof::internal::{Progress, inert, plural};
use staleproof::{Finding, Verdict};
use std::collections::BTreeSet;
use std::io::Write;
use std::time::{Duration, Instant};

const PLAIN_INTERVAL: Duration = Duration::from_secs(15);
const BAR_LENGTH: u64 = 1000;

fn bold(colour: AnsiColor) -> Style {
    colour.on_default().bold()
}

/// A closed pipe must not end the run: the results on disk and the exit status still matter.
pub fn say(text: &str) {
    command_ci(&inert(text));
}

/// Prints a line as it is, even if the CI system takes it for a command.
pub fn command_ci(text: &str) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn complain(text: &str) {
    let style = bold(AnsiColor::Red);
    let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {}", inert(text));
}

pub fn say_finding(finding: &Finding) {
    let (text, style) = (finding.to_string(), bold(AnsiColor::Red));
    let (headline, rest) = text.split_once('\n').unwrap_or((&text, ""));
    say(&format!("{style}{headline}{style:#}\n{rest}"));
}

pub fn say_verdict(verdict: Verdict, text: &str) {
    let style = bold(match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    });
    say(&format!("{style}{}{style:#}", inert(text)));
}

pub struct Meter {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    started: Instant,
    time: Option<Duration>,
    last_line: Instant,
    announced: BTreeSet<String>,
}

impl Meter {
    pub fn new(started: Instant, time: Option<Duration>) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {elapsed:>3} {msg}").expect("a valid template");
        let bar = ProgressBar::new(BAR_LENGTH).with_style(style);
        Meter { bar, started, time, last_line: started, announced: BTreeSet::new() }
    }

    pub fn show(&mut self, progress: &Progress) {
        let (cases, findings) = (progress.results.cases, progress.results.findings());
        for finding in &findings {
            let name = format!(
                "{} {}",
                finding.kind(),
                finding.cause.symptom.request.as_deref().unwrap_or_default()
            );
            if self.announced.insert(name.clone()) {
                self.bar.suspend(|| say(&format!("found: {}", name.trim_end())));
            }
        }
        let minimising =
            if findings.iter().all(|finding| finding.minimised) { "" } else { ", minimising" };
        let message = format!(
            "{}, {}{minimising}",
            plural(cases as usize, "case"),
            plural(findings.len(), "finding")
        );
        let by_time = self.time.map_or(0.0, |time| self.started.elapsed().div_duration_f64(time));
        let by_count = progress.planned.map_or(0.0, |planned| cases as f64 / planned.max(1) as f64);
        self.bar.set_position((by_time.max(by_count) * BAR_LENGTH as f64) as u64);
        if self.bar.is_hidden() && self.last_line.elapsed() >= PLAIN_INTERVAL {
            self.last_line = Instant::now();
            say(&format!("{}s: {message}", self.started.elapsed().as_secs()));
        }
        self.bar.set_message(message);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
