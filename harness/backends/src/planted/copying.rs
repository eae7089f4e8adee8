//! A reader that avoids locks by querying a raw copy of the files.

use super::notes;
use staleproof_core::probe;
use staleproof_core::{Reader, ReaderError};
use staleproof_model::{Answer, Read};
use std::path::PathBuf;

pub struct Copying {
    pub path: PathBuf,
    pub with_wal: bool,
}

impl Reader for Copying {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        let above_the_database = self.path.ancestors().nth(2).unwrap_or(&self.path);
        let folder = tempfile::tempdir_in(above_the_database)?;
        let copy = folder.path().join("copy.db");
        std::fs::write(&copy, probe::read(&self.path)?)?;
        if self.with_wal
            && let Ok(wal) = probe::read(notes::beside(&self.path, "-wal"))
        {
            std::fs::write(notes::beside(&copy, "-wal"), wal)?;
        }
        Ok(notes::in_transaction(&notes::open(&copy, false)?, read)?)
    }
}
