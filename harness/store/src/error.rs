use rusqlite::ErrorCode;
use std::path::PathBuf;

/// The outcome of a call to the store.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// [`Reader::close`](crate::Reader::close) was called.
    #[error("the reader was closed")]
    Closed,
    /// Another connection held its lock for too long.
    #[error("the database is locked")]
    Busy,
    /// Writers outdated every attempt at a read. It can be tried again.
    #[error("the database changed during each of three attempts to read it")]
    KeptChanging,
    /// Only one of `-wal` and `-shm` exists, so no read-only connection is safe.
    #[error(
        "incomplete sidecar set: only one of -wal and -shm exists; \
         open and close a writer to repair it"
    )]
    IncompleteSidecars,
    /// A crash left work that a read-only connection cannot do.
    #[error("only a writer can recover this database: {0}")]
    NeedsRecovery(rusqlite::Error),
    /// No collection has this name.
    #[error("there is no collection named {0:?}")]
    NoSuchCollection(String),
    /// This id exists already, or comes twice in one call.
    #[error("the id {0:?} is already in use")]
    DuplicateId(String),
    /// A vector's length differs from that of the collection's vectors.
    #[error("the collection holds vectors of dimension {expected}, not {given}")]
    Dimension {
        /// The dimension of the collection.
        expected: usize,
        /// The length of the vector.
        given: usize,
    },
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
    /// A vector is empty, or holds NaN or an infinity.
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
    /// A filter is malformed, for this reason.
    #[error("bad filter: {0}")]
    BadFilter(String),
    /// The file has no lexical index. Opening a writer builds one.
    #[error("this database was written without FTS5, so it has no lexical index")]
    NoLexicalIndex,
    /// The operating system refused something.
    #[error("cannot {action} {path}: {source}")]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// What it was tried on.
        path: PathBuf,
        /// The system's error.
        source: std::io::Error,
    },
    /// Any other error from SQLite.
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
