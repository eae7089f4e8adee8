use std::fmt::Display;

/// The result of anything that may fail to give a verdict.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a run could not give a verdict.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A backend's description, a scenario or an option is wrong, or a file cannot be used.
    #[error("{}", crate::text::inert(.0))]
    Usage(String),
    /// The backend does not start, is wrong on a quiet database, or is not deterministic.
    #[error("{}", crate::text::inert(.0))]
    Inconclusive(String),
}

/// Tests that return or unwrap an error show this form.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl Error {
    #[doc(hidden)]
    pub fn with_line(mut self, line: Option<String>) -> Self {
        let (Error::Usage(text) | Error::Inconclusive(text)) = &mut self;
        text.extend(line.map(|line| format!("\n{line}")));
        self
    }
}

pub trait Doing<T> {
    /// Names the action that failed, such as "write" and a path.
    fn doing(self, action: &str, object: impl AsRef<std::path::Path>) -> Result<T>;
}

impl<T, E: Display> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: &str, object: impl AsRef<std::path::Path>) -> Result<T> {
        self.map_err(|error| {
            Error::Usage(format!("cannot {action} {}: {error}", object.as_ref().display()))
        })
    }
}
