//! The in-process driver: a call runs on a thread of its own, so that it can stand still.

use super::gate::Gate;
use super::{Actor, Halt, Job, Reply, Segment, Site, Terms};
use crate::error::{Doing, Result};
use staleproof_intercept::{install_shim, obey_file_modes, observe_thread};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

pub trait Callee: Send + 'static {
    /// Our own code cannot hang, so a call that will not pause needs no second thread.
    const TRUSTED: bool;

    fn call(&mut self, job: Job, site: &Site) -> Reply;
}

pub struct Threaded<C> {
    callee: Arc<Mutex<C>>,
    gate: Arc<Gate<Reply>>,
    jobs: mpsc::Sender<(Job, Site)>,
}

impl<C: Callee> Threaded<C> {
    pub fn new(callee: C, obeys_file_modes: bool, halt: Halt) -> Result<Self> {
        install_shim();
        let (callee, gate) = (Arc::new(Mutex::new(callee)), Gate::new(halt, None));
        let (jobs, queue) = mpsc::channel::<(Job, Site)>();
        let shared = (callee.clone(), gate.clone());
        let serve = move || {
            if obeys_file_modes {
                obey_file_modes().expect("the setup has tried this");
            }
            queue.into_iter().for_each(|(job, site)| run(&shared.0, &shared.1, job, &site));
        };
        std::thread::Builder::new().spawn(serve).doing("start", "a thread")?;
        Ok(Threaded { callee, gate, jobs })
    }
}

fn run(callee: &Mutex<impl Callee>, gate: &Arc<Gate<Reply>>, job: Job, site: &Site) {
    let call = || callee.lock().unwrap_or_else(PoisonError::into_inner).call(job, site);
    gate.finish(observe_thread(Some(gate.clone()), call));
}

impl<C: Callee> Actor for Threaded<C> {
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment> {
        self.gate.begin(site, terms);
        if C::TRUSTED && terms.until.is_none() && !terms.may_yield && !terms.stops_at_commits {
            run(&self.callee, &self.gate, job, site);
        } else {
            self.jobs.send((job, site.clone())).doing("reach", "an actor's thread")?;
        }
        Ok(self.gate.wait(|| ()))
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.gate.release(terms);
        Ok(self.gate.wait(|| ()))
    }
}

impl<C> Drop for Threaded<C> {
    fn drop(&mut self) {
        self.gate.abandon(true);
    }
}
