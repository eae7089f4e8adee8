//! From the command line's choice of backend to a rig that is ready to run.

use crate::arguments::BackendChoice;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use staleproof::internal::{Doing, Halt, Rig, Subject, built_in_backend, load};
use staleproof::{Error, Result};
use std::path::{Path, PathBuf};

pub const BACKEND_FILE: &str = "staleproof.toml";
const SCENARIO_FOLDER: &str = "staleproof-scenarios";

pub fn backend_name(choice: &BackendChoice) -> &str {
    let default = if Path::new(BACKEND_FILE).exists() { BACKEND_FILE } else { "store" };
    choice.backend.as_deref().unwrap_or(default)
}

/// What to say when the user may believe that their own reader is being tested.
pub fn fallback(choice: &BackendChoice) -> Option<String> {
    (choice.backend.is_none() && !Path::new(BACKEND_FILE).exists())
        .then(|| format!("there is no {BACKEND_FILE} here, so this tests the built-in store"))
}

pub fn subject(choice: &BackendChoice) -> Result<Subject> {
    let name = backend_name(choice);
    let from_file = || match Path::new(name).exists() {
        true => load(name.as_ref()),
        false => Err(Error::Usage(format!(
            "there is no backend file {name}; --backend takes a file, store, store:locked, planted:NAME or control:NAME"
        ))),
    };
    let mut subject = built_in_backend(name).unwrap_or_else(from_file)?;
    subject.trace = !choice.no_trace;
    Ok(subject)
}

pub fn scenario_folder(choice: &BackendChoice) -> PathBuf {
    let beside_backend = || Path::new(backend_name(choice)).with_file_name(SCENARIO_FOLDER);
    choice.scenarios.clone().unwrap_or_else(beside_backend)
}

/// A flag that Ctrl-C and SIGTERM raise, so that the run can save its results and clean up.
pub fn interruption() -> Result<Halt> {
    let halt = std::sync::Arc::default();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A second signal ends a run that cannot stop by itself.
        signal_hook::flag::register_conditional_default(signal, std::sync::Arc::clone(&halt))
            .doing("handle", "signals")?;
        signal_hook::flag::register(signal, halt.clone()).doing("handle", "signals")?;
    }
    Ok(Halt::on(halt))
}

pub fn rig(choice: &BackendChoice) -> Result<Rig> {
    Rig::prepare(subject(choice)?, None, interruption()?)
}
