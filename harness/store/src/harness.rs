//! The store's errors as those of a reader under test.

use crate::Error;
use staleproof_core::{ErrorKind, ReaderError};

impl From<Error> for ReaderError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Closed => ErrorKind::Closed,
            Error::Busy | Error::KeptChanging => ErrorKind::Busy,
            Error::IncompleteSidecars | Error::NeedsRecovery(_) => ErrorKind::Refused,
            _ => ErrorKind::Other,
        };
        ReaderError::new(kind, error)
    }
}
