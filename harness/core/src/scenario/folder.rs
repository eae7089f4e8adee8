//! Finds the scenario files in a folder.

use super::{Scenario, Vocabulary};
use crate::error::{Doing, Result};
use crate::input::read_text;
use std::path::{Path, PathBuf};

pub const PIN_EXTENSION: &str = "trace";
const MAX_FOLDER_DEPTH: usize = 16;

#[derive(Clone)]
pub struct NamedScenario {
    pub name: String,
    pub scenario: Scenario,
    /// The trace that the user has pinned for it.
    pub pinned: Option<String>,
    pub built_in: bool,
}

/// One file, or every `.scenario` file in and below a folder, in order of name.
pub fn scenarios_in(path: &Path, vocabulary: &Vocabulary) -> Result<Vec<NamedScenario>> {
    let mut files = Vec::new();
    collect(path, 0, &mut files)?;
    files.iter().map(|file| load(file, vocabulary)).collect()
}

fn collect(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() || depth == MAX_FOLDER_DEPTH {
        let is_scenario =
            path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("scenario"));
        if depth == 0 || is_scenario {
            files.push(path.into());
        }
        return Ok(());
    }
    let mut visible = Vec::new();
    for entry in std::fs::read_dir(path).doing("read", path)? {
        let entry = entry.doing("read", path)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            visible.push(entry.path());
        }
    }
    visible.sort();
    visible.iter().try_for_each(|path| collect(path, depth + 1, files))
}

fn load(path: &Path, vocabulary: &Vocabulary) -> Result<NamedScenario> {
    let pin = path.with_extension(PIN_EXTENSION);
    Ok(NamedScenario {
        name: path.to_string_lossy().into(),
        scenario: Scenario::load(path, vocabulary)?,
        pinned: if pin.is_file() { Some(read_text(&pin)?) } else { None },
        built_in: false,
    })
}
