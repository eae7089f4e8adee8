//! Lets one actor run at a time, and knows which are paused. It knows nothing of SQL or files.

use super::pool::{Manner, ProcessPool};
use crate::error::Result;
use crate::process::Slot;
use crate::process::{CasePaths, Job, Segment, Stop, TurnOptions};
use crate::schedule::Who;
use std::collections::BTreeSet;

pub struct Scheduler<'c, 'a> {
    pub pool: &'c mut ProcessPool<'a>,
    /// Whether the harness's writers run in helper processes.
    pub writers_in_children: bool,
    /// Paused by a step, as opposed to running or waiting for a lock.
    paused: BTreeSet<Who>,
    /// Second calls that wait for their first.
    pub blocked: BTreeSet<Who>,
    /// The writers whose last call was a command.
    errands: BTreeSet<Who>,
    /// Every actor is idle and closed, and so fit for the next case.
    tidy: bool,
}

/// What an actor is to do next.
pub enum Turn {
    Start(Job),
    Resume,
    /// Resume, and have the next operation fail.
    Fail,
}

impl<'c, 'a> Scheduler<'c, 'a> {
    pub fn new(pool: &'c mut ProcessPool<'a>, writers_in_children: bool) -> Self {
        Scheduler {
            pool,
            writers_in_children,
            paused: BTreeSet::new(),
            blocked: BTreeSet::new(),
            errands: BTreeSet::new(),
            tidy: false,
        }
    }

    /// Writers first, since theirs are the locks that others wait for.
    pub fn next_paused(&self) -> Option<Who> {
        self.paused.last().copied()
    }

    /// Runs `who` until it next stops. The scheduler fills in the terms that are its own to decide.
    pub fn give_turn(
        &mut self,
        who: Who,
        turn: Turn,
        paths: &CasePaths,
        turn_options: TurnOptions,
    ) -> Result<Segment> {
        self.paused.remove(&who);
        match turn {
            Turn::Start(Job::Errand(..)) => self.errands.insert(who),
            Turn::Start(_) => self.errands.remove(&who),
            Turn::Resume | Turn::Fail => false,
        };
        let slot = match who {
            Who::Beside(_) => Slot::Beside,
            Who::Background(_) => Slot::Background,
            _ => Slot::Call,
        };
        let turn_options = TurnOptions {
            slot,
            skips_ticks: self.pool.skips_ticks,
            may_yield: !self.paused.is_empty(),
            ..turn_options
        };
        let actor = self.pool.actor(
            who,
            Manner {
                writers_in_children: self.writers_in_children,
                errand: self.errands.contains(&who),
            },
        )?;
        let segment = match turn {
            Turn::Start(job) => actor.start(job, paths, turn_options)?,
            Turn::Resume => actor.resume(turn_options)?,
            Turn::Fail => actor.resume(TurnOptions { fails: true, ..turn_options })?,
        };
        if matches!(segment.0, Stop::Paused(_)) {
            self.paused.insert(who);
        }
        Ok(segment)
    }

    pub fn kill(&mut self, who: Who) {
        self.paused.remove(&who);
        for errand in [false, true] {
            self.pool.stop(who, Manner { writers_in_children: self.writers_in_children, errand });
        }
    }

    pub fn keep_actors(&mut self) {
        self.tidy = true;
    }
}

impl Drop for Scheduler<'_, '_> {
    fn drop(&mut self) {
        if !self.tidy {
            self.pool.stop_all();
        }
    }
}
