//! How a writer's step ended.

use rusqlite::ErrorCode;
use serde::{Deserialize, Serialize};

/// After anything but `Done`, the writer has no open transaction.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum WriterOutcome {
    Done,
    Busy,
    /// The backend's SQL is at fault, or the disk is full.
    Rejected(String),
    Failed(String),
}

impl From<rusqlite::Error> for WriterOutcome {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | FileLockingProtocolFailed) => WriterOutcome::Busy,
            // A faulty reader can cause these, and other invariants then name it.
            Some(DatabaseCorrupt | NotADatabase | SystemIoFailure | ReadOnly | CannotOpen) => {
                WriterOutcome::Failed(error.to_string())
            }
            _ => WriterOutcome::Rejected(crate::text::shortened(&error.to_string())),
        }
    }
}
