//! The time that a traced process sees. It stands still unless its owner moves it, and no timeout
//! ends until its owner says so.

use crate::Task;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// What each reading adds, so that a busy wait ends and no interval is zero.
const READING: Duration = Duration::from_micros(1);

/// All of the process's clocks show the same time, counted from the Unix epoch.
pub struct VirtualClock(Mutex<State>);

struct State {
    now: Duration,
    waits: BTreeMap<Task, Wait>,
}

/// A task that is in a system call with a timeout.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub task: Task,
    pub deadline: Duration,
    pub length: Duration,
    pub(crate) is_over: bool,
}

impl VirtualClock {
    pub fn new(now: Duration) -> Self {
        VirtualClock(Mutex::new(State { now, waits: BTreeMap::new() }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Duration {
        self.lock().now
    }

    /// It never goes back.
    pub fn advance_to(&self, time: Duration) {
        let mut state = self.lock();
        state.now = state.now.max(time);
    }

    /// The earliest first.
    pub fn waits(&self) -> Vec<Wait> {
        let mut waits: Vec<_> =
            self.lock().waits.values().copied().filter(|wait| !wait.is_over).collect();
        waits.sort_by_key(|wait| wait.deadline);
        waits
    }
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl VirtualClock {
    pub(crate) fn read(&self) -> Duration {
        let mut state = self.lock();
        state.now += READING;
        state.now
    }

    pub(crate) fn begin_wait(&self, task: Task, length: Duration) {
        let mut state = self.lock();
        let deadline = state.now.saturating_add(length);
        state.waits.insert(task, Wait { task, deadline, length, is_over: false });
    }

    /// Returns whether the task was still waiting.
    pub(crate) fn time_out(&self, task: Task) -> bool {
        self.lock().waits.get_mut(&task).map(|wait| wait.is_over = true).is_some()
    }

    pub(crate) fn end_wait(&self, task: Task) -> Option<Wait> {
        self.lock().waits.remove(&task)
    }
}
