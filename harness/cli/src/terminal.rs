//! The terminal: colour and a progress bar where there is one, plain lines otherwise.

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressStyle};
use staleproof::{Progress, Report};
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// Between two lines of progress in a log. The gaps grow with the run, but some CI systems end a
/// job that is silent for ten minutes.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
const LINES_PER_DOUBLING: u32 = 4;
const STAGE_INTERVAL: Duration = Duration::from_secs(30);
const BAR_LENGTH: u64 = 1000;

/// A closed pipe must not end the run: the results on disk and the exit status still matter.
pub fn say(text: &str) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

/// For what is no part of the output.
pub fn inform(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Shows each stage of a draft as it begins, and again for as long as it lasts.
pub fn stages(show: fn(&str)) -> impl Fn(&str) + Send + Sync {
    let (begin, begun) = mpsc::channel::<String>();
    std::thread::spawn(move || {
        let (started, mut stage) = (Instant::now(), String::new());
        loop {
            match begun.recv_timeout(STAGE_INTERVAL) {
                Ok(next) => stage = next,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    inform(&format!("{}s: still {stage}", started.elapsed().as_secs()));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    });
    move |stage| {
        show(stage);
        let _ = begin.send(stage.into());
    }
}

pub fn complain(text: &str) {
    let style = AnsiColor::Red.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {text}");
}

/// Prints annotations and adds to the job summary, when running on GitHub Actions.
pub fn tell_github(report: &Report) {
    if std::env::var("GITHUB_ACTIONS").as_deref() != Ok("true") {
        return;
    }
    let (annotations, summary) = report.for_github();
    annotations.lines().for_each(say);
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(summary.as_bytes())) {
            complain(&format!("cannot write the job summary {}: {error}", path.display()));
        }
    }
}

pub struct Meter {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    verbose: bool,
    last_line: Mutex<Instant>,
    announced: Mutex<BTreeSet<String>>,
}

impl Meter {
    pub fn new(verbose: bool) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {elapsed:>3} {msg}").expect("a valid template");
        let bar = ProgressBar::new(BAR_LENGTH).with_style(style);
        Meter { bar, verbose, last_line: Instant::now().into(), announced: Mutex::default() }
    }

    pub fn show(&self, progress: &Progress) {
        let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
        for name in progress
            .found()
            .iter()
            .filter(|name| self.verbose && announced.insert(name.to_string()))
        {
            self.bar.suspend(|| say(&format!("found: {name}")));
        }
        self.bar.set_position((progress.fraction() * BAR_LENGTH as f64) as u64);
        let mut last_line = self.last_line.lock().unwrap_or_else(PoisonError::into_inner);
        let interval =
            (self.bar.elapsed() / LINES_PER_DOUBLING).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        if self.bar.is_hidden() && last_line.elapsed() >= interval {
            *last_line = Instant::now();
            let _ = writeln!(anstream::stderr(), "{}s: {progress}", self.bar.elapsed().as_secs());
        }
        self.bar.set_message(progress.to_string());
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
