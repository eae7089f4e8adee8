//! The in-process driver: a call runs on a thread of its own, so that it can stand still, and so
//! that one that never returns is a finding and not the end of the run.

use super::gate::Gate;
use super::{Actor, CasePaths, Halt, Job, Reply, Segment, TurnOptions};
use crate::error::{Doing, Result};
use staleproof_intercept::{install_shim, obey_file_modes, observe_thread};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;

pub trait Callee: Send + 'static {
    /// Our own code cannot hang, so a call that will not pause needs no second thread.
    const TRUSTED: bool;

    fn call(&mut self, job: Job, paths: &CasePaths) -> Reply;
}

/// Both threads share a core. A channel wakes its receiver while it holds a lock, on which that
/// then spins.
#[derive(Default)]
enum Inbox {
    #[default]
    Empty,
    Job(Job, CasePaths),
    Closed,
}

struct Shared<C> {
    callee: Mutex<C>,
    gate: Arc<Gate<Reply>>,
    inbox: Mutex<Inbox>,
}

pub struct Threaded<C> {
    shared: Arc<Shared<C>>,
    thread: Thread,
}

impl<C: Callee> Shared<C> {
    fn run(&self, job: Job, paths: &CasePaths) {
        let call = || self.callee.lock().unwrap_or_else(PoisonError::into_inner).call(job, paths);
        self.gate.finish(observe_thread(Some(self.gate.clone()), call));
    }

    fn serve(&self) {
        loop {
            let next =
                std::mem::take(&mut *self.inbox.lock().unwrap_or_else(PoisonError::into_inner));
            match next {
                Inbox::Empty => std::thread::park(),
                Inbox::Job(job, paths) => self.run(job, &paths),
                Inbox::Closed => return,
            }
        }
    }
}

impl<C: Callee> Threaded<C> {
    pub fn new(callee: C, obeys_file_modes: bool, halt: Halt) -> Result<Self> {
        install_shim();
        let shared = Arc::new(Shared {
            callee: Mutex::new(callee),
            gate: Gate::new(halt, None),
            inbox: Mutex::default(),
        });
        let theirs = shared.clone();
        let serve = move || {
            if obeys_file_modes {
                obey_file_modes().expect("the setup has tried this");
            }
            theirs.serve();
        };
        let thread = std::thread::Builder::new().spawn(serve).doing("start", "a thread")?;
        Ok(Threaded { shared, thread: thread.thread().clone() })
    }
}

impl<C> Threaded<C> {
    fn post(&self, next: Inbox) {
        *self.shared.inbox.lock().unwrap_or_else(PoisonError::into_inner) = next;
        self.thread.unpark();
    }
}

impl<C: Callee> Actor for Threaded<C> {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment> {
        self.shared.gate.begin(paths, turn_options);
        if C::TRUSTED
            && turn_options.until.is_none()
            && !turn_options.may_yield
            && !turn_options.stops_at_commits
        {
            self.shared.run(job, paths);
        } else {
            self.post(Inbox::Job(job, paths.clone()));
        }
        Ok(self.shared.gate.wait(|| ()))
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        self.shared.gate.release(turn_options);
        Ok(self.shared.gate.wait(|| ()))
    }
}

impl<C> Drop for Threaded<C> {
    fn drop(&mut self) {
        self.shared.gate.abandon(true);
        self.post(Inbox::Closed);
    }
}
