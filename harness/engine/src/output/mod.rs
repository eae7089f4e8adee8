//! Results in every form that people and machines read.

mod folder;
pub mod github;
mod html;
mod junit;
mod sarif;
mod summary;
pub mod terminal;

pub use folder::{Folder, replace_file};

use staleproof_core::report::Cause;
use std::path::{Path, PathBuf};

fn replay_command(scenario: &Path, backend: &str) -> String {
    let quoted = |word: &str| {
        if word.chars().all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter)) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    format!(
        "staleproof replay {} --backend {}",
        quoted(&scenario.to_string_lossy()),
        quoted(backend)
    )
}

/// To follow a cause's text. It is empty if no scenario was saved.
fn replay_line(cause: &Cause, saved: &[PathBuf], backend: &str) -> String {
    let scenario = saved.get(cause.members[0].0);
    scenario.map(|path| format!("\nReplay: {}", replay_command(path, backend))).unwrap_or_default()
}

/// A file as code scanning and annotations name it: from the root of the run's repository.
fn in_repository(path: &Path) -> Option<String> {
    let (path, here) = (path.canonicalize().ok()?, std::env::current_dir().ok()?);
    let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    Some(path.strip_prefix(root).ok()?.to_string_lossy().into())
}

/// The innermost of a cause's lines that lies in the repository.
fn annotated_line(cause: &Cause) -> Option<(String, usize)> {
    cause.locations().iter().find_map(|frame| Some((in_repository(&frame.path)?, frame.line)))
}
