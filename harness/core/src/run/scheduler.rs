//! Lets one call run at a time, and knows which are paused. It knows nothing of SQL or files.

use super::pool::ProcessPool;
use crate::backend::WriterKind;
use crate::error::Result;
use crate::process::{CasePaths, Job, Segment, Stop, TurnOptions};
use crate::schedule::{Caller, ProcessId, Until};
use std::collections::{BTreeMap, BTreeSet};

pub struct Scheduler<'c, 'a> {
    pub pool: &'c mut ProcessPool<'a>,
    /// Whether the harness's writers run in helper processes.
    pub writers_in_children: bool,
    /// Paused by a step, as opposed to running or waiting for a lock.
    paused: BTreeSet<Caller>,
    /// The calls that wait for a lock while a peer runs.
    pub waiting: Vec<Caller>,
    /// Second calls that wait for their first, each with the pause that it has yet to reach.
    blocked: BTreeMap<Caller, Option<Pause>>,
    /// What has run each writer's last call.
    writers: BTreeMap<u8, WriterKind>,
    /// Every process is idle and closed, and so fit for the next case.
    keeps_processes: bool,
}

/// What a call is to do next.
pub enum Turn {
    Start(Job),
    Resume,
    /// Resume, and have the next operation fail.
    Fail,
}

/// Where a call is to pause, and the index of the step that says so.
#[derive(Clone, Copy)]
pub struct Pause {
    pub until: Until,
    pub step: usize,
}

impl<'c, 'a> Scheduler<'c, 'a> {
    pub fn new(pool: &'c mut ProcessPool<'a>, writers_in_children: bool) -> Self {
        Scheduler {
            pool,
            writers_in_children,
            paused: BTreeSet::new(),
            waiting: Vec::new(),
            blocked: BTreeMap::new(),
            writers: BTreeMap::new(),
            keeps_processes: false,
        }
    }

    /// Writers first, since theirs are the locks that others wait for.
    pub fn next_paused(&self) -> Option<Caller> {
        self.paused.iter().copied().max_by_key(|it| (!it.is_reader(), it.slot, it.number()))
    }

    pub fn pause(&mut self, caller: Caller) {
        self.paused.insert(caller);
    }

    pub fn block(&mut self, caller: Caller, pause: Option<Pause>) {
        self.blocked.insert(caller, pause);
    }

    /// If the call was blocked, returns the pause that it has yet to reach.
    pub fn unblock(&mut self, caller: Caller) -> Option<Option<Pause>> {
        self.blocked.remove(&caller)
    }

    /// Runs the call until it next stops. The scheduler fills in the options that are its own to decide.
    pub fn give_turn(
        &mut self,
        caller: Caller,
        turn: Turn,
        paths: &CasePaths,
        options: TurnOptions,
    ) -> Result<Segment> {
        self.paused.remove(&caller);
        self.blocked.remove(&caller);
        // Two of the program's own calls may each hold what the other needs.
        let is_programs = options.waiting.is_some();
        let options = TurnOptions {
            slot: caller.slot,
            skips_ticks: self.pool.skips_ticks,
            may_yield: !self.paused.is_empty() || (is_programs && !self.waiting.is_empty()),
            ..options
        };
        let actor = match caller.process {
            ProcessId::Reader(number) => self.pool.reader(number)?,
            ProcessId::Writer(number) => {
                if let Turn::Start(job) = &turn {
                    self.writers.insert(number, self.writer_for(number, job));
                }
                self.pool.writer(number, self.writers[&number])?
            }
        };
        let segment = match turn {
            Turn::Start(job) => actor.start(job, paths, options)?,
            Turn::Resume => actor.resume(options)?,
            Turn::Fail => actor.resume(TurnOptions { fails: true, ..options })?,
        };
        if matches!(segment.0, Stop::Paused(_)) {
            self.paused.insert(caller);
        }
        Ok(segment)
    }

    fn writer_for(&self, number: u8, job: &Job) -> WriterKind {
        match job {
            Job::Request(_) => WriterKind::Commands,
            _ => WriterKind::of(&self.pool.setup.backend, number, self.writers_in_children),
        }
    }

    pub fn kill(&mut self, process: ProcessId) {
        self.paused.retain(|caller| caller.process != process);
        self.blocked.retain(|caller, _| caller.process != process);
        self.pool.stop(process);
    }

    pub fn keep_processes(&mut self) {
        self.keeps_processes = true;
    }
}

impl Drop for Scheduler<'_, '_> {
    fn drop(&mut self) {
        if !self.keeps_processes {
            self.pool.stop_all();
        }
    }
}
