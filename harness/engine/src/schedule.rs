use staleproof_core::schedule;
use std::fmt;

/// A starting state and a list of steps. It prints as a scenario file and parses from one.
#[derive(Clone, Default, PartialEq)]
pub struct Schedule(pub(crate) schedule::Schedule);

impl std::str::FromStr for Schedule {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        Ok(Schedule(staleproof_backends::parse(text, "scenario")?.schedule))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
