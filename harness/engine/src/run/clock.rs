//! The file times that readers see. Real ones differ between runs and between kernels.

use crate::schedule::Times;
use staleproof_intercept::Role;
use std::time::Duration;

const START: Duration = Duration::from_secs(1_700_000_000);
/// Visible to readers that keep milliseconds, and not to those that keep seconds.
const TICK: Duration = Duration::from_millis(1);

pub struct Clock {
    pub mode: Times,
    now: Duration,
    written: [Duration; 5],
    frozen: [Duration; 5],
}

impl Clock {
    pub(super) fn new() -> Self {
        Clock { mode: Times::Running, now: START, written: [START; 5], frozen: [START; 5] }
    }

    pub(super) fn set(&mut self, mode: Times) {
        self.frozen = self.shown();
        self.mode = mode;
    }

    pub(super) fn touch(&mut self, role: Role) {
        self.now += TICK;
        if let Some(time) = self.written.get_mut(role as usize) {
            *time = self.now;
        }
    }

    pub(super) fn shown(&self) -> [Duration; 5] {
        match self.mode {
            Times::Running => self.written,
            Times::Frozen => self.frozen,
            Times::Coarse => self.written.map(|time| Duration::from_secs(time.as_secs())),
        }
    }
}
