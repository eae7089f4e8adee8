//! Decides, for each operation that a task announces, whether it proceeds, stands still or fails.

use super::{Activity, Stop, TurnOptions};
use crate::schedule::{Point, Slot, Until};
use staleproof_intercept::{Effect, Event, LockStage, Op, Order, Role, Task};
use std::time::Duration;

/// Bounds the memory that a spinning reader can cost.
pub const MAX_RECORDED: usize = 100_000;
const RETRIES_BEFORE_YIELD: u32 = 5;

pub(super) struct Turns<R> {
    /// Of the present turn, or else the last.
    pub turn_options: TurnOptions,
    in_turn: bool,
    calls: [Call; Slot::ALL.len()],
    parked: Vec<Parked>,
    since_resumed: u32,
    pub activity: Activity,
    pub stop: Option<Stop<R>>,
    pub watches: bool,
    /// Set while the process holds the write lock: how long it has been idle since it took it.
    pub idle_with_lock: Option<Duration>,
    /// The operation that is about to be announced asks for the write lock.
    asks_to_write: bool,
    /// Once nobody will give it a turn again: the order for everything.
    pub last_order: Option<Order>,
    pub sampler: Option<std::sync::Arc<crate::source::Sampler>>,
    /// Which of its samples the operation that was last let go is.
    pub sampled: Option<usize>,
}

#[derive(Default)]
struct Call {
    is_ongoing: bool,
    is_paused: bool,
    /// By operation and file.
    counts: [[u32; Role::COUNT]; Op::COUNT],
    refusals: u32,
    /// How many locks had been refused when it last yielded.
    refusals_at_yield: u32,
    /// It has written the database or the WAL since it last stopped for a commit.
    has_written: bool,
    has_ever_written: bool,
    slept: Duration,
    /// It was refused the write lock, and has not been seen to wait since.
    lacks_write_lock: bool,
    /// The file that it has last locked to read. In WAL mode only a lock on the index is a snapshot.
    guard: Option<Role>,
    /// How often it has asked for the write lock from within a snapshot.
    transactions: u32,
}

impl Call {
    fn next_point(&mut self, event: Event) -> Point {
        let count = &mut self.counts[event.op as usize][event.role as usize];
        *count = count.saturating_add(1);
        Point { event, occurrence: *count }
    }

    /// It has waited, so its next attempt is no sign that it spins.
    fn forget_refusals(&mut self) {
        self.refusals_at_yield = self.refusals;
        self.lacks_write_lock = false;
    }
}

struct Parked {
    task: Task,
    reason: Reason,
}

#[derive(Clone, Copy)]
enum Reason {
    /// It stopped this slot, and goes on only with that.
    Stopped(Slot, Option<Point>),
    /// It came between two turns, and belongs to whichever is next.
    Early(Option<Event>),
    /// It was waiting for another task when a second call was blocked, so it may be that call's.
    Blocked,
}

/// What a real system can answer, for the operations whose failure leaves the files as they are.
pub fn errno(op: Op) -> Option<i32> {
    use rustix::io::Errno;
    Some(
        match op {
            Op::Open => Errno::MFILE,
            Op::Stat | Op::Size | Op::Read => Errno::IO,
            Op::Lock => Errno::NOLCK,
            Op::Map => Errno::NOMEM,
            _ => return None,
        }
        .raw_os_error(),
    )
}

impl<R> Turns<R> {
    pub fn new() -> Self {
        let (turn_options, calls, parked, activity) = Default::default();
        Turns {
            turn_options,
            in_turn: false,
            calls,
            parked,
            since_resumed: 0,
            activity,
            stop: None,
            watches: false,
            idle_with_lock: None,
            asks_to_write: false,
            last_order: None,
            sampler: None,
            sampled: None,
        }
    }

    fn call(&mut self) -> &mut Call {
        &mut self.calls[self.turn_options.slot as usize]
    }

    pub fn begin(&mut self, turn_options: TurnOptions) {
        self.calls[turn_options.slot as usize] = Call { is_ongoing: true, ..Call::default() };
        self.resume(turn_options);
    }

    pub fn resume(&mut self, turn_options: TurnOptions) {
        (self.turn_options, self.in_turn, self.since_resumed) = (turn_options, true, 0);
        self.call().is_paused = false;
    }

    pub fn end_turn(&mut self, is_done: bool) {
        self.in_turn = false;
        self.call().is_ongoing &= !is_done;
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn hold_blocked(&mut self, task: Task) -> Order {
        self.last_order.unwrap_or_else(|| self.park(task, Reason::Blocked))
    }

    pub fn holds_blocked(&self) -> bool {
        self.parked.iter().any(|parked| matches!(parked.reason, Reason::Blocked))
    }

    pub fn free_blocked(&mut self) {
        self.parked
            .iter_mut()
            .filter(|parked| matches!(parked.reason, Reason::Blocked))
            .for_each(|parked| parked.reason = Reason::Early(None));
    }

    pub fn has_paused_call(&self) -> bool {
        self.calls.iter().any(|call| call.is_paused)
    }

    /// Whether it may act with no call, and so must be kept from doing that between its turns.
    pub fn works_in_background(&self) -> bool {
        self.turn_options.stays_open && (self.watches || self.turn_options.now.is_some())
    }

    pub fn halt(&mut self, stop: Stop<R>) {
        let call = self.call();
        call.is_paused = matches!(stop, Stop::Paused(_));
        if matches!(stop, Stop::Yielded) {
            call.forget_refusals();
        }
        (self.stop, self.in_turn) = (Some(stop), false);
    }

    fn park(&mut self, task: Task, reason: Reason) -> Order {
        self.parked.push(Parked { task, reason });
        Order::Park
    }

    /// `None` within a turn.
    pub fn between_turns(&mut self, task: Task, event: Option<Event>) -> Option<Order> {
        if self.last_order.is_some() || self.in_turn {
            return self.last_order;
        }
        let is_held = self.works_in_background() || self.calls.iter().any(|call| call.is_ongoing);
        Some(if is_held { self.park(task, Reason::Early(event)) } else { Order::Proceed })
    }

    /// Also returns whether the call is to pause there.
    fn reach(&mut self, event: Event, asks_to_write: bool) -> (Point, bool) {
        let point = self.call().next_point(event);
        self.since_resumed = self.since_resumed.saturating_add(1);
        let call = self.call();
        let begins_transaction = asks_to_write && call.guard == Some(event.role);
        call.transactions = call.transactions.saturating_add(begins_transaction.into());
        let transactions = call.transactions;
        let pauses = match self.turn_options.until {
            Some(Until::Point(wanted)) => wanted == point,
            Some(Until::Any(count)) => count == self.since_resumed,
            Some(Until::WriteLock(count)) => begins_transaction && count == transactions,
            None => false,
        };
        (point, pauses)
    }

    pub fn awaits_wake(&self) -> bool {
        self.in_turn
            && matches!(self.turn_options.until, Some(Until::Point(point)) if point.event.op == Op::Wake)
    }

    pub fn operates(&mut self, task: Task, event: Event) -> Order {
        let asks_to_write = std::mem::take(&mut self.asks_to_write);
        if let Some(order) = self.between_turns(task, Some(event)) {
            return order;
        }
        let ((point, pauses), turn_options) = (self.reach(event, asks_to_write), self.turn_options);
        if let Some(sampler) = &self.sampler {
            sampler.reached(task, point);
        }
        let call = self.call();
        // A runtime's timers are not sleeps that we can see, but retrying is a wait all the same.
        let spins =
            event.op == Op::Lock && call.refusals - call.refusals_at_yield >= RETRIES_BEFORE_YIELD;
        let asks_again = asks_to_write && call.lacks_write_lock && turn_options.waiting.is_some();
        let retries = turn_options.may_yield && (spins || asks_again);
        // The first lock that a writer gives up after writing is the write lock.
        let commits = !pauses
            && turn_options.stops_at_commits
            && event.op == Op::Unlock
            && std::mem::take(&mut call.has_written);
        let stop = pauses
            .then_some(Stop::Paused(point))
            .or(commits.then_some(Stop::Committed))
            .or(retries.then_some(Stop::Yielded));
        let Some(stop) = stop else { return self.proceed(Some(point)) };
        self.halt(stop);
        self.park(task, Reason::Stopped(turn_options.slot, Some(point)))
    }

    /// Only a step that names it pauses there, so that a log file shifts no other point.
    pub fn changes_other_file(&mut self, task: Task, op: Op) -> Order {
        if !self.in_turn {
            return Order::Proceed;
        }
        let point = self.call().next_point(Event { op, role: Role::Other });
        if let Some(sampler) = &self.sampler {
            sampler.reached(task, point);
        }
        if self.turn_options.until != Some(Until::Point(point)) {
            return self.proceed(Some(point));
        }
        self.halt(Stop::Paused(point));
        self.park(task, Reason::Stopped(self.turn_options.slot, Some(point)))
    }

    /// Whether the turn has stopped, or its call has begun to write.
    pub fn has_stopped_or_written(&mut self) -> bool {
        self.stop.is_some() || self.call().has_ever_written
    }

    /// The whole process waits for time to pass. Returns whether the call is to pause there.
    pub fn sleeps(&mut self) -> bool {
        let event = Event { op: Op::Sleep, role: Role::Db };
        let is_asleep = self.activity.points.last().is_some_and(|last| last.event == event);
        if is_asleep || !self.in_turn {
            return false;
        }
        let (point, pauses) = self.reach(event, false);
        if pauses {
            self.halt(Stop::Paused(point))
        } else {
            self.proceed(Some(point));
        }
        pauses
    }

    fn count_wait(&mut self, sleep: Duration) {
        self.activity.waits += 1;
        self.activity.slept += sleep;
        self.call().slept += sleep;
    }

    pub fn waits_for_lock(&mut self, task: Task, sleep: Duration) -> Order {
        self.count_wait(sleep);
        let lock_lasts = self.turn_options.waiting.unwrap_or_default().lock_lasts;
        match self.between_turns(task, None) {
            Some(order) => order,
            None if !sleep.is_zero() && self.call().slept <= lock_lasts => {
                self.call().forget_refusals();
                Order::Proceed
            }
            None if self.turn_options.may_yield => {
                self.halt(Stop::Yielded);
                self.park(task, Reason::Stopped(self.turn_options.slot, None))
            }
            None => Order::Proceed,
        }
    }

    fn proceed(&mut self, point: Option<Point>) -> Order {
        self.sampled =
            self.sampler.as_ref().zip(point).and_then(|(sampler, point)| sampler.passes(point));
        let Activity { points, other_changes, .. } = &mut self.activity;
        match point {
            _ if points.len().max(other_changes.len()) >= MAX_RECORDED => {}
            Some(point) if point.event.role == Role::Other => {
                other_changes.push((points.len(), point))
            }
            _ => points.extend(point),
        }
        Order::Proceed
    }

    pub fn reconsider(&mut self, task: Task) -> Order {
        let may_go = |parked: &Parked| {
            parked.task == task
                && self.in_turn
                && match parked.reason {
                    Reason::Stopped(slot, _) => slot == self.turn_options.slot,
                    Reason::Blocked => self.turn_options.slot == Slot::Second,
                    Reason::Early(_) => true,
                }
        };
        if let Some(order) = self.last_order {
            return order;
        }
        let Some(place) = self.parked.iter().position(may_go) else { return Order::Park };
        match self.parked.remove(place).reason {
            Reason::Early(Some(event)) => self.operates(task, event),
            Reason::Early(None) | Reason::Blocked => Order::Proceed,
            Reason::Stopped(_, point) => {
                let errno = match point {
                    Some(point) if std::mem::take(&mut self.turn_options.fails) => {
                        errno(point.event.op)
                    }
                    _ => None,
                };
                self.activity.failed_with = errno.or(self.activity.failed_with);
                let order = self.proceed(point);
                errno.map_or(order, Order::Fail)
            }
        }
    }

    pub fn was_refused(&self) -> bool {
        let call = &self.calls[self.turn_options.slot as usize];
        call.is_ongoing && call.refusals > 0
    }

    pub fn did(&mut self, effect: Effect) {
        match effect {
            Effect::WriteLock(stage) => self.follow_write_lock(stage),
            Effect::Sleeps(length) => self.count_wait(length),
            Effect::SharedLockRefused => {
                self.activity.denied_locks += 1;
                self.activity.lacks_shared_lock = Some(true);
            }
            Effect::ReadsAt(offset) => {
                if self.turn_options.lists_pages && self.activity.offsets.len() < MAX_RECORDED {
                    self.activity.offsets.push(offset);
                }
            }
            Effect::Guarded(_) | Effect::Releasing(_) => self.follow_guard(effect),
            _ => self.record(effect),
        }
    }

    fn follow_write_lock(&mut self, stage: LockStage) {
        match stage {
            LockStage::Asking => self.asks_to_write = true,
            LockStage::Taken => {
                self.idle_with_lock = Some(Duration::ZERO);
                self.call().lacks_write_lock = false;
            }
            LockStage::Refused => {
                self.activity.denied_locks += 1;
                self.call().lacks_write_lock = true;
            }
            LockStage::Recovering | LockStage::Releasing if self.idle_with_lock.is_none() => return,
            LockStage::Recovering => {}
            LockStage::Releasing => self.idle_with_lock = None,
        }
        let Activity { points, write_locks, .. } = &mut self.activity;
        if write_locks.len() < MAX_RECORDED {
            write_locks.push((points.len(), stage));
        }
    }

    fn follow_guard(&mut self, effect: Effect) {
        if let Effect::Guarded(role) = effect {
            self.call().guard = Some(role);
            self.activity.lacks_shared_lock = Some(false);
        } else {
            self.call().guard = None;
        }
        let Activity { points, guards, .. } = &mut self.activity;
        if guards.len() < MAX_RECORDED {
            guards.push((points.len(), effect));
        }
    }

    fn record(&mut self, effect: Effect) {
        self.watches |= effect == Effect::Watches;
        if effect == Effect::LockRefused {
            // With a rollback journal, a commit needs every reader gone.
            let last = self.activity.points.last().map(|point| point.event.role);
            let commits = self.idle_with_lock.is_some() && last == Some(Role::Db);
            self.activity.denied_locks += usize::from(commits);
            self.call().refusals = self.call().refusals.saturating_add(1);
        }
        if matches!(effect, Effect::Wrote(Role::Db | Role::Wal)) {
            let call = self.call();
            (call.has_written, call.has_ever_written) = (true, true);
        }
        let effects = &mut self.activity.effects;
        if matches!(effect, Effect::Endangered(_))
            || (effects.len() < MAX_RECORDED && effects.last() != Some(&effect))
        {
            effects.push(effect);
        }
    }
}
