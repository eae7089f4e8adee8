//! Ends a run early. Every wait and every statement of the user's gives up on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

#[derive(Clone, Default)]
pub struct Halt {
    flag: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

impl Halt {
    /// Also halts when `flag` is raised from outside, as a signal handler does.
    pub fn on(flag: Arc<AtomicBool>) -> Self {
        Halt { flag, deadline: None }
    }

    pub fn at(self, deadline: Option<Instant>) -> Self {
        Halt { deadline, ..self }
    }

    pub fn is_set(&self) -> bool {
        self.is_raised() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// As opposed to out of time.
    pub fn is_raised(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    pub(crate) fn raise(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    /// Returns whether it was raised.
    pub(crate) fn lower(&self) -> bool {
        self.flag.swap(false, Ordering::Relaxed)
    }
}
