use staleproof::{Error, Verdict};

/// The exit statuses, which scripts rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Pass = 0,
    Finding = 1,
    Usage = 2,
    Inconclusive = 3,
    Bug = 70,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Status::Pass,
            Verdict::Fail => Status::Finding,
            _ => Status::Inconclusive,
        }
    }
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        match error {
            Error::Inconclusive(_) => Status::Inconclusive,
            _ => Status::Usage,
        }
    }
}
