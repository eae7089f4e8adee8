//! The in-process driver: a call runs on a thread of its own, so that it can stand still, and so
//! that one that never returns is a finding and not the end of the run.

use super::gate::Gate;
use super::{Actor, Halt, Job, Reply, Segment, Site, Terms};
use crate::error::{Doing, Result};
use staleproof_intercept::{install_shim, obey_file_modes, observe_thread};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;

pub trait Callee: Send + 'static {
    /// Our own code cannot hang, so a call that will not pause needs no second thread.
    const TRUSTED: bool;

    fn call(&mut self, job: Job, site: &Site) -> Reply;
}

/// Both threads share a core. A channel wakes its receiver while it holds a lock, on which that
/// then spins.
#[derive(Default)]
enum Inbox {
    #[default]
    Empty,
    Job(Job, Site),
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
    fn run(&self, job: Job, site: &Site) {
        let call = || self.callee.lock().unwrap_or_else(PoisonError::into_inner).call(job, site);
        self.gate.finish(observe_thread(Some(self.gate.clone()), call));
    }

    fn serve(&self) {
        loop {
            let next =
                std::mem::take(&mut *self.inbox.lock().unwrap_or_else(PoisonError::into_inner));
            match next {
                Inbox::Empty => std::thread::park(),
                Inbox::Job(job, site) => self.run(job, &site),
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
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment> {
        self.shared.gate.begin(site, terms);
        if C::TRUSTED && terms.until.is_none() && !terms.may_yield && !terms.stops_at_commits {
            self.shared.run(job, site);
        } else {
            self.post(Inbox::Job(job, site.clone()));
        }
        Ok(self.shared.gate.wait(|| ()))
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.shared.gate.release(terms);
        Ok(self.shared.gate.wait(|| ()))
    }
}

impl<C> Drop for Threaded<C> {
    fn drop(&mut self) {
        self.shared.gate.abandon(true);
        self.post(Inbox::Closed);
    }
}
