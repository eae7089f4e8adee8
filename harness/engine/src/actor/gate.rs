//! Where a running call and the runner hand control back and forth.

use super::{Abort, Activity, Lease, Site, Stop};
use crate::schedule::{Point, Until};
use staleproof_intercept::{Effect, Event, Folder, Observer, Op, Role};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Bounds the memory that a spinning reader can cost.
const MAX_RECORDED: usize = 100_000;
const RETRIES_BEFORE_YIELD: u32 = 5;
const ABORT_POLL: Duration = Duration::from_millis(50);

/// `R` is a finished call's raw reply.
pub struct Gate<R> {
    state: Mutex<State<R>>,
    stopped: Condvar,
    released: Condvar,
    taken: Condvar,
    abort: Abort,
}

struct State<R> {
    folder: Option<Arc<Folder>>,
    lease: Lease,
    in_call: bool,
    /// The subject must not go on.
    held: bool,
    abandoned: bool,
    /// Who is asleep. Waking nobody still costs a system call, and most calls never sleep.
    runner_waits: bool,
    reply_waits: bool,
    /// How many locks were refused in this call.
    refusals: u32,
    /// By operation and file.
    counts: [[u32; Role::FILES.len()]; Op::COUNT],
    since_lease: u32,
    activity: Activity,
    stop: Option<Stop<R>>,
}

impl<R> Gate<R> {
    pub fn new(abort: Abort) -> Arc<Self> {
        let state = Mutex::new(State {
            folder: None,
            lease: Lease::default(),
            in_call: false,
            held: false,
            abandoned: false,
            runner_waits: false,
            reply_waits: false,
            refusals: 0,
            counts: Default::default(),
            since_lease: 0,
            activity: Activity::default(),
            stop: None,
        });
        Arc::new(Gate {
            state,
            stopped: Condvar::new(),
            released: Condvar::new(),
            taken: Condvar::new(),
            abort,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, site: &Site, lease: Lease) {
        let mut state = self.lock();
        state.folder = Some(site.folder.clone());
        state.counts = Default::default();
        (state.in_call, state.refusals) = (true, 0);
        (state.lease, state.since_lease) = (lease, 0);
    }

    pub fn release(&self, lease: Lease) {
        let mut state = self.lock();
        (state.lease, state.since_lease, state.held) = (lease, 0, false);
        drop(state);
        self.released.notify_all();
    }

    /// Hands over a reply, once the one before it has been taken, so a flood backs up in its pipe.
    /// Returns false if nobody will ever take it.
    pub fn finish(&self, reply: R) -> bool {
        let untaken = |state: &mut State<R>| {
            state.reply_waits = matches!(state.stop, Some(Stop::Done(_))) && !state.abandoned;
            state.reply_waits
        };
        let mut state =
            self.taken.wait_while(self.lock(), untaken).unwrap_or_else(PoisonError::into_inner);
        if state.abandoned {
            return false;
        }
        state.stop = Some(Stop::Done(reply));
        (state.lease.until, state.lease.may_yield) = (None, false);
        // A background thread may be held, but the call is over.
        if std::mem::take(&mut state.held) {
            self.released.notify_all();
        }
        if state.runner_waits {
            drop(state);
            self.stopped.notify_one();
        }
        true
    }

    /// Waits for the next stop. `settle` runs between a reply and the end of its call.
    pub fn wait(&self, settle: impl FnOnce()) -> (Stop<R>, Activity) {
        let mut state = self.lock();
        // Counted in polls, so that a suspended machine does not look like a hung reader.
        let mut waited = Duration::ZERO;
        while state.stop.is_none()
            && waited < state.lease.patience
            && !self.abort.load(Ordering::Relaxed)
        {
            state.runner_waits = true;
            let woken = self.stopped.wait_timeout(state, ABORT_POLL);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            waited += ABORT_POLL;
            // A runtime's timers are not sleeps that we can see, but retrying is a wait all the same.
            if state.stop.is_none()
                && state.lease.may_yield
                && state.refusals >= RETRIES_BEFORE_YIELD
            {
                (state.stop, state.held) = (Some(Stop::Yielded), true);
            }
        }
        state.runner_waits = false;
        let stop = state.stop.take().unwrap_or(Stop::Stuck);
        if matches!(stop, Stop::Done(_)) {
            if state.reply_waits {
                self.taken.notify_one();
            }
            drop(state);
            settle();
            state = self.lock();
            state.in_call = false;
        }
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

    fn hold<'a>(
        &'a self,
        mut state: MutexGuard<'a, State<R>>,
        stop: Option<Stop<R>>,
    ) -> MutexGuard<'a, State<R>> {
        if let Some(stop) = stop.filter(|_| !state.held) {
            (state.stop, state.held) = (Some(stop), true);
            drop(state);
            self.stopped.notify_one();
            state = self.lock();
        }
        self.released.wait_while(state, |state| state.held).unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Send> Observer for Gate<R> {
    fn folder(&self) -> Option<Arc<Folder>> {
        self.lock().folder.clone()
    }

    fn before(&self, event: Event) {
        let mut state = self.lock();
        if !state.in_call || !Role::FILES.contains(&event.role) {
            return;
        }
        let count = &mut state.counts[event.op as usize][event.role as usize];
        *count = count.saturating_add(1);
        let point = Point { event, occurrence: *count };
        state.since_lease = state.since_lease.saturating_add(1);
        let reached = state.lease.until.is_some_and(|until| {
            until == Until::Point(point) || until == Until::Any(state.since_lease)
        });
        let mut state = self.hold(state, reached.then_some(Stop::Paused(point)));
        if state.activity.points.len() < MAX_RECORDED {
            state.activity.points.push(point);
        }
    }

    fn after(&self, effect: Effect) {
        let mut state = self.lock();
        state.refusals = state.refusals.saturating_add((effect == Effect::LockRefused).into());
        let effects = &mut state.activity.effects;
        if effects.len() < MAX_RECORDED && effects.last() != Some(&effect) {
            effects.push(effect);
        }
    }

    fn was_refused(&self) -> bool {
        let state = self.lock();
        state.in_call && state.refusals > 0
    }

    fn sleep(&self) {
        let state = self.lock();
        let yields = state.in_call && state.lease.may_yield;
        drop(self.hold(state, yields.then_some(Stop::Yielded)));
    }

    fn time(&self, role: Role) -> Duration {
        let mut state = self.lock();
        state.activity.read_times = true;
        state.lease.times[role as usize]
    }
}
