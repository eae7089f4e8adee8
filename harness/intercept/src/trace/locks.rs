//! What SQLite means by a lock or a sleep. The offsets are part of its file format.

use super::thread::Thread;
use crate::Role;
use std::mem::offset_of;
use std::time::Duration;

const WAL_WRITE: i64 = 120;
const WAL_RECOVER: i64 = 122;
const READ_MARKS: std::ops::RangeInclusive<i64> = 123..=127;
const PENDING: i64 = 1 << 30;
const RESERVED: i64 = PENDING + 1;
const SHARED_FIRST: i64 = PENDING + 2;

/// The sleeps of SQLite's busy handler, in milliseconds. The last one repeats.
const BUSY_DELAYS: [u64; 12] = [1, 2, 5, 10, 15, 20, 25, 25, 25, 50, 50, 100];

/// An `flock` structure, on one of the database's files.
#[derive(Clone, Copy)]
pub struct RangeLock {
    role: Role,
    kind: i32,
    start: i64,
    length: i64,
}

impl RangeLock {
    pub fn read(thread: Thread, role: Role, address: u64) -> Option<Self> {
        let bytes = thread.bytes::<{ size_of::<libc::flock>() }>(address)?;
        let number = |offset: usize| i64::from_ne_bytes(bytes.as_chunks().0[offset / 8]);
        Some(RangeLock {
            role,
            kind: i16::from_ne_bytes([bytes[0], bytes[1]]).into(),
            start: number(offset_of!(libc::flock, l_start)),
            length: number(offset_of!(libc::flock, l_len)),
        })
    }

    /// The file, if this takes or releases a read mark in the index, or the main file's shared lock.
    pub fn guarded_file(self) -> Option<Role> {
        let is_guard = match (self.role, self.kind) {
            (Role::Shm, libc::F_RDLCK | libc::F_UNLCK) => READ_MARKS.contains(&self.start),
            (Role::Db, libc::F_RDLCK) => self.start == SHARED_FIRST,
            (Role::Db, libc::F_UNLCK) => self.start == 0,
            _ => false,
        };
        is_guard.then_some(self.role)
    }

    pub fn asks_for_shared_lock(self) -> bool {
        (self.role, self.kind) == (Role::Db, libc::F_RDLCK)
    }

    pub fn asks_for_write_lock(self) -> bool {
        self.kind == libc::F_WRLCK
            && matches!((self.role, self.start), (Role::Shm, WAL_WRITE) | (Role::Db, RESERVED))
    }

    pub fn begins_recovery(self) -> bool {
        (self.role, self.kind) == (Role::Shm, libc::F_WRLCK) && self.covers(WAL_RECOVER)
    }

    pub fn releases_write_lock(self) -> bool {
        match (self.role, self.kind) {
            (Role::Shm, libc::F_UNLCK) => self.covers(WAL_WRITE),
            (Role::Db, libc::F_UNLCK) => self.covers(RESERVED),
            _ => false,
        }
    }

    /// A length of zero reaches to the end of the file.
    fn covers(self, offset: i64) -> bool {
        self.start <= offset && (self.length == 0 || offset - self.start < self.length)
    }
}

pub fn lock_type(thread: Thread, address: u64) -> Option<i32> {
    Some(i16::from_ne_bytes(thread.bytes(address)?).into())
}

/// SQLite retries a read of the WAL index after 1 microsecond, then after 39 times a square.
pub fn is_wal_backoff(length: Duration) -> bool {
    let microseconds = length.as_micros();
    microseconds == 1 || (1..=91).any(|step| step * step * 39 == microseconds)
}

/// Tells SQLite's busy handler from a task's other sleeps, by the series of their lengths.
#[derive(Default)]
pub struct BusyHandler {
    /// How many of the latest sleeps have followed its series.
    sleeps: usize,
}

#[derive(Debug, PartialEq)]
pub enum BusySleep {
    No,
    /// It could be the first of the series.
    Perhaps,
    Yes,
}

impl BusyHandler {
    pub fn recognise(&mut self, length: Duration) -> BusySleep {
        let delay =
            |step: usize| Duration::from_millis(BUSY_DELAYS[step.min(BUSY_DELAYS.len() - 1)]);
        let earlier = std::mem::take(&mut self.sleeps);
        if earlier > 0 && length == delay(earlier) {
            self.sleeps = earlier + 1;
            return BusySleep::Yes;
        }
        if length != delay(0) {
            return BusySleep::No;
        }
        self.sleeps = 1;
        // A task that sleeps for a millisecond again and again is only polling.
        if earlier == 1 { BusySleep::No } else { BusySleep::Perhaps }
    }
}

#[cfg(test)]
mod tests {
    use super::BusySleep::{No, Perhaps, Yes};
    use super::*;

    #[test]
    fn only_the_busy_handlers_series_counts_as_waiting() {
        for (milliseconds, wanted) in [
            (&[1, 2, 5, 7, 1, 2][..], &[Perhaps, Yes, Yes, No, Perhaps, Yes][..]),
            (&[1, 1, 1, 2], &[Perhaps, No, No, Yes]),
            (&[2, 5, 10], &[No, No, No]),
        ] {
            let mut handler = BusyHandler::default();
            let lengths = milliseconds.iter().copied().map(Duration::from_millis);
            assert_eq!(lengths.map(|it| handler.recognise(it)).collect::<Vec<_>>(), wanted);
        }
    }
}
