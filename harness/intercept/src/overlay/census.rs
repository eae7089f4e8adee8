//! Which databases a program uses, going by their headers, locks and writes.

use super::Overlay;
use crate::guard::database_of;
use crate::{Role, is_database};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Of each copy that the program has opened, by its actual path.
#[derive(Debug, Default)]
pub struct Census(Mutex<BTreeMap<PathBuf, FoundDatabase>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoundDatabase {
    pub usual_path: PathBuf,
    pub copy: PathBuf,
    pub locks: u64,
    /// Writes that belong to transactions. A checkpoint's are left out.
    pub writes: u64,
}

impl Census {
    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, FoundDatabase>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn databases(&self) -> Vec<FoundDatabase> {
        let is_found = |file: &&FoundDatabase| {
            // Until the first checkpoint, the header may be in the WAL alone.
            is_database(&file.copy) || (file.locks > 0 && Role::Wal.file_of(&file.copy).exists())
        };
        self.files().values().filter(is_found).cloned().collect()
    }
}

impl Overlay {
    fn count(&self, actual: &Path, change: impl FnOnce(&mut FoundDatabase)) {
        let Some(census) = &self.census else { return };
        if !actual.starts_with(self.folder()) {
            return;
        }
        let copy = database_of(actual).0;
        change(census.files().entry(copy.into()).or_insert_with(|| FoundDatabase {
            usual_path: self.usual_path(copy),
            copy: copy.into(),
            ..FoundDatabase::default()
        }));
    }

    pub(crate) fn note_open(&self, actual: &Path) {
        self.count(actual, |_| ());
    }

    pub(crate) fn note_lock(&self, actual: &Path) {
        self.count(actual, |file| file.locks += 1);
    }

    pub(crate) fn note_write(&self, actual: &Path) {
        let is_transaction = match database_of(actual).1 {
            Role::Db => !Role::Wal.file_of(actual).exists(),
            role => role == Role::Wal,
        };
        self.count(actual, |file| file.writes += u64::from(is_transaction));
    }
}
