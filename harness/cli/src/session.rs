//! From the command line's options to a harness that is ready to run.

use crate::arguments::{BackendChoice, Exploring};
use crate::terminal::{Meter, say};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use staleproof::{Error, Harness, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const BACKEND_FILE: &str = "staleproof.toml";
const SCENARIO_FOLDER: &str = "staleproof-scenarios";
/// Wrappers such as `timeout` and `npx` pass on a signal that we also get directly.
const SAME_SIGNAL: Duration = Duration::from_millis(500);

pub fn backend_name(choice: &BackendChoice) -> &str {
    let default = if Path::new(BACKEND_FILE).exists() { BACKEND_FILE } else { "store" };
    choice.backend.as_deref().unwrap_or(default)
}

/// What to say when the user may believe that their own reader is being tested.
fn fallback(choice: &BackendChoice) -> Option<String> {
    (choice.backend.is_none() && !Path::new(BACKEND_FILE).exists())
        .then(|| format!("there is no {BACKEND_FILE} here, so this tests the built-in store"))
}

/// A gate must not pass on the built-in store because the backend file was never committed.
pub fn require_backend(choice: &BackendChoice) -> Result<()> {
    if fallback(choice).is_none() {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "there is no {BACKEND_FILE} here. Write one for your program with `staleproof init`, name another \
         with --backend FILE, or test the built-in store with --backend store"
    )))
}

pub fn scenario_folder(choice: &BackendChoice) -> PathBuf {
    let beside_backend = || Path::new(backend_name(choice)).with_file_name(SCENARIO_FOLDER);
    choice.scenarios.clone().unwrap_or_else(beside_backend)
}

/// A flag that Ctrl-C and SIGTERM raise, so that the run can save its results and clean up.
pub fn interruption() -> Result<Arc<AtomicBool>> {
    let raised = Arc::<AtomicBool>::default();
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])
        .map_err(|error| Error::Usage(format!("cannot handle signals: {error}")))?;
    let flag = raised.clone();
    std::thread::spawn(move || {
        let mut first = None;
        for signal in signals.forever() {
            flag.store(true, Ordering::Relaxed);
            // A later signal ends a run that cannot stop by itself.
            if first.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL {
                let _ = emulate_default_handler(signal);
            }
        }
    });
    Ok(raised)
}

pub fn harness(choice: &BackendChoice) -> Result<Harness> {
    let harness = Harness::load(backend_name(choice))?
        .trace(!choice.no_trace)
        .cold(choice.cold)
        .show_values(choice.show_values)
        .stop_on(interruption()?);
    Ok(fallback(choice).iter().fold(harness, |harness, reason| harness.remark(reason)))
}

/// First, so that it is not lost however the run ends.
pub fn announce_seed(options: &Exploring, default_seed: u64) {
    say(&format!(
        "seed {}, backend {}",
        options.seed.unwrap_or(default_seed),
        backend_name(&options.backend)
    ));
}

/// The progress bar lasts as long as the harness.
pub fn exploring(options: &Exploring, default_seed: u64) -> Result<Harness> {
    let (seed, meter) = (options.seed.unwrap_or(default_seed), Meter::new(options.verbose));
    let mut harness = harness(&options.backend)?
        .seed(seed)
        .shard(options.shard.0, options.shard.1)?
        .preemptions(options.preemptions)
        .built_in(!options.no_builtin)
        .fail_fast(options.fail_fast)
        .out(&options.out)
        .keep_files(options.keep_files)
        .watch(move |progress| meter.show(progress));
    harness = options.cases.into_iter().fold(harness, Harness::cases);
    harness = options.time.into_iter().fold(harness, Harness::time);
    harness = options.jobs.into_iter().map(usize::from).fold(harness, Harness::jobs);
    options.require.iter().try_fold(harness, |harness, name| harness.require(name))
}

pub fn with_own_scenarios(harness: Harness, choice: &BackendChoice) -> Result<Harness> {
    let folder = scenario_folder(choice);
    if choice.scenarios.is_some() || folder.exists() {
        harness.scenarios(folder)
    } else {
        Ok(harness)
    }
}
