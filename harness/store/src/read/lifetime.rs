//! The life of a reader's handle across threads: opened on demand, retired when outdated,
//! closed once and for all. It knows nothing of SQLite, so that loom can explore it.

use super::Mutex;

/// The first attempt may meet an outdated handle and the second a writer that has just arrived.
/// The third is then live, and a live read cannot be outdated by a commit.
pub const MAX_ATTEMPTS: usize = 3;

pub enum Attempt<T> {
    /// The value stands and the handle stays.
    Done(T),
    /// The value stands, but the handle is not to be trusted again.
    DoneAndRetire(T),
    /// The handle was outdated, so whatever it gave is void.
    Retire,
}

#[derive(Debug, PartialEq)]
pub enum Failure<E> {
    Closed,
    Exhausted,
    Open(E),
}

enum Slot<H> {
    /// Not opened yet, or retired: the next query opens a handle.
    Vacant,
    Open(H),
    Closed,
}

/// One lock covers the slot and the use of its handle, so no thread can see a handle that
/// another is retiring.
pub struct Lifetime<H>(Mutex<Slot<H>>);

impl<H> Lifetime<H> {
    pub fn new() -> Self {
        Lifetime(Mutex::new(Slot::Vacant))
    }

    pub fn query<T, E>(
        &self,
        mut open: impl FnMut() -> Result<H, E>,
        mut attempt: impl FnMut(&mut H) -> Attempt<T>,
    ) -> Result<T, Failure<E>> {
        // A panic leaves the slot vacant, so the poison carries no information.
        let mut slot = self.0.lock().unwrap_or_else(|poison| poison.into_inner());
        for _ in 0..MAX_ATTEMPTS {
            let mut handle = match std::mem::replace(&mut *slot, Slot::Vacant) {
                Slot::Open(handle) => handle,
                Slot::Vacant => open().map_err(Failure::Open)?,
                Slot::Closed => {
                    *slot = Slot::Closed;
                    return Err(Failure::Closed);
                }
            };
            match attempt(&mut handle) {
                Attempt::Done(value) => {
                    *slot = Slot::Open(handle);
                    return Ok(value);
                }
                Attempt::DoneAndRetire(value) => return Ok(value),
                Attempt::Retire => {}
            }
        }
        Err(Failure::Exhausted)
    }

    pub fn close(&self) {
        *self.0.lock().unwrap_or_else(|poison| poison.into_inner()) = Slot::Closed;
    }
}
