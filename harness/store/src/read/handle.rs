//! One connection, its cache, and the proof that both still show the current database.
//!
//! The main file is written only while the WAL is non-empty, and the WAL empties only after a
//! full checkpoint. So equal generations on both sides of two empty-WAL instants mean that no
//! page changed between them.

use super::Strategy;
use super::cache::{Cache, new_identity};
use super::files::{Files, Sidecars};
use super::lifetime::Attempt;
use super::lock::{SharedLock, has_moved};
use super::signature::Signature;
use crate::{Error, Result};
use rusqlite::{Connection, ErrorCode};

pub(super) enum View {
    /// Sees nothing that peers do, so every read is checked against this signature.
    Immutable(Connection, Signature),
    /// Immutable too, but its lock keeps any writer from removing the evidence.
    Locked { connection: Connection, _lock: SharedLock },
    /// An ordinary read-only connection, with the `data_version` that the cache belongs to.
    Live(Connection, Option<i64>),
}

pub(super) struct Handle {
    pub files: Files,
    pub view: View,
    pub cache: Cache,
    pub identity: u64,
}

impl Handle {
    /// `held` receives the lock that must outlast this call's attempts: without it a writer
    /// could close before a live connection attaches, which would then create the sidecars.
    pub fn open(files: Files, strategy: Strategy, held: &mut Option<SharedLock>) -> Result<Self> {
        let lock = files.lock()?;
        let live = || Ok::<_, Error>(View::Live(files.connect(false)?, None));
        let view = if !lock.in_wal_mode()? {
            // A rollback journal lets uncommitted pages into the main file.
            live()?
        } else if files.has_sidecars(&lock)? {
            *held = Some(lock);
            live()?
        } else if strategy == Strategy::Locked {
            View::Locked { connection: files.connect(true)?, _lock: lock }
        } else {
            // The baseline counts only if no writer had arrived by the time it was complete.
            let connection = files.connect(true)?;
            let baseline = Signature::read(&files, &connection);
            if files.has_sidecars(held.insert(lock))? {
                live()?
            } else {
                View::Immutable(connection, baseline?)
            }
        };
        Ok(Handle { files, view, cache: Cache::default(), identity: new_identity() })
    }

    pub fn connection(&self) -> &Connection {
        match &self.view {
            View::Immutable(connection, _)
            | View::Live(connection, _)
            | View::Locked { connection, .. } => connection,
        }
    }

    /// The one path of every read. Errors are validated like values, since a checkpoint inside
    /// an immutable read makes a healthy database look malformed.
    pub fn attempt<T>(
        &mut self,
        read: &mut impl FnMut(&Connection, &mut Cache) -> Result<T>,
    ) -> Attempt<Result<T>> {
        if !self.looks_current().unwrap_or(false) {
            return Attempt::Retire;
        }
        let result = match &mut self.view {
            View::Immutable(connection, _) | View::Locked { connection, .. } => {
                read(connection, &mut self.cache)
            }
            View::Live(connection, version) => {
                let mut try_once = || in_snapshot(connection, version, &mut self.cache, read);
                match try_once() {
                    Err(error) if may_be_a_race(&error) => try_once(),
                    result => result,
                }
            }
        };
        match result {
            _ if !self.is_current().unwrap_or(false) => Attempt::Retire,
            // The connection may have failed to attach; a later try would do so without the lock.
            Err(Error::Busy | Error::NeedsRecovery(_) | Error::Sqlite(_)) => {
                Attempt::DoneAndRetire(result)
            }
            _ => Attempt::Done(result),
        }
    }

    /// A cheap look that saves a doomed read, and keeps a live connection on a replaced file
    /// from attaching to its successor's sidecars.
    fn looks_current(&self) -> Result<bool> {
        match &self.view {
            View::Immutable(_, baseline) => {
                Ok(self.files.wal_is_empty()? && self.files.stat()? == baseline.stat())
            }
            _ => self.is_current(),
        }
    }

    fn is_current(&self) -> Result<bool> {
        let files = &self.files;
        let unchanged = match &self.view {
            // The WAL first: a close between the two checks must land before the signature.
            View::Immutable(connection, baseline) => {
                files.wal_is_empty()? && baseline.holds(files, connection)?
            }
            View::Locked { .. } => files.sidecars()? != Sidecars::Both,
            View::Live(..) => true,
        };
        Ok(unchanged && !has_moved(self.connection())?)
    }
}

/// SQLite's read-only connections have two races of their own: a journal that vanishes while it
/// is examined looks hot, and a WAL that is truncated while it is scanned gives a short read.
fn may_be_a_race(error: &Error) -> bool {
    match error {
        Error::Sqlite(error) => error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure),
        _ => matches!(error, Error::NeedsRecovery(_)),
    }
}

fn in_snapshot<T>(
    connection: &mut Connection,
    cached_version: &mut Option<i64>,
    cache: &mut Cache,
    read: &mut impl FnMut(&Connection, &mut Cache) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction()?;
    // BEGIN alone pins nothing; this pins the snapshot and names it.
    let version = transaction.pragma_query_value(None, "data_version", |row| row.get(0))?;
    if cached_version.replace(version) != Some(version) {
        *cache = Cache::default();
    }
    read(&transaction, cache)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::FileStat;
    use crate::{FILE_NAME, Writer};
    use rusqlite::ffi;
    use std::path::Path;

    fn open(folder: &Path) -> Handle {
        let files = Files::at(&folder.join(FILE_NAME), FileStat::of).unwrap();
        Handle::open(files, Strategy::Signature, &mut None).unwrap()
    }

    /// How often a read that always fails is run, and what becomes of the handle.
    fn fate(handle: &mut Handle, error: impl Fn() -> Error) -> (usize, &'static str) {
        let mut runs = 0;
        let attempt = handle.attempt(&mut |_, _| {
            runs += 1;
            Err::<(), _>(error())
        });
        match attempt {
            Attempt::Done(_) => (runs, "kept"),
            Attempt::DoneAndRetire(_) => (runs, "retired"),
            Attempt::Retire => (runs, "void"),
        }
    }

    #[test]
    fn only_a_possible_race_is_tried_again_and_any_sqlite_error_retires_the_handle() {
        let folder = tempfile::tempdir().unwrap();
        let _writer = Writer::open(&folder).unwrap();
        for (code, runs) in [
            (ffi::SQLITE_READONLY_ROLLBACK, 2),
            (ffi::SQLITE_IOERR_SHORT_READ, 2),
            (ffi::SQLITE_CORRUPT, 1),
            (ffi::SQLITE_BUSY, 1),
        ] {
            let error = || rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into();
            assert_eq!(fate(&mut open(folder.path()), error), (runs, "retired"), "{code}");
        }
        assert_eq!(fate(&mut open(folder.path()), || Error::BadVector), (1, "kept"));
    }

    #[test]
    fn a_plainly_outdated_handle_is_not_read_from() {
        let folder = tempfile::tempdir().unwrap();
        Writer::open(&folder).unwrap();
        let mut handle = open(folder.path());
        let mut writer = Writer::open(&folder).unwrap();
        writer.create_collection(&"long name ".repeat(1000)).unwrap();
        assert_eq!(fate(&mut handle, || Error::BadVector), (0, "void"));
        drop(writer);
        assert_eq!(fate(&mut handle, || Error::BadVector), (0, "void"));
    }
}
