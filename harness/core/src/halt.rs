//! Ends a run early. Every wait and every statement of the user's gives up on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

#[derive(Clone, Default)]
pub struct Halt {
    flag: Arc<AtomicBool>,
    deadline: Arc<Mutex<Option<Instant>>>,
}

impl Halt {
    /// Also halts when `flag` is raised from outside, as a signal handler does.
    pub fn on(flag: Arc<AtomicBool>) -> Self {
        Halt { flag, deadline: Arc::default() }
    }

    /// Also halts at `deadline`, for as long as the result is kept.
    pub fn until(&self, deadline: Option<Instant>) -> Deadline<'_> {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
        Deadline(self)
    }

    pub fn is_set(&self) -> bool {
        let deadline = *self.deadline.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_raised() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// As opposed to out of time.
    pub fn is_raised(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    pub(crate) fn raise(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    /// Returns whether it was raised.
    pub fn lower(&self) -> bool {
        self.flag.swap(false, Ordering::Relaxed)
    }
}

pub struct Deadline<'a>(&'a Halt);

impl Drop for Deadline<'_> {
    fn drop(&mut self) {
        *self.0.deadline.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
