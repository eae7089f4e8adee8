//! Where a running call and the runner hand control back and forth.

use super::turns::Turns;
use super::{Activity, CasePaths, Stop, TurnOptions};
use crate::halt::Halt;
use crate::schedule::Slot;
use staleproof_intercept::{Effect, Event, Folder, Observer, Op, Order, Role, Task, VirtualClock};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub const HALT_POLL: Duration = Duration::from_millis(50);

/// `R` is a finished call's raw reply.
pub struct Gate<R> {
    state: Mutex<State<R>>,
    stopped: Condvar,
    released: Condvar,
    taken: Condvar,
    pub(super) halt: Halt,
    pub(super) clock: Option<Arc<VirtualClock>>,
}

struct State<R> {
    folder: Option<Arc<Folder>>,
    turns: Turns<R>,
    /// A call is over only once it has replied and has not stopped. A server may reply first and
    /// close its connection afterwards.
    replies: [Option<R>; Slot::ALL.len()],
    /// Who is asleep. Waking nobody still costs a system call, and most calls never sleep.
    runner_waits: bool,
    reply_waits: bool,
}

impl<R> State<R> {
    fn has_news(&self) -> bool {
        self.turns.stop.is_some() || self.replies[self.turns.turn_options.slot as usize].is_some()
    }
}

impl<R> Gate<R> {
    /// With `now`, a traced process gets a virtual clock.
    pub fn new(halt: Halt, now: Option<Duration>) -> Arc<Self> {
        let state = State {
            folder: None,
            turns: Turns::new(),
            replies: Default::default(),
            runner_waits: false,
            reply_waits: false,
        };
        let ((stopped, released, taken), clock) =
            (Default::default(), now.map(|now| Arc::new(VirtualClock::new(now))));
        Arc::new(Gate { state: Mutex::new(state), stopped, released, taken, halt, clock })
    }

    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes the runner if `work` has stopped the turn.
    pub(super) fn turns<T>(&self, work: impl FnOnce(&mut Turns<R>) -> T) -> T {
        let mut state = self.lock();
        let value = work(&mut state.turns);
        if state.runner_waits && state.turns.stop.is_some() {
            drop(state);
            self.stopped.notify_one();
        }
        value
    }

    pub fn begin(&self, paths: &CasePaths, turn_options: TurnOptions) {
        let mut state = self.lock();
        state.folder = Some(paths.folder.clone());
        state.turns.sampler.clone_from(&paths.sampler);
        state.turns.begin(turn_options);
    }

    pub fn release(&self, turn_options: TurnOptions) {
        self.lock().turns.resume(turn_options);
        self.released.notify_all();
    }

    pub fn finish(&self, reply: R) -> bool {
        self.finish_in(Slot::First, reply)
    }

    /// Hands over a reply, once the one before it has been taken, so a flood backs up in its pipe.
    /// Returns false if nobody will ever take it.
    pub fn finish_in(&self, slot: Slot, reply: R) -> bool {
        let untaken = |state: &mut State<R>| {
            let waits = state.replies[slot as usize].is_some() && state.turns.last_order.is_none();
            state.reply_waits |= waits;
            waits
        };
        let mut state =
            self.taken.wait_while(self.lock(), untaken).unwrap_or_else(PoisonError::into_inner);
        if state.turns.last_order.is_some() {
            return false;
        }
        state.replies[slot as usize] = Some(reply);
        if state.runner_waits {
            drop(state);
            self.stopped.notify_one();
        }
        true
    }

    /// The last word of a process, for each slot that may be waiting for one.
    pub fn finish_all(&self, reply: R)
    where
        R: Clone,
    {
        self.offer(Slot::Second, reply.clone());
        self.finish(reply);
    }

    /// Gives way to a reply that is there already.
    pub fn offer(&self, slot: Slot, reply: R) {
        self.lock().replies[slot as usize].get_or_insert(reply);
        self.stopped.notify_one();
    }

    /// Returns whether the turn has stopped or has its reply.
    pub(super) fn await_news(&self, limit: Duration) -> bool {
        let mut state = self.lock();
        if !state.has_news() && !limit.is_zero() {
            state.runner_waits = true;
            state =
                self.stopped.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0;
            state.runner_waits = false;
        }
        state.has_news()
    }

    /// Waits for the next stop. `settle` waits for the backend's other tasks.
    pub fn wait(&self, settle: impl FnOnce()) -> (Stop<R>, Activity) {
        // Counted in polls, so that a suspended machine does not look like a hung reader.
        let polls =
            self.turns(|turns| turns.turn_options.timeout).div_duration_f64(HALT_POLL).ceil()
                as u64;
        if self.await_news(Duration::ZERO)
            || (0..polls).take_while(|_| !self.halt.is_set()).any(|_| self.await_news(HALT_POLL))
        {
            settle();
        }
        let mut state = self.lock();
        let slot = state.turns.turn_options.slot as usize;
        state.turns.activity.has_replied = state.replies[slot].is_some();
        let stop = state
            .turns
            .stop
            .take()
            .or_else(|| state.replies[slot].take().map(Stop::Done))
            .unwrap_or(Stop::Stuck);
        state.turns.end_turn(matches!(stop, Stop::Done(_) | Stop::Quiet));
        if std::mem::take(&mut state.reply_waits) {
            self.taken.notify_all();
        }
        let (now, watches) = (self.clock.as_ref().map(|clock| clock.now()), state.turns.watches);
        let idle_with_lock = state.turns.idle_with_lock.unwrap_or_default();
        (
            stop,
            Activity { now, watches, idle_with_lock, ..std::mem::take(&mut state.turns.activity) },
        )
    }

    /// For a process that is given no turns.
    pub fn take_effects(&self) -> Vec<Effect> {
        std::mem::take(&mut self.lock().turns.activity.effects)
    }

    /// Nobody will wait again. With `hold`, a call in flight stops for good at its next
    /// operation, which is as near as a thread comes to being killed.
    pub fn abandon(&self, hold: bool) {
        self.lock().turns.last_order = Some(if hold { Order::Park } else { Order::Proceed });
        self.released.notify_all();
        self.taken.notify_all();
    }
}

impl<R: Send> Observer for Gate<R> {
    fn folder(&self) -> Option<Arc<Folder>> {
        self.lock().folder.clone()
    }

    fn before(&self, task: Task, event: Event) -> Order {
        if Role::FILES.contains(&event.role) {
            self.turns(|turns| turns.operates(task, event))
        } else {
            Order::Proceed
        }
    }

    fn changes_other_file(&self, task: Task, op: Op) -> Order {
        self.turns(|turns| turns.changes_other_file(task, op))
    }

    fn after(&self, effect: Effect) {
        self.lock().turns.did(effect);
    }

    fn was_refused(&self) -> bool {
        self.lock().turns.was_refused()
    }

    fn counts_every_wait(&self) -> bool {
        self.lock().turns.turn_options.waiting.is_some()
    }

    fn shortens_waits(&self) -> bool {
        self.lock().turns.turn_options.waiting.is_none_or(|waiting| waiting.is_held_up)
    }

    fn waits(&self, task: Task, sleep: Duration) -> Order {
        self.turns(|turns| turns.waits_for_lock(task, sleep))
    }

    fn awaits_wake(&self) -> bool {
        self.lock().turns.awaits_wake()
    }

    fn is_blocked(&self, task: Task) -> Order {
        self.turns(|turns| turns.hold_blocked(task))
    }

    fn listens(&self, task: Task) -> Order {
        self.turns(|turns| turns.between_turns(task, None)).unwrap_or(Order::Proceed)
    }

    fn signal(&self, task: Task) -> Option<i32> {
        let turns = &mut self.lock().turns;
        turns.sampler.as_ref()?.signal(task, turns.sampled.take()?)
    }

    fn reconsider(&self, task: Task) -> Order {
        self.turns(|turns| turns.reconsider(task))
    }

    fn await_release(&self, task: Task) -> Order {
        let mut order = Order::Park;
        let stays_open = |state: &mut State<R>| {
            order = state.turns.reconsider(task);
            order == Order::Park
        };
        drop(self.released.wait_while(self.lock(), stays_open));
        order
    }

    fn time(&self, role: Role) -> Duration {
        let turns = &mut self.lock().turns;
        turns.activity.read_times = true;
        turns.turn_options.times[role as usize]
    }
}
