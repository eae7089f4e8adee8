//! The text format that saves schedules.

mod file;
mod folder;
mod parse;
mod print;
mod tokens;

pub use file::{Scenario, Symptom};
pub use folder::{NamedScenario, PIN_EXTENSION, scenarios_in};

use crate::error::{Error, Result};
use crate::input::read_text;
use crate::schedule::Schedule;
use staleproof_model::Verb;
use std::path::Path;

/// The words that backends with reads or facts of their own add to the format.
#[derive(Default)]
pub struct Vocabulary {
    pub reads: &'static [Verb],
    /// What an `inspect` step can show.
    pub facts: &'static [&'static str],
}

impl Scenario {
    pub fn load(path: &Path, vocabulary: &Vocabulary) -> Result<Self> {
        Scenario::parse(&read_text(path)?, &path.to_string_lossy(), vocabulary)
    }

    /// `name` stands for the file in error messages.
    pub fn parse(text: &str, name: &str, vocabulary: &Vocabulary) -> Result<Self> {
        let parsed = parse::scenario(text, vocabulary);
        parsed.map_err(|mistake| Error::Usage(format!("{name}:{mistake}")))
    }
}

/// With no backend's own words.
impl std::str::FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Scenario::parse(text, "scenario", &Vocabulary::default())?.schedule)
    }
}
