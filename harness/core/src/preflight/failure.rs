use crate::answers::Variation;
use crate::error::Error;
use crate::setup::Setup;

/// Why a backend failed its set-up check.
pub enum SetupFailure {
    /// The answers to the reads in these places do not depend on the writes.
    Insensitive(Vec<usize>, String),
    /// The write with this name never succeeds.
    Unwritable(String, Error),
    /// An answer differs between two runs on one state.
    Varies(Variation, String),
    Other(Error),
}

impl From<Error> for SetupFailure {
    fn from(error: Error) -> Self {
        SetupFailure::Other(error)
    }
}

impl From<SetupFailure> for Error {
    fn from(failure: SetupFailure) -> Self {
        match failure {
            SetupFailure::Other(error) | SetupFailure::Unwritable(_, error) => error,
            SetupFailure::Insensitive(_, reason) | SetupFailure::Varies(_, reason) => {
                Error::Inconclusive(reason)
            }
        }
    }
}

impl SetupFailure {
    /// An error that comes after an answer was seen to vary is put down to that.
    pub(super) fn of(setup: &Setup, error: Error) -> Self {
        match setup.variation.get() {
            Some(variation) => SetupFailure::Varies(variation.clone(), error.to_string()),
            None => SetupFailure::Other(error),
        }
    }
}
