//! The file times that readers see. They keep in step with the reader's own clock, but their
//! resolution is ours: real ones are fine on some kernels and coarse on others.

use crate::schedule::Times;
use staleproof_intercept::Role;
use std::time::{Duration, SystemTime};

const AGE: Duration = Duration::from_secs(3600);
/// Visible to readers that keep milliseconds, and not to those that keep seconds.
const TICK: Duration = Duration::from_millis(1);

pub struct Clock {
    pub mode: Times,
    began: Duration,
    now: Duration,
    written: [Duration; 5],
    frozen: [Duration; 5],
}

impl Clock {
    pub(super) fn new(aged: bool) -> Self {
        let now = wall_time();
        let times = [if aged { now - AGE } else { now }; 5];
        Clock { mode: Times::Running, began: now, now, written: times, frozen: times }
    }

    /// Whether a new second began between the start and the last write. What a reader that keeps
    /// whole seconds then saw was a matter of chance.
    pub(super) fn crossed_second(&self) -> bool {
        self.now.as_secs() != self.began.as_secs() && self.now - self.began < Duration::from_secs(1)
    }

    pub(super) fn set(&mut self, mode: Times) {
        self.frozen = self.shown();
        self.mode = mode;
    }

    pub(super) fn touch(&mut self, role: Role) {
        self.now = wall_time().max(self.now + TICK);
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

fn wall_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or(AGE)
}

/// Waits, if need be, for the early part of a second.
pub(super) fn await_new_second() {
    let elapsed = Duration::new(0, wall_time().subsec_nanos());
    if elapsed > Duration::from_millis(100) {
        std::thread::sleep(Duration::from_secs(1) - elapsed);
    }
}
