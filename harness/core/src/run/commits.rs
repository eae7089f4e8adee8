//! Learns from the files what the user's code has committed, and checks it.

use super::scheduler::Turn;
use super::{Case, writing};
use crate::error::{Error, Result};
use crate::evidence::Observation;
use crate::process::{Activity, Segment, Stop, TurnOptions};
use crate::schedule::Who;
use crate::scratch::{Recovered, broken_invariants};
use crate::sql::damage;
use staleproof_intercept::Role;
use staleproof_model::Request;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Nobody else runs during a turn, so a write's later commits are seen only through the last.
const STATES_PER_TURN: usize = 10;
/// Where each commit costs a copy of the database.
const MAX_EXAMINED_COMMITS: usize = 2000;

impl Case<'_, '_> {
    /// One turn, in which the actor stops after each commit that must be looked at.
    pub(super) fn run_past_commits(
        &mut self,
        who: Who,
        mut turn: Turn,
        mut turn_options: TurnOptions,
    ) -> Result<Segment> {
        let request = self.state().calls.get(&who).and_then(|call| call.request());
        // Its own answer may show any state that it makes.
        let keeps_all = matches!(request, Some(Request::Read(_)));
        let has_invariants =
            self.checks_invariants && !self.setup.backend.database.invariant.is_empty();
        let (mut activity, mut commits) = (Activity::default(), 0);
        let mut saved_wal: Option<PathBuf> = None;
        loop {
            let started = Instant::now();
            let (stop, more) =
                self.scheduler.give_turn(who, turn, self.disk.paths(), turn_options)?;
            activity.append(more);
            if !matches!(stop, Stop::Committed) {
                // Paused inside a commit, the files may already hold more than readers can see.
                if let (Stop::Paused(_), Some(wal)) = (&stop, &saved_wal) {
                    self.learn_state(who, Some(wal))?;
                    writing::publish(self, who);
                }
                return Ok((stop, activity));
            }
            (turn, commits) = (Turn::Resume, commits + 1);
            // Its time in the background is not that of a call.
            if !matches!(who, Who::Background(_)) {
                turn_options.timeout = turn_options.timeout.saturating_sub(started.elapsed());
            }
            if turn_options.timeout.is_zero() {
                return Ok((Stop::Stuck, activity));
            }
            if commits > MAX_EXAMINED_COMMITS && (keeps_all || has_invariants) {
                return Err(Error::Inconclusive(format!(
                    "one call made more than the limit of {MAX_EXAMINED_COMMITS} commits; give it less to do"
                )));
            }
            if keeps_all || commits <= STATES_PER_TURN {
                self.learn_state(who, None)?;
                writing::publish(self, who);
                continue;
            }
            if has_invariants && let Ok(recovered) = self.recover(None)? {
                self.check_invariants(&recovered);
            }
            if turn_options.until.is_some() {
                saved_wal = Some(self.disk.save_wal()?);
            }
            turn_options.stops_at_commits = has_invariants || turn_options.until.is_some();
        }
    }

    /// The inner error says why the files cannot be read.
    fn recover(&mut self, wal: Option<&Path>) -> Result<std::result::Result<Recovered, String>> {
        if !self.disk.path(Role::Db).exists() {
            return Ok(Err("the database file is gone".into()));
        }
        Ok(self.disk.copy_files(wal)?.recover(&self.setup.halt).map_err(|error| error.to_string()))
    }

    /// Files that cannot be read may be in the middle of a change. They are judged when the call ends.
    pub(super) fn learn_state(&mut self, who: Who, wal: Option<&Path>) -> Result<()> {
        match self.recover(wal)? {
            Ok(recovered) => self.add_state(who, &recovered),
            Err(_) => Ok(()),
        }
    }

    /// After a call of the user's code that may have written.
    pub(super) fn learn_final_state(&mut self, who: Who) -> Result<()> {
        let problem = match self.recover(None)? {
            Ok(recovered) => {
                self.add_state(who, &recovered)?;
                if self.setup.checks_integrity { damage(&recovered.connection) } else { None }
            }
            Err(reason) => Some(reason),
        };
        // A paused peer may have left its own change half made.
        let is_alone = self
            .state()
            .calls
            .keys()
            .all(|other| *other == who || !writing::is_watched(self, *other));
        if let Some(problem) = problem
            && is_alone
            && !self.setup.halt.is_set()
        {
            self.recorder.record(Observation::Corrupted(problem));
        }
        Ok(())
    }

    fn add_state(&mut self, who: Who, recovered: &Recovered) -> Result<()> {
        let image = recovered.image(self.ledger.latest_image())?;
        if self.ledger.learn(who, image, self.recorder.now()) && self.checks_invariants {
            self.check_invariants(recovered);
        }
        Ok(())
    }

    fn check_invariants(&mut self, recovered: &Recovered) {
        let invariants = &self.setup.backend.database.invariant;
        for broken in
            broken_invariants(&recovered.connection, invariants, &self.setup.backend.redactor)
        {
            // A damaged file is a finding of its own, and the end of the run interrupts any query.
            if !broken.is_damage() && !self.setup.halt.is_set() {
                self.recorder.record(Observation::Broke(broken.to_string()));
            }
        }
    }
}
