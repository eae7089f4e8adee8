//! The last writer to close looks only at the main file's lock before it removes the sidecars.
//!
//! Any close may bring it about, so it needs no script of its own.

use crate::catalogue::{Entry, Requirement};
use crate::schedule::{Schedule, Start};

pub struct OldWriter;

impl Entry for OldWriter {
    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Wal]
    }

    fn is_set_in(&self, start: &Start) -> bool {
        start.old_writer == Some(true)
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        vec![schedule.with_start(Start { old_writer: Some(false), ..schedule.start })]
    }
}
