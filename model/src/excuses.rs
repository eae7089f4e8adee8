//! When an error is a legitimate answer.

use crate::{ErrorKind, ReadError, Rules};

/// What was true at some instant of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Excuses {
    /// One of `-wal` and `-shm` existed without the other while the reader itself ran.
    pub lone_sidecar: bool,
    pub lock_refused: bool,
    /// A peer held a lock, and the reader's own attempts cannot be seen.
    pub unseen_contention: bool,
    /// A writer or another reader took a step inside the call.
    pub peer_step: bool,
    /// The harness edited a file inside the call.
    pub file_step: bool,
    /// The call met the need for a repair that a read-only connection cannot make: a journal left
    /// by a killed writer or removed inside the call, or a read-only folder whose sidecars no
    /// idle writer keeps.
    pub needs_writer: bool,
    /// A peer shortened the WAL inside the call. A connection that cannot write the index scans
    /// the WAL with no lock against that.
    pub wal_cut: bool,
    /// The harness made one of the call's file operations fail.
    pub made_to_fail: bool,
}

/// SQLite's own words when a read-only connection would have to write.
const READ_ONLY_REFUSALS: [&str; 2] = ["readonly database", "unable to open database"];
/// Its words when it has retried in vain to read an index that it may not rebuild.
const GAVE_UP: [&str; 3] = ["locking protocol", "database is locked", "readonly database"];
const SHORT_READ: [&str; 1] = ["disk I/O error"];
const CORRUPTION: [&str; 3] = ["disk image is malformed", "malformed database", "not a database"];

impl Excuses {
    pub(crate) fn excuse(&self, error: &ReadError, rules: &Rules) -> bool {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.message.contains(phrase));
        if says(&CORRUPTION) {
            return false;
        }
        let needs_writer = self.needs_writer && !rules.recovers;
        match error.kind {
            ErrorKind::Refused => self.lone_sidecar || needs_writer,
            ErrorKind::Busy => {
                self.lock_refused
                    || self.file_step
                    || self.unseen_contention
                    || (needs_writer && says(&GAVE_UP))
                    || (self.peer_step && rules.peers_excuse_busy)
            }
            ErrorKind::Other => {
                needs_writer && (says(&READ_ONLY_REFUSALS) || (self.wal_cut && says(&SHORT_READ)))
            }
            ErrorKind::Closed => false,
        }
    }
}
