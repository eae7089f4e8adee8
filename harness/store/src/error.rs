use rusqlite::ErrorCode;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the reader was closed")]
    Closed,
    #[error("the database is locked")]
    Busy,
    #[error("the database changed during each of three attempts to read it")]
    KeptChanging,
    #[error(
        "incomplete sidecar set: only one of -wal and -shm exists; \
         open and close a writer to repair it"
    )]
    IncompleteSidecars,
    #[error("only a writer can recover this database: {0}")]
    NeedsRecovery(rusqlite::Error),
    #[error("there is no collection named {0:?}")]
    NoSuchCollection(String),
    #[error("the id {0:?} is already in use")]
    DuplicateId(String),
    #[error("the collection holds vectors of dimension {expected}, not {given}")]
    Dimension { expected: usize, given: usize },
    /// A vector does not fit into a row.
    #[error("a vector must hold fewer than {limit} numbers, not {given}")]
    VectorTooLong {
        /// The least length that is refused.
        limit: usize,
        /// The length of the vector.
        given: usize,
    },
    /// A record's id, text, metadata and vector together do not fit into a row.
    #[error("a record must fit into SQLite's limit of 1000000000 bytes a row")]
    RecordTooLarge,
    #[error("a vector must hold at least one number, and only finite ones")]
    BadVector,
    /// A record's metadata cannot be read, or could not be if it were written.
    #[error("bad metadata in record {id:?}: {reason}")]
    BadMetadata {
        /// The record. An upsert or a delete by id gets rid of stored metadata that is bad.
        id: String,
        /// What is wrong, and where.
        reason: String,
    },
    #[error("bad filter: {0}")]
    BadFilter(String),
    #[error("this database was written without FTS5, so it has no lexical index")]
    NoLexicalIndex,
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Sqlite(rusqlite::Error),
}

impl Error {
    pub(crate) fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(std::io::Error) -> Error {
        move |source| Error::Io { action, path: path.into(), source }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ffi::{
            SQLITE_READONLY_CANTINIT, SQLITE_READONLY_RECOVERY, SQLITE_READONLY_ROLLBACK,
        };
        match error.sqlite_error().map(|failure| (failure.code, failure.extended_code.get())) {
            Some((ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed, _)) => {
                Error::Busy
            }
            Some((
                _,
                SQLITE_READONLY_ROLLBACK | SQLITE_READONLY_RECOVERY | SQLITE_READONLY_CANTINIT,
            )) => Error::NeedsRecovery(error),
            Some((ErrorCode::TooBig, _)) => Error::RecordTooLarge,
            _ => Error::Sqlite(error),
        }
    }
}
