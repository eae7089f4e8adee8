//! Results in every form that people and machines read.

mod folder;
pub mod github;
mod html;
mod junit;
mod summary;
pub mod terminal;

pub use folder::{Folder, replace_file};

use std::path::Path;

fn replay_command(scenario: &Path, backend: &str) -> String {
    let quoted = |word: &str| match word
        .chars()
        .all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter))
    {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    format!(
        "staleproof replay {} --backend {}",
        quoted(&scenario.to_string_lossy()),
        quoted(backend)
    )
}
