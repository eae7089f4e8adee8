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
    /// Readers see this clock in place of the real one.
    pub is_virtual: bool,
    began: Duration,
    now: Duration,
    written: [Duration; 5],
    frozen: [Duration; 5],
}

impl Clock {
    pub(super) fn new(aged: bool, is_virtual: bool) -> Self {
        // A virtual second begins at the same step in every run.
        let now = if is_virtual {
            Duration::from_secs(wall_time().as_secs()) + TICK
        } else {
            wall_time()
        };
        let times = [if aged { now - AGE } else { now }; 5];
        Clock { mode: Times::Running, is_virtual, began: now, now, written: times, frozen: times }
    }

    /// Whether a new second began between the start and the last write. What a reader that keeps
    /// whole seconds then saw was a matter of chance.
    pub(super) fn crossed_second(&self) -> bool {
        !self.is_virtual
            && self.now.as_secs() != self.began.as_secs()
            && self.now - self.began < Duration::from_secs(1)
    }

    pub(super) fn virtual_now(&self) -> Option<Duration> {
        self.is_virtual.then_some(self.now)
    }

    pub(super) fn advance_to(&mut self, time: Duration) {
        self.now = self.now.max(time);
    }

    pub(super) fn set(&mut self, mode: Times) {
        self.frozen = self.shown();
        self.mode = mode;
    }

    pub(super) fn touch(&mut self, role: Role) {
        self.now = (self.now + TICK).max(if self.is_virtual { self.now } else { wall_time() });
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

/// Gives the files that a reader has just written under `folder` its own clock's time. One whose
/// time has been set, by us or by the reader, has another time of change.
pub(super) fn restamp(folder: &std::path::Path, now: Duration) {
    use std::os::unix::fs::MetadataExt;
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(about) if about.is_dir() => restamp(&entry.path(), now),
            Ok(about)
                if about.is_file()
                    && (about.mtime(), about.mtime_nsec())
                        == (about.ctime(), about.ctime_nsec()) =>
            {
                set_modified(&entry.path(), now)
            }
            _ => {}
        }
    }
}

/// By path, since closing a file would drop our locks on it. Watchers see this as a write.
pub(super) fn set_modified(path: &std::path::Path, time: Duration) {
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};
    let last_modification = time.try_into().unwrap_or_default();
    // The file may be gone.
    let _ = utimensat(
        CWD,
        path,
        &Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification },
        AtFlags::empty(),
    );
}
