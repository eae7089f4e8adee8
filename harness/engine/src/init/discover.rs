//! Finds a program's database by running it under an overlay, where no real file can change.

use super::start::{Start, has_rollback_journal};
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::preflight::{Census, FoundDatabase, Rehearsal};
use staleproof_core::process::real_path;
use staleproof_core::sql::copy_consistently;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Stands for the database's name until that is known. No program opens it.
pub const UNKNOWN: &str = "staleproof-undiscovered.db";

impl Trial<'_> {
    /// The program is not started yet.
    pub fn rehearsal_with_census(&self) -> Result<(Rehearsal, Arc<Census>)> {
        let (mut backend, census) = (self.backend()?, Arc::<Census>::default());
        backend.isolation.census = Some(census.clone());
        Ok((Rehearsal::new(backend, self.halt.clone())?, census))
    }

    /// Makes each read and write once. `wanted` is the user's choice.
    pub fn discover(&mut self, wanted: Option<&Path>) -> Result<()> {
        (self.progress)("finding the program's database");
        let (mut rehearsal, census) = self.rehearsal_with_census()?;
        self.open(&mut rehearsal)?;
        let mut outcomes = rehearsal.read_all()?;
        self.require_access(&outcomes, &rehearsal.log())?;
        for write in &self.file.own_writes {
            outcomes.push(rehearsal.write(&write.name)?.outcome);
        }
        let found = census.databases();
        let failure = outcomes.iter().find_map(|outcome| self.failure(outcome));
        let rank = |it: &FoundDatabase| (it.usual_path.exists(), it.writes > 0, it.locks);
        let chosen = self.choose_database(&found, wanted, rank).map_err(|error| {
            let failure = failure.map(|failure| format!("The program gave: {failure}"));
            error.with_line(failure).with_line(rehearsal.backend.isolation.refusals())
        })?;
        if chosen.usual_path.exists() {
            let from = wanted.map_or_else(|| self.portable(&chosen.usual_path), Into::into);
            return self.start_from(&chosen.usual_path, from);
        }
        self.file.path = Some(self.portable(&chosen.usual_path));
        self.file.rollback_journal = has_rollback_journal(&chosen.copy)?;
        self.told.push(
            "it is not there yet, so each case starts from one that the program makes".into(),
        );
        let made = self.scratch.new_path();
        copy_consistently(&chosen.copy, &made)?;
        self.sample = Some(made);
        Ok(())
    }

    /// Also names the file after it, and tells the user.
    pub fn choose_database<Rank: Ord>(
        &mut self,
        found: &[FoundDatabase],
        wanted: Option<&Path>,
        rank: impl Fn(&FoundDatabase) -> Rank,
    ) -> Result<FoundDatabase> {
        let chosen = match wanted.map(|path| real_path(&self.folder.join(path))) {
            Some(path) => found.iter().find(|database| database.usual_path == path),
            None => found.iter().max_by_key(|database| rank(database)),
        };
        let name = |it: &FoundDatabase| self.portable(&it.usual_path).display().to_string();
        let others = found.iter().filter(|database| Some(*database) != chosen);
        let others = others.map(name).collect::<Vec<_>>().join(", ");
        let Some(chosen) = chosen else {
            return Err(Error::Usage(match (wanted, &*others) {
                (_, "") => "the program opened no SQLite database".into(),
                (wanted, _) => format!(
                    "the program did not open {}; it opened {others}",
                    wanted.unwrap_or("".as_ref()).display()
                ),
            }));
        };
        self.told.push(format!("the program's database is {}", name(chosen)));
        if !others.is_empty() {
            self.remark(format!("it also opens {others}; to test one of those, name it with --db"));
        }
        self.file.name = chosen.usual_path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(chosen.clone())
    }

    /// `from` is how the file is to name that database.
    pub fn start_from(&mut self, database: &Path, from: PathBuf) -> Result<()> {
        let copy = self.scratch.new_path();
        copy_consistently(database, &copy)?;
        self.file.rollback_journal = has_rollback_journal(database)?;
        self.file.start = Start::Existing { from, copy: copy.clone() };
        self.original = database.canonicalize().ok();
        self.take_sample(copy);
        Ok(())
    }

    /// From the backend file's folder or from the user's home, where it is in one of those.
    pub fn portable(&self, path: &Path) -> PathBuf {
        if let Ok(rest) = path.strip_prefix(real_path(self.folder)) {
            return rest.into();
        }
        let home = std::env::home_dir().map(|home| real_path(&home));
        let rest = home.and_then(|home| path.strip_prefix(home).ok());
        rest.map_or(path.into(), |rest| Path::new("~").join(rest))
    }
}
