//! Attends a turn that no reply may end by itself: one in the background, one beside a paused
//! call, or one on a virtual clock. Each time that the process is quiet, it decides what is next.

use super::{Gate, Stop, TurnOptions};
use crate::error::{Error, Result};
use crate::schedule::Slot;
use staleproof_intercept::{Child, VirtualClock};
use std::time::{Duration, Instant};

const SHORTEST_LOOK: Duration = Duration::from_micros(40);
const LONGEST_LOOK: Duration = Duration::from_millis(2);
/// Runtimes wait this briefly for reasons of their own, as Python's threads do for their turns.
const BRIEF: Duration = Duration::from_millis(10);
/// How long a process may be busy before its brief waits end.
const BUSY_ENOUGH: Duration = Duration::from_millis(5);
/// A shorter wait is no pause point.
const SLEEP: Duration = Duration::from_millis(1);
/// How long a call may really wait for another process before its time is moved on.
const OUTSIDE_WAIT: Duration = Duration::from_millis(20);
/// Where ticks are skipped, a clock step wakes a task that ticks only about this often.
const HOPS: u32 = 8;
/// How long a call may be busy while tasks that a second call left waiting are held.
const HOLD: Duration = Duration::from_secs(1);
/// How much longer than by itself a write may be idle before it counts as waiting for a paused
/// process, as it does when it polls for a lock file.
const POLLING: Duration = Duration::from_millis(300);
const MAX_TIMEOUTS: u32 = 1_000_000;

pub fn never_quiet(limit: Duration) -> Error {
    Error::Inconclusive(format!(
        "the reader was still busy in the background after {limit:.0?}, so its work cannot be ordered. \
         A thread may spin, or a watcher be woken by its own reloads; if it is only slow, set `timeout` under [reader]"
    ))
}

pub struct IdleWatcher<'a, R> {
    gate: &'a Gate<R>,
    child: &'a Child,
    turn_options: TurnOptions,
    /// The virtual time when the turn began, and that up to which timeouts have been let end.
    began: Duration,
    reached: Duration,
    timeouts: u32,
    /// When a wait was last ended, and since when the process has been quiet.
    acted: Instant,
    quiet_since: Option<Instant>,
    /// The last look, if that found the process quiet.
    last_quiet_look: Option<Instant>,
    /// For how long in this turn it has been quiet.
    idle: Duration,
}

impl<'a, R> IdleWatcher<'a, R> {
    pub fn new(gate: &'a Gate<R>, child: &'a Child) -> Self {
        let (turn_options, began) = (
            gate.turns(|turns| turns.turn_options),
            gate.clock.as_ref().map(|clock| clock.now()).unwrap_or_default(),
        );
        let reached = turn_options.now.map_or(began, |target| target.min(began));
        IdleWatcher {
            gate,
            child,
            turn_options,
            began,
            reached,
            timeouts: 0,
            acted: Instant::now(),
            quiet_since: None,
            last_quiet_look: None,
            idle: Duration::ZERO,
        }
    }

    /// Returns once the gate has a stop or a reply. `ready` may give a reply that nobody sends.
    pub fn watch(mut self, ready: Option<&dyn Fn() -> Option<R>>) -> Result<()> {
        let (gate, slot) = (self.gate, self.turn_options.slot);
        let may_be_blocked =
            self.turn_options.may_yield && gate.turns(|turns| turns.has_paused_call());
        let mut holds_blocked = slot == Slot::First && gate.turns(|turns| turns.holds_blocked());
        let own_idling = self.turn_options.waiting.and_then(|waiting| waiting.own_idling);
        let may_poll = own_idling.is_some() && self.turn_options.may_yield;
        let is_timed = may_poll || (own_idling.is_some() && self.turn_options.until.is_some());
        let own_idling = own_idling.unwrap_or_default();
        let minds_quiet = may_be_blocked
            || holds_blocked
            || is_timed
            || slot == Slot::Background
            || gate.clock.is_some();
        let (mut started, mut nudged, mut look) = (Instant::now(), Instant::now(), Duration::ZERO);
        while (minds_quiet || ready.is_some()) && !gate.await_news(look) && !gate.halt.is_set() {
            let is_quiet = minds_quiet && self.child.is_quiet();
            self.measure_idling(is_quiet);
            if let Some(reply) = ready.and_then(|ready| ready()) {
                gate.offer(slot, reply);
            }
            look = (look * 2).clamp(SHORTEST_LOOK, LONGEST_LOOK);
            if gate.await_news(Duration::ZERO) {
                break;
            } else if started.elapsed() > self.turn_options.timeout && slot == Slot::Background {
                return Err(never_quiet(self.turn_options.timeout));
            } else if started.elapsed() > self.turn_options.timeout {
                self.stop(Stop::Stuck);
            } else if holds_blocked && (is_quiet || started.elapsed() > HOLD) {
                // The first call needs one of them after all.
                holds_blocked = false;
                gate.turns(|turns| turns.free_blocked());
                self.child.reconsider();
            } else if !is_quiet {
                self.quiet_since = None;
                if nudged.max(self.acted).elapsed() > BUSY_ENOUGH {
                    nudged = Instant::now();
                    self.nudge();
                }
            } else if slot == Slot::Background {
                self.catch_up()?;
                (started, look) = (Instant::now(), SHORTEST_LOOK);
            } else if self.pass_time(may_be_blocked) {
                look = SHORTEST_LOOK;
            } else if may_be_blocked && self.idle >= own_idling {
                self.stop(if slot == Slot::Second { Stop::Blocked } else { Stop::Yielded });
            } else if may_poll && self.idle >= own_idling + POLLING {
                self.stop(Stop::Yielded);
            }
        }
        Ok(())
    }

    /// Time in which it could run does not count, so that a slow machine makes no lock last longer.
    fn measure_idling(&mut self, is_quiet: bool) {
        let previous = std::mem::replace(&mut self.last_quiet_look, is_quiet.then(Instant::now));
        if let (Some(previous), true) = (previous, is_quiet) {
            self.add_idling(previous.elapsed());
        }
    }

    fn add_idling(&mut self, span: Duration) {
        self.idle += span;
        self.gate.turns(|turns| {
            if let (Some(idle), None) = (&mut turns.idle_with_lock, &turns.stop) {
                *idle += span;
            }
        });
    }

    fn stop(&self, stop: Stop<R>) {
        self.gate.turns(|turns| {
            if turns.stop.is_none() {
                turns.halt(stop)
            }
        });
    }

    fn clock(&self) -> Option<&'a VirtualClock> {
        self.gate.clock.as_deref()
    }

    fn time_out(&mut self, task: staleproof_intercept::Task) {
        self.child.time_out(task);
        (self.timeouts, self.acted, self.quiet_since) = (self.timeouts + 1, Instant::now(), None);
    }

    /// The clock stays as it is, so that a slow machine makes no cache expire.
    fn nudge(&self) {
        let waits = self.clock().map(VirtualClock::waits).unwrap_or_default();
        waits
            .iter()
            .filter(|wait| wait.length <= BRIEF)
            .for_each(|wait| self.child.time_out(wait.task));
    }

    /// A reply is owed, so the next timeout ends. Returns whether there is one to end.
    fn pass_time(&mut self, may_be_blocked: bool) -> bool {
        let Some((clock, next)) =
            self.clock().and_then(|clock| Some((clock, *clock.waits().first()?)))
        else {
            return false;
        };
        // A longer one may be the timeout on a lock that the paused call holds.
        if may_be_blocked && next.deadline > self.began + BRIEF {
            return false;
        }
        let left = next.deadline.saturating_sub(clock.now());
        let waits_on = left > BRIEF
            && self.quiet_since.get_or_insert_with(Instant::now).elapsed() < left.min(OUTSIDE_WAIT);
        let stays_asleep = waits_on || (left >= SLEEP && self.gate.turns(|turns| turns.sleeps()));
        if !stays_asleep {
            self.add_idling(left);
            clock.advance_to(next.deadline);
            self.time_out(next.task);
        }
        true
    }

    /// Ends the next timeout on the way to the harness's time, or else the turn. One jump would end
    /// each only once.
    fn catch_up(&mut self) -> Result<()> {
        let is_free = !self.gate.turns(|turns| turns.has_paused_call());
        let (Some(clock), Some(target), true) = (self.clock(), self.turn_options.now, is_free)
        else {
            self.stop(Stop::Quiet);
            return Ok(());
        };
        let (waits, hop) = (
            clock.waits(),
            if self.turn_options.skips_ticks {
                target.saturating_sub(self.began) / HOPS
            } else {
                Duration::ZERO
            },
        );
        let due = |reached| waits.first().filter(|wait| wait.deadline <= reached);
        if due(self.reached).is_none() {
            let ends = waits.iter().map(|wait| {
                if wait.length < hop {
                    wait.deadline.max(self.reached + hop)
                } else {
                    wait.deadline
                }
            });
            self.reached = ends.fold(target, Duration::min);
            clock.advance_to(self.reached);
            let is_late =
                due(self.reached).is_some_and(|wait| wait.deadline + SLEEP < self.reached);
            self.gate.turns(|turns| turns.activity.skipped_ticks |= is_late);
        }
        match due(self.reached) {
            Some(_) if self.timeouts >= MAX_TIMEOUTS => {
                return Err(Error::Inconclusive(format!(
                    "the reader woke over {MAX_TIMEOUTS} times in one step of the clock; test it with a shorter cache and `stale_for`"
                )));
            }
            Some(wait) => self.time_out(wait.task),
            None => self.stop(Stop::Quiet),
        }
        Ok(())
    }
}
