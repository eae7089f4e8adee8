//! Lets one actor run at a time, and knows which are paused. It knows nothing of SQL or files.

use super::cast::{Cast, Manner};
use crate::actor::Lane;
use crate::actor::{Job, Segment, Site, Stop, Terms};
use crate::error::Result;
use crate::schedule::Who;
use std::collections::BTreeSet;

pub struct Scheduler<'c, 'a> {
    pub cast: &'c mut Cast<'a>,
    /// Whether the harness's writers run in helper processes.
    pub apart: bool,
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
    pub fn new(cast: &'c mut Cast<'a>, apart: bool) -> Self {
        Scheduler {
            cast,
            apart,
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
        site: &Site,
        terms: Terms,
    ) -> Result<Segment> {
        self.paused.remove(&who);
        match turn {
            Turn::Start(Job::Errand(..)) => self.errands.insert(who),
            Turn::Start(_) => self.errands.remove(&who),
            Turn::Resume | Turn::Fail => false,
        };
        let lane = match who {
            Who::Beside(_) => Lane::Beside,
            Who::Background(_) => Lane::Background,
            _ => Lane::Call,
        };
        let terms =
            Terms { lane, hurries: self.cast.hurries, may_yield: !self.paused.is_empty(), ..terms };
        let actor = self
            .cast
            .actor(who, Manner { apart: self.apart, errand: self.errands.contains(&who) })?;
        let segment = match turn {
            Turn::Start(job) => actor.start(job, site, terms)?,
            Turn::Resume => actor.resume(terms)?,
            Turn::Fail => actor.resume(Terms { fails: true, ..terms })?,
        };
        if matches!(segment.0, Stop::Paused(_)) {
            self.paused.insert(who);
        }
        Ok(segment)
    }

    pub fn kill(&mut self, who: Who) {
        self.paused.remove(&who);
        for errand in [false, true] {
            self.cast.dismiss(who, Manner { apart: self.apart, errand });
        }
    }

    pub fn keep_actors(&mut self) {
        self.tidy = true;
    }
}

impl Drop for Scheduler<'_, '_> {
    fn drop(&mut self) {
        if !self.tidy {
            self.cast.dismiss_all();
        }
    }
}
