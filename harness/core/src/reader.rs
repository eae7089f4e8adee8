//! The traits that a backend written in Rust implements.

use crate::contract::Contract;
use crate::database::Database;
use staleproof_model::{Answer, ErrorKind, Read, ReadError};
use std::path::Path;

/// A reader written in Rust, tested in this process.
pub trait Backend: Send + Sync + 'static {
    /// How the harness creates the database and writes to it.
    fn database(&self) -> Database;

    /// Opens a reader on the database at `path`.
    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError>;

    /// What the reader offers and must survive.
    fn contract(&self) -> Contract {
        Contract::default()
    }

    /// The names of the program's own writes, which [`Reader::apply`] makes. They are raced against
    /// each other on two readers.
    fn writes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One open reader. It is dropped after `close`, unless the contract says that closing is final.
pub trait Reader: Send {
    /// Answers one of the reads that the contract lists.
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError>;

    /// Lets go of the database.
    fn close(&mut self) -> Result<(), ReaderError> {
        Ok(())
    }

    /// Tries to write through the reader. Called only if the contract says that this fails.
    fn write(&mut self) -> Result<(), ReaderError> {
        Err(ReaderError::new(ErrorKind::Other, "this reader has no way to write"))
    }

    /// Makes one of the backend's [writes](Backend::writes), and returns what its caller would be
    /// told. `n` is a number from which to make its arguments.
    fn apply(&mut self, name: &str, n: usize) -> Result<String, ReaderError> {
        Err(ReaderError::new(
            ErrorKind::Other,
            format!("this reader cannot make the write {name} (n = {n})"),
        ))
    }

    /// Facts about the reader's insides, for a scenario's `inspect` step.
    fn inspect(&mut self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// A reader's failure. SQLite's lock errors convert to [`ErrorKind::Busy`].
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct ReaderError(pub(crate) ReadError);

impl ReaderError {
    /// The kind decides when the failure is excused.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        ReaderError(ReadError::new(kind, message.to_string()))
    }
}

impl From<rusqlite::Error> for ReaderError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseBusy, FileLockingProtocolFailed};
        match error.sqlite_error_code() {
            Some(DatabaseBusy | FileLockingProtocolFailed) => Self::new(ErrorKind::Busy, error),
            _ => Self::new(ErrorKind::Other, error),
        }
    }
}

impl From<std::io::Error> for ReaderError {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Other, error)
    }
}
