//! Where a running call and the runner hand control back and forth.

use super::{Activity, Halt, Site, Stop, Terms};
use crate::schedule::{Point, Until};
use staleproof_intercept::{Effect, Event, Folder, Observer, Op, Order, Role, Task};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Bounds the memory that a spinning reader can cost.
const MAX_RECORDED: usize = 100_000;
const RETRIES_BEFORE_YIELD: u32 = 5;
pub const HALT_POLL: Duration = Duration::from_millis(50);

/// `R` is a finished call's raw reply.
pub struct Gate<R> {
    state: Mutex<State<R>>,
    stopped: Condvar,
    released: Condvar,
    taken: Condvar,
    halt: Halt,
}

struct State<R> {
    folder: Option<Arc<Folder>>,
    terms: Terms,
    in_call: bool,
    /// The subject must not go on.
    held: bool,
    /// The tasks that stand still, each with the operation that it is about to do.
    parked: Vec<(Task, Option<Point>)>,
    abandoned: bool,
    /// Who is asleep. Waking nobody still costs a system call, and most calls never sleep.
    runner_waits: bool,
    reply_waits: bool,
    /// How many locks were refused in this call.
    refusals: u32,
    /// How many had been when it last yielded.
    refusals_at_yield: u32,
    /// By operation and file.
    counts: [[u32; Role::FILES.len()]; Op::COUNT],
    since_resumed: u32,
    activity: Activity,
    stop: Option<Stop<R>>,
    /// A call is over only once it has replied and none of its tasks is parked. A server may reply
    /// first and close its connection afterwards.
    reply: Option<R>,
    /// It has written the database or the WAL since it last stopped for a commit.
    has_written: bool,
}

impl<R> Gate<R> {
    pub fn new(halt: Halt) -> Arc<Self> {
        let state = Mutex::new(State {
            folder: None,
            terms: Terms::default(),
            in_call: false,
            held: false,
            parked: Vec::new(),
            abandoned: false,
            runner_waits: false,
            reply_waits: false,
            refusals: 0,
            refusals_at_yield: 0,
            counts: Default::default(),
            since_resumed: 0,
            activity: Activity::default(),
            stop: None,
            reply: None,
            has_written: false,
        });
        Arc::new(Gate {
            state,
            stopped: Condvar::new(),
            released: Condvar::new(),
            taken: Condvar::new(),
            halt,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, site: &Site, terms: Terms) {
        let mut state = self.lock();
        state.folder = Some(site.folder.clone());
        state.counts = Default::default();
        (state.in_call, state.refusals, state.refusals_at_yield) = (true, 0, 0);
        (state.terms, state.since_resumed) = (terms, 0);
    }

    pub fn release(&self, terms: Terms) {
        let mut state = self.lock();
        (state.terms, state.since_resumed, state.held) = (terms, 0, false);
        drop(state);
        self.released.notify_all();
    }

    /// Hands over a reply, once the one before it has been taken, so a flood backs up in its pipe.
    /// Returns false if nobody will ever take it.
    pub fn finish(&self, reply: R) -> bool {
        let untaken = |state: &mut State<R>| {
            state.reply_waits = state.reply.is_some() && !state.abandoned;
            state.reply_waits
        };
        let mut state =
            self.taken.wait_while(self.lock(), untaken).unwrap_or_else(PoisonError::into_inner);
        if state.abandoned {
            return false;
        }
        state.reply = Some(reply);
        if state.runner_waits {
            drop(state);
            self.stopped.notify_one();
        }
        true
    }

    /// Waits for the next stop. `settle` waits for the subject's other tasks.
    pub fn wait(&self, settle: impl FnOnce()) -> (Stop<R>, Activity) {
        let mut state = self.lock();
        // Counted in polls, so that a suspended machine does not look like a hung reader.
        let mut waited = Duration::ZERO;
        while state.stop.is_none()
            && state.reply.is_none()
            && waited < state.terms.patience
            && !self.halt.is_set()
        {
            state.runner_waits = true;
            let woken = self.stopped.wait_timeout(state, HALT_POLL);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            waited += HALT_POLL;
        }
        state.runner_waits = false;
        if state.stop.is_some() || state.reply.is_some() {
            drop(state);
            settle();
            state = self.lock();
        }
        let stop =
            state.stop.take().or_else(|| state.reply.take().map(Stop::Done)).unwrap_or(Stop::Stuck);
        let done = matches!(stop, Stop::Done(_));
        if done && state.reply_waits {
            self.taken.notify_one();
        }
        state.in_call &= !done;
        (stop, std::mem::take(&mut state.activity))
    }

    /// Nobody will wait again. With `hold`, a call in flight stops for good at its next
    /// operation, which is as near as a thread comes to being killed.
    pub fn abandon(&self, hold: bool) {
        let mut state = self.lock();
        (state.abandoned, state.held, state.in_call) = (true, hold, hold);
        self.released.notify_all();
        self.taken.notify_all();
    }

    /// With a `stop`, the call stands still from here on.
    fn order(
        &self,
        mut state: MutexGuard<'_, State<R>>,
        task: Task,
        point: Option<Point>,
        stop: Option<Stop<R>>,
    ) -> Order {
        let stop = stop.filter(|_| !state.held && state.stop.is_none());
        if stop.is_none() && !state.held {
            state.record(point);
            return Order::Proceed;
        }
        state.parked.push((task, point));
        if let Some(stop) = stop {
            if matches!(stop, Stop::Yielded) {
                state.refusals_at_yield = state.refusals;
            }
            (state.stop, state.held) = (Some(stop), true);
            drop(state);
            self.stopped.notify_one();
        }
        Order::Park
    }
}

impl<R> State<R> {
    fn record(&mut self, point: Option<Point>) {
        if self.activity.points.len() < MAX_RECORDED {
            self.activity.points.extend(point);
        }
    }

    fn unpark(&mut self, task: Task) -> Order {
        if self.held {
            return Order::Park;
        }
        let place = self.parked.iter().position(|(parked, _)| *parked == task);
        let point = place.and_then(|place| self.parked.remove(place).1);
        self.record(point);
        Order::Proceed
    }
}

impl<R: Send> Observer for Gate<R> {
    fn folder(&self) -> Option<Arc<Folder>> {
        self.lock().folder.clone()
    }

    fn before(&self, task: Task, event: Event) -> Order {
        let mut state = self.lock();
        if !state.in_call || !Role::FILES.contains(&event.role) {
            return Order::Proceed;
        }
        let count = &mut state.counts[event.op as usize][event.role as usize];
        *count = count.saturating_add(1);
        let point = Point { event, occurrence: *count };
        state.since_resumed = state.since_resumed.saturating_add(1);
        let reached = state.terms.until.is_some_and(|until| {
            until == Until::Point(point) || until == Until::Any(state.since_resumed)
        });
        // A runtime's timers are not sleeps that we can see, but retrying is a wait all the same.
        let retries = state.terms.may_yield
            && event.op == Op::Lock
            && state.refusals - state.refusals_at_yield >= RETRIES_BEFORE_YIELD;
        // The first lock that a writer gives up after writing is the write lock.
        let commits = !reached
            && state.terms.stops_at_commits
            && event.op == Op::Unlock
            && std::mem::take(&mut state.has_written);
        let stop = reached
            .then_some(Stop::Paused(point))
            .or(commits.then_some(Stop::Committed))
            .or(retries.then_some(Stop::Yielded));
        self.order(state, task, Some(point), stop)
    }

    fn after(&self, effect: Effect) {
        let mut state = self.lock();
        state.refusals = state.refusals.saturating_add((effect == Effect::LockRefused).into());
        state.has_written |= matches!(effect, Effect::Wrote(Role::Db | Role::Wal));
        let Activity { points, effects, guards, .. } = &mut state.activity;
        if matches!(effect, Effect::Guarded(_) | Effect::Releasing(_)) {
            guards.extend((guards.len() < MAX_RECORDED).then_some((points.len(), effect)));
        } else if effects.len() < MAX_RECORDED && effects.last() != Some(&effect) {
            effects.push(effect);
        }
    }

    fn was_refused(&self) -> bool {
        let state = self.lock();
        state.in_call && state.refusals > 0
    }

    fn waits(&self, task: Task) -> Order {
        let state = self.lock();
        let yields = state.in_call && state.terms.may_yield;
        self.order(state, task, None, yields.then_some(Stop::Yielded))
    }

    fn reconsider(&self, task: Task) -> Order {
        self.lock().unpark(task)
    }

    fn await_release(&self, task: Task) -> Order {
        let released = self.released.wait_while(self.lock(), |state| state.held);
        released.unwrap_or_else(PoisonError::into_inner).unpark(task)
    }

    fn time(&self, role: Role) -> Duration {
        let mut state = self.lock();
        state.activity.read_times = true;
        state.terms.times[role as usize]
    }
}
