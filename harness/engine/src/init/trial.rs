//! A draft while it is being tried on copies of the database.

use super::file::{File, trial_name};
use super::own_write::OwnWrite;
use super::start::{self, Start};
use crate::{Error, Result};
use staleproof_core::answers::Variation;
use staleproof_core::answers::difference::outline;
use staleproof_core::backend::{BackendSpec, describe};
use staleproof_core::driver::http_status;
use staleproof_core::halt::Halt;
use staleproof_core::other_files::OtherFiles;
use staleproof_core::preflight::{self, ExpiringCache, Rehearsal, SetupFailure};
use staleproof_core::redact::Redactor;
use staleproof_core::temporary::Temporary;
use staleproof_core::text::{excerpt, span};
use staleproof_model::Outcome;
use std::path::{Path, PathBuf};

/// Each round finds some of what varies, in one read.
const MAX_ROUNDS: usize = 12;

pub struct Trial<'a> {
    pub folder: &'a Path,
    pub halt: &'a Halt,
    /// Takes each line that cannot wait until the end.
    pub progress: &'a (dyn Fn(&str) + Sync),
    pub scratch: Temporary,
    /// The user's own database, by its real path.
    pub original: Option<PathBuf>,
    /// A copy of the starting database, from whose schema SQL can be drafted.
    pub sample: Option<PathBuf>,
    pub shows_values: bool,
    pub redactor: Redactor,
    pub file: File,
    /// What the user should know.
    pub told: Vec<String>,
}

impl Trial<'_> {
    pub fn backend(&self) -> Result<BackendSpec> {
        let path = self.folder.join(super::BACKEND_FILE);
        let backend = describe(&self.file.for_trial(), &path, &self.file.credentials.0)?;
        Ok(BackendSpec {
            original: self.original.clone(),
            redactor: self.redactor.clone(),
            ..backend
        })
    }

    pub fn rehearsal(&self) -> Result<Rehearsal> {
        Rehearsal::new(self.backend()?, self.halt.clone())
    }

    /// One that can make these writes, though the draft does not have them.
    pub fn rehearsal_with(&mut self, writes: Vec<OwnWrite>) -> Result<Rehearsal> {
        let drafted = std::mem::replace(&mut self.file.own_writes, writes);
        let rehearsal = self.rehearsal();
        self.file.own_writes = drafted;
        rehearsal
    }

    /// Starts a server, or starts it again, and logs in.
    pub fn open(&self, rehearsal: &mut Rehearsal) -> Result<()> {
        let Some(failure) = self.failure(&rehearsal.open()?) else { return Ok(()) };
        let error = Error::Inconclusive(format!("the program does not start: {failure}"));
        Err(error.with_line(rehearsal.backend.isolation.refusals()))
    }

    /// What went wrong, if anything did. It may take several lines.
    pub fn failure(&self, outcome: &Outcome) -> Option<String> {
        match (outcome, http_status(outcome)) {
            (_, Some(status @ 400..)) => Some(format!("status {status}")),
            (Outcome::Done | Outcome::Answered(_), _) => None,
            (Outcome::Failed(error), _) => Some(self.redactor.message(&error.message)),
            (Outcome::Crashed(problem), _) => Some(self.redactor.message(problem)),
            _ => Some(outline(outcome, &self.redactor)),
        }
    }

    pub fn take_sample(&mut self, database: PathBuf) {
        self.redactor = Redactor::for_database(Some(&database)).showing_values(self.shows_values);
        self.sample = Some(database);
    }

    /// The database lies at `within`.
    pub fn start_from_snapshot(&mut self, snapshot: &OtherFiles, within: &Path) -> Result<()> {
        let folder = self.scratch.new_path();
        self.file.rollback_journal = start::save(snapshot, within, &folder)?;
        self.take_sample(folder.join(&self.file.name));
        self.file.start = Start::Saved(folder);
        Ok(())
    }

    /// Both the terminal and the file say it.
    pub fn remark(&mut self, remark: String) {
        self.told.push(remark.clone());
        self.file.remarks.push(remark);
    }

    /// Returns whether any of it is new.
    pub fn leave_out(&mut self, variation: &Variation) -> bool {
        let told = self.told.len();
        for (known, found) in
            [(&mut self.file.ignore, &variation.ignore), (&mut self.file.mask, &variation.mask)]
        {
            for part in found {
                if !known.contains(part) {
                    known.push(part.clone());
                    let part = excerpt(part, 100);
                    self.told.push(format!(
                        "left out of the answers, since it varies by itself: {part}"
                    ));
                }
            }
        }
        self.told.len() > told
    }

    /// Tries again for as long as that shows something more to ignore or mask.
    pub fn steadied<T>(
        &mut self,
        attempt: impl Fn(BackendSpec, Halt) -> std::result::Result<T, SetupFailure>,
    ) -> Result<std::result::Result<T, SetupFailure>> {
        let mut outcome = attempt(self.backend()?, self.halt.clone());
        for _ in 0..MAX_ROUNDS {
            match &outcome {
                Err(SetupFailure::Varies(variation, _)) if self.leave_out(variation) => {}
                _ => break,
            }
            outcome = attempt(self.backend()?, self.halt.clone());
        }
        Ok(outcome)
    }

    /// Gives the draft the set-up check of `check`, and returns why that fails.
    pub fn examine(&mut self) -> Result<Option<SetupFailure>> {
        (self.progress)("giving the draft the set-up check");
        let setup = match self.steadied(|backend, halt| preflight::examine(backend, None, halt))? {
            Ok(setup) => setup,
            Err(failure) if self.halt.is_set() => return Err(failure.into()),
            Err(failure) => return Ok(Some(failure)),
        };
        self.told.extend(setup.backend.isolation.refusals());
        // A program whose clock cannot be controlled is left as it is.
        if let Ok(Some(cache)) = preflight::expiring_cache(&setup) {
            self.allow_cache(&cache);
        }
        Ok(None)
    }

    fn allow_cache(&mut self, cache: &ExpiringCache) {
        self.file.stale_for = Some(cache.lifetime);
        self.remark(format!(
            "an answer was stale after a write, and right again {} later. If that cache is not meant, remove `stale_for`",
            span(cache.lifetime)
        ));
        // A program that caches on purpose may also keep rows that its application never changes.
        for (place, write) in std::mem::take(&mut self.file.writes).into_iter().enumerate() {
            if cache.missed_writes.contains(&trial_name(place, &write)) {
                self.remark(format!(
                    "dropped the draft {}, since an answer stays stale after it. If your application makes such a write, that is a fault",
                    write.name()
                ));
            } else {
                self.file.writes.push(write);
            }
        }
    }

    /// Drops the reads and the program's writes to which the set-up check objects.
    pub fn prune(&mut self) -> Result<()> {
        loop {
            let reads = self.file.requests.as_ref().map_or(1, |(_, requests)| requests.len());
            match self.examine()? {
                None => return Ok(()),
                Some(SetupFailure::Insensitive(places, _)) if places.len() < reads => {
                    let reason = || "no write changes its answer".into();
                    self.drop_reads(|read| places.contains(&read).then(reason));
                }
                Some(SetupFailure::Unwritable(name, error)) if self.file.own_writes.len() > 1 => {
                    self.file.own_writes.retain(|write| write.name != name);
                    self.remark(format!("left out a write: {error}"));
                }
                Some(failure) => {
                    // `check` will say this again until the file is edited.
                    self.told.push(format!("warning: {}", Error::from(failure)));
                    return Ok(());
                }
            }
        }
    }
}
