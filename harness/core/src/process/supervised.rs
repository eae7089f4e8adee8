//! A backend's process, with its gate and the tail of its log.

use super::copies::{RewoundProcess, RewoundProcesses, StartKey};
use super::gate::Gate;
use super::idle::{IdleWatcher, never_quiet};
use super::{Activity, CasePaths, Log, Stop, TurnOptions};
use crate::error::{Error, Result};
use crate::schedule::Slot;
use crate::text::excerpt;
use staleproof_intercept::{Child, Effect, Port};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// The limit for one reply, and for a command's whole output.
pub const MAX_REPLY_BYTES: u64 = 64 << 20;

/// How long a task may keep running after its process has replied.
const SETTLE_LIMIT: Duration = Duration::from_millis(500);

/// The error for a command that the tracer has kept from changing a database.
pub(super) fn endangered(command: &str, database: &Path) -> Error {
    Error::Usage(format!(
        "`{}` was about to write to {}, a database that is not one of the harness's copies. It was stopped, and the file is \
         unchanged. Make the command use the path that it is given as {{db}}, and keep any other database under {{dir}} or {{tmp}}",
        excerpt(command, 300),
        excerpt(&database.to_string_lossy(), 500)
    ))
}

/// What the thread that reads stdout may need besides.
pub struct Exit {
    pub(super) status: mpsc::Receiver<ExitStatus>,
    pub log: Log,
}

impl Exit {
    pub fn wait(&self) -> ExitStatus {
        self.status.recv().unwrap_or_default()
    }
}

pub struct Supervised<R> {
    pub gate: Arc<Gate<R>>,
    pub child: Child,
    pub log: Log,
    /// As the backend file gives it.
    pub(super) command: String,
    pub(super) keeper: Option<Keeper>,
    /// The one that it was told to use. Last, so that it is free only once the process is gone.
    pub port: Option<Port>,
}

/// Where a process is kept once it is rewound.
pub(super) struct Keeper {
    pub rewound: Arc<RewoundProcesses>,
    pub key: StartKey,
}

impl<R: Send + 'static> Supervised<R> {
    pub fn begin(&self, paths: &CasePaths, turn_options: TurnOptions) {
        self.gate.begin(paths, turn_options);
        self.wake(turn_options);
    }

    pub fn release(&self, turn_options: TurnOptions) {
        self.gate.release(turn_options);
        self.wake(turn_options);
    }

    fn wake(&self, turn_options: TurnOptions) {
        if let (Some(clock), Some(now), false) =
            (&self.gate.clock, turn_options.now, turn_options.slot == Slot::Background)
        {
            clock.advance_to(now);
        }
        if self.gate.turns(|turns| turns.has_parked()) {
            self.child.reconsider();
        }
    }

    /// Whether a paused write has replied must not depend on when our own thread gets to read that.
    fn await_reply_on_its_way(&self) {
        let is_paused_write = self.gate.turns(|turns| {
            let is_write = turns.turn_options.waiting.is_some_and(|it| it.own_idling.is_some());
            is_write && matches!(turns.stop, Some(Stop::Paused(_)))
        });
        let started = Instant::now();
        while is_paused_write && !self.child.is_quiet() && started.elapsed() < SETTLE_LIMIT {
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    /// A server may reply, and commit on a timer. Returns whether it has.
    fn await_late_commit(&self) -> bool {
        let has_begun = || self.gate.turns(|turns| turns.has_stopped_or_written());
        let patience = self.gate.turns(|turns| turns.turn_options.awaits_late_commit);
        if patience.is_zero() || has_begun() {
            return false;
        }
        let started = Instant::now();
        while !has_begun() {
            if started.elapsed() > patience || self.gate.halt.is_set() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.gate.turns(|turns| turns.activity.commits_late = true);
        true
    }

    pub fn wait(&self) -> Result<(Stop<R>, Activity)> {
        self.wait_until(None, SETTLE_LIMIT)
    }

    /// `ready` may give a reply that nobody sends. `limit` is how long a task may keep running
    /// after the reply.
    pub fn wait_until(
        &self,
        ready: Option<&dyn Fn() -> Option<R>>,
        limit: Duration,
    ) -> Result<(Stop<R>, Activity)> {
        IdleWatcher::new(&self.gate, &self.child).watch(ready)?;
        let (mut timeout, mut is_quiet) = (None, true);
        let (stop, activity) = self.gate.wait(|| {
            timeout = self.gate.turns(|turns| {
                (turns.works_in_background() && !matches!(turns.stop, Some(Stop::Stuck)))
                    .then_some(turns.turn_options.timeout)
            });
            is_quiet = self.child.settle(timeout.unwrap_or(limit));
            if self.await_late_commit() {
                is_quiet = self.child.settle(timeout.unwrap_or(limit));
            }
            self.await_reply_on_its_way();
        });
        let limit = timeout.unwrap_or(limit);
        if let Stop::Blocked = stop {
            // Or else it would race the first call for the lock that they share.
            self.child.recall_blocked();
            is_quiet &= self.child.settle(limit);
        }
        if activity.watches {
            // All the events of a peer's step then reach it at once, however the machine schedules.
            self.child.recall_listeners();
            is_quiet &= self.child.settle(limit);
        }
        for effect in &activity.effects {
            if let Effect::Endangered(database) = effect {
                return Err(endangered(&self.command, database));
            } else if let Effect::RealTimer(call) = effect {
                return Err(Error::Inconclusive(format!(
                    "the reader sets a timer with {call}, which the virtual clock cannot control"
                )));
            } else if let Effect::Untraceable(reason) = effect {
                return Err(Error::Inconclusive(format!(
                    "{}, which cannot be traced; use a 64-bit build, or --no-trace",
                    excerpt(reason, 300)
                )));
            }
        }
        if timeout.is_some() && !is_quiet {
            return Err(never_quiet(limit));
        }
        Ok((stop, activity))
    }
}

impl<R> Drop for Supervised<R> {
    fn drop(&mut self) {
        if let Some(Keeper { rewound, key }) = self.keeper.take() {
            match self.child.rewind() {
                Ok(Some(process)) => {
                    rewound.keep(RewoundProcess { key, process, port: self.port.take() })
                }
                Ok(None) => {}
                Err(reason) => rewound.count_refusal(&self.command, reason),
            }
        }
        self.child.kill();
        self.gate.abandon(false);
    }
}
