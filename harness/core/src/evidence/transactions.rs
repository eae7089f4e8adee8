//! The times at which a call asked for the write lock for a transaction.

use staleproof_intercept::LockStage;

/// Its numbers are indexes among the call's points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteLock {
    pub asked: usize,
    pub was_taken: bool,
    pub released: Option<usize>,
}

/// Each stage comes after the number of points that came before it.
pub fn write_locks(stages: &[(usize, LockStage)]) -> Vec<WriteLock> {
    let mut locks: Vec<WriteLock> = Vec::new();
    for (index, stage) in stages {
        match (stage, locks.last_mut()) {
            (LockStage::Asking, _) => {
                locks.push(WriteLock { asked: *index, was_taken: false, released: None })
            }
            (LockStage::Taken, Some(lock)) => lock.was_taken = true,
            (LockStage::Recovering, Some(lock)) if lock.released.is_none() => {
                locks.pop();
            }
            (LockStage::Releasing, Some(lock)) if lock.was_taken => {
                lock.released.get_or_insert(*index);
            }
            _ => {}
        }
    }
    locks
}
