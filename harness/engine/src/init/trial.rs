//! A draft while it is being tried on copies of the database.

use super::file::File;
use crate::Result;
use staleproof_core::backend::{BackendSpec, describe};
use staleproof_core::halt::Halt;
use staleproof_core::preflight::SetupFailure;
use staleproof_core::redact::Redactor;
use staleproof_core::text::excerpt;
use std::path::Path;

/// Each round finds some of what varies, in one read.
const MAX_ROUNDS: usize = 12;

pub struct Trial<'a> {
    pub folder: &'a Path,
    pub halt: &'a Halt,
    pub redactor: Redactor,
    pub file: File,
    /// What the user should know.
    pub told: &'a mut Vec<String>,
}

impl Trial<'_> {
    pub fn backend(&self) -> Result<BackendSpec> {
        let backend = describe(&self.file.for_trial(), &self.folder.join(super::BACKEND_FILE))?;
        Ok(BackendSpec {
            original: self.folder.join(&self.file.from).canonicalize().ok(),
            redactor: self.redactor.clone(),
            ..backend
        })
    }

    /// Both the terminal and the file say it.
    pub fn remark(&mut self, remark: String) {
        self.told.push(remark.clone());
        self.file.remarks.push(remark);
    }

    /// Tries again for as long as that shows something more to ignore or mask.
    pub fn steadied<T>(
        &mut self,
        attempt: impl Fn(BackendSpec, Halt) -> std::result::Result<T, SetupFailure>,
    ) -> Result<std::result::Result<T, SetupFailure>> {
        let mut outcome = attempt(self.backend()?, self.halt.clone());
        for _ in 0..MAX_ROUNDS {
            let Err(SetupFailure::Varies(variation, _)) = &outcome else { break };
            let before = self.file.to_string();
            for (known, new) in
                [(&mut self.file.ignore, &variation.ignore), (&mut self.file.mask, &variation.mask)]
            {
                let new: Vec<_> = new.iter().filter(|it| !known.contains(it)).cloned().collect();
                self.told.extend(new.iter().map(|it| {
                    format!(
                        "left out of the answers, since it varies by itself: {}",
                        excerpt(it, 100)
                    )
                }));
                known.extend(new);
            }
            if before == self.file.to_string() {
                break;
            }
            outcome = attempt(self.backend()?, self.halt.clone());
        }
        Ok(outcome)
    }
}
