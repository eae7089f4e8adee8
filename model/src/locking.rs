//! When "database is locked" is the program's own fault.

use crate::{Call, ErrorKind, Outcome, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockFailure {
    NoWait,
    /// Its timeout ran out while the program itself kept the lock.
    HeldTooLong,
    /// Its timeout ran out because the harness kept the lock from being released.
    HeldUp,
}

impl Call {
    /// `None` unless it failed for want of a lock. A write's reply need not say so.
    pub fn lock_failure(&self) -> Option<LockFailure> {
        let Outcome::Failed(error) = &self.outcome else { return None };
        let says_busy = error.kind == ErrorKind::Busy;
        let met_lock = match self.request {
            _ if error.kind == ErrorKind::Refused => false,
            Request::NamedWrite { .. } => says_busy || self.waits.lacks_write_lock,
            Request::Open | Request::Read(_) => says_busy && self.excuses.lock_refused,
            _ => false,
        };
        if !met_lock {
            None
        } else if !self.waits.has_waited {
            Some(LockFailure::NoWait)
        } else if self.waits.was_held_up {
            Some(LockFailure::HeldUp)
        } else {
            Some(LockFailure::HeldTooLong)
        }
    }
}
