//! Runs one turn of a call, and records what it did to the files and the states.

use super::commits::{Commits, Contents, OtherFileChanges, StateLearner, is_users_code};
use super::disk::Disk;
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::scheduler::{Scheduler, Turn};
use crate::error::{Error, Result};
use crate::evidence::{CaseState, Observation};
use crate::image::Image;
use crate::process::{Activity, Segment, Stop, TurnOptions, Waiting};
use crate::schedule::{Caller, Operation, Until};
use crate::setup::Setup;
use staleproof_intercept::{Effect, Role};
use staleproof_model::{Request, Tick};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Nobody else runs during a turn, so a write's later commits are seen only through the last.
const STATES_PER_TURN: usize = 10;
/// Where each commit costs a copy of the database.
const MAX_EXAMINED_COMMITS: usize = 2000;
/// The harness's `lock` outlasts any timeout up to this, and gives way to a call that waits longer.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);
/// How long after its reply a commit still counts as the write's.
const LATEST_COMMIT: Duration = Duration::from_millis(1100);

pub struct TurnRunner<'c, 'a> {
    pub setup: &'a Setup,
    /// Before the disk, so that processes are gone when their folder is removed.
    pub scheduler: Scheduler<'c, 'a>,
    pub disk: Disk,
    pub ledger: Ledger,
    pub recorder: Recorder,
    pub learner: StateLearner<'a>,
    /// A timeout has ended late.
    pub skipped_ticks: bool,
    /// The folder as each crash left it.
    pub crashed_files: BTreeMap<Tick, Image>,
}

impl TurnRunner<'_, '_> {
    pub fn state(&self) -> &CaseState {
        self.recorder.state()
    }

    /// Work in the background is recorded as a call only once it has touched the database.
    fn operation(&self, caller: Caller) -> &Operation {
        self.state().calls.get(&caller).map_or(&Operation::Settle, |call| &call.operation)
    }

    fn commits(&self, caller: Caller) -> Commits {
        Commits::of(self.setup, caller, self.operation(caller))
    }

    fn waiting(&self, caller: Caller) -> Option<Waiting> {
        let (setup, state, operation) = (self.setup, self.state(), self.operation(caller));
        if !(setup.contract.rules.waits || setup.program_writes())
            || !is_users_code(setup, caller, operation)
        {
            return None;
        }
        let lock_lasts = match state.slow_holder(caller) {
            Some((_, idle)) => idle,
            None if state.is_locked() => LONGEST_TIMEOUT,
            None => Duration::ZERO,
        };
        let by_itself = match (operation.named_write(), &setup.first_start) {
            (Some((name, _)), _) => Some(setup.effects.duration(name)),
            (None, Some(first)) if state.start.first && operation.may_be_start() => {
                Some(first.duration)
            }
            _ => None,
        };
        let own_idling = by_itself.map(|duration| 2 * duration);
        Some(Waiting { is_held_up: state.is_held_up(caller), lock_lasts, own_idling })
    }

    /// In the turn, a reader's clock may go on to `now`.
    pub fn run(
        &mut self,
        caller: Caller,
        turn: Turn,
        until: Option<Until>,
        now: Option<Duration>,
    ) -> Result<Segment> {
        if caller.is_reader() && !self.setup.capabilities.shares_process {
            self.disk.remember_contents();
        }
        let state = self.state();
        if let Some(sampler) = &self.disk.paths().sampler {
            sampler
                .give_turn(caller, state.calls.get(&caller).map_or(state.step, |call| call.step));
        }
        let options = TurnOptions {
            until,
            now: if caller.is_reader() { now } else { None },
            stays_open: caller.is_reader() && !state.is_closing(caller),
            times: self.disk.times(),
            timeout: self.scheduler.pool.timeout,
            stops_at_commits: self.commits(caller) == Commits::Any,
            lists_pages: self.scheduler.pool.lists_pages,
            waiting: self.waiting(caller),
            awaits_late_commit: match self.operation(caller).named_write() {
                Some((name, _)) if self.setup.late_writes.contains(name) => LATEST_COMMIT,
                _ => Duration::ZERO,
            },
            ..TurnOptions::default()
        };
        let is_read_only = caller.is_reader() && state.start.read_only;
        if is_read_only {
            self.disk.set_writable(false);
        }
        let segment = self.run_past_commits(caller, turn, options);
        if is_read_only {
            self.disk.set_writable(true);
        }
        let (stop, activity) = segment?;
        self.skipped_ticks |= activity.skipped_ticks;
        if let Some(now) = activity.now {
            self.disk.advance_to(now);
            self.disk.restamp(caller.number());
        }
        Ok((stop, activity))
    }

    /// The call stops after each commit that must be looked at, and then goes on.
    fn run_past_commits(
        &mut self,
        caller: Caller,
        mut turn: Turn,
        mut options: TurnOptions,
    ) -> Result<Segment> {
        // A read's own answer may show any state that it makes.
        let keeps_all = matches!(self.operation(caller).request(), Some(Request::Read(_)));
        let has_invariants = self.learner.has_invariants();
        let mut activity = Activity::default();
        let mut saved_wal: Option<PathBuf> = None;
        let mut commits = 0;
        loop {
            let started = Instant::now();
            let (stop, more) =
                self.scheduler.give_turn(caller, turn, self.disk.paths(), options)?;
            activity.append(more);
            if !matches!(stop, Stop::Committed) {
                // Paused inside a commit, the files may already hold more than readers can see.
                if let (Stop::Paused(_), Some(wal)) = (&stop, &saved_wal) {
                    let others = self.other_file_changes(caller, &activity);
                    drop(self.learn_state(caller, Some(wal), others)?);
                    self.publish(caller);
                }
                return Ok((stop, activity));
            }
            turn = Turn::Resume;
            commits += 1;
            // Its time in the background is not that of a call.
            if !caller.is_background() {
                options.timeout = options.timeout.saturating_sub(started.elapsed());
            }
            if options.timeout.is_zero() {
                return Ok((Stop::Stuck, activity));
            }
            if commits > MAX_EXAMINED_COMMITS && (keeps_all || has_invariants) {
                return Err(Error::Inconclusive(format!(
                    "one call made more than the limit of {MAX_EXAMINED_COMMITS} commits; give it less to do"
                )));
            }
            if keeps_all || commits <= STATES_PER_TURN {
                drop(self.learn_state(caller, None, self.other_file_changes(caller, &activity))?);
                self.publish(caller);
                continue;
            }
            if has_invariants {
                let contents =
                    self.learner.read(&mut self.disk, None, self.ledger.latest_image())?;
                self.recorder.record_all(self.learner.broken_invariants(&contents));
            }
            if options.until.is_some() {
                saved_wal = Some(self.disk.save_wal()?);
            }
            options.stops_at_commits = has_invariants || options.until.is_some();
        }
    }

    /// Returns how the turn stopped.
    pub fn record(&mut self, caller: Caller, (stop, activity): Segment) -> Result<Stop> {
        let shares_process = self.setup.capabilities.shares_process;
        let is_users_code = is_users_code(self.setup, caller, self.operation(caller));
        // Alone, our own commit or checkpoint shows all that it does. An open or a close may not.
        let is_plain =
            !is_users_code && activity.only_writes() && !self.state().calls[&caller].overtaken;
        let written = |role| activity.effects.contains(&Effect::Wrote(role));
        let mut change = self.disk.observe_only(|role| !is_plain || written(role), written);
        if is_users_code {
            if !shares_process {
                self.disk.refuse_links()?;
            }
            self.disk.add_hidden_changes(&mut change);
        } else if self.scheduler.writers_in_children && shares_process {
            self.disk.keep_index_mapped(&mut change);
        }
        // Without tracing no write is seen.
        let others = self.other_file_changes(caller, &activity);
        let has_written = !self.setup.traced
            || (others != OtherFileChanges::WithCommitsOnly && !activity.other_changes.is_empty())
            || [Role::Db, Role::Wal, Role::Journal]
                .iter()
                .any(|role| change.changed[*role as usize]);
        // Not every way to write is traced, and a writer's bytes are not compared.
        let may_have_written =
            has_written || change.rewritten[Role::Db as usize] || !caller.is_reader();
        self.recorder.record(Observation::Ran(caller, activity, Box::new(change)));
        self.ledger.collect_image()?;
        let has_ended = matches!(stop, Stop::Done(_) | Stop::Quiet);
        match self.commits(caller) {
            Commits::Any if has_ended && may_have_written => {
                self.learn_final_state(caller, others)?
            }
            Commits::Any | Commits::One if has_written => {
                drop(self.learn_state(caller, None, others)?)
            }
            _ => {}
        }
        if has_ended {
            self.publish(caller);
        }
        Ok(stop)
    }

    fn other_file_changes(&self, caller: Caller, activity: &Activity) -> OtherFileChanges {
        match self.operation(caller) {
            operation
                if operation.named_write().is_some() && !activity.other_changes.is_empty() =>
            {
                OtherFileChanges::Any
            }
            Operation::Request(Request::Read(_)) | Operation::Settle => {
                OtherFileChanges::WithCommitsOnly
            }
            _ => OtherFileChanges::NotOwnFiles,
        }
    }

    fn learn_state(
        &mut self,
        caller: Caller,
        wal: Option<&Path>,
        others: OtherFileChanges,
    ) -> Result<Contents> {
        let contents = self.learner.read(&mut self.disk, wal, self.ledger.latest_image())?;
        if let Some(image) =
            self.learner.state(&contents, &self.disk, self.ledger.latest_image(), others)?
            && self.ledger.learn(caller, image, self.recorder.now())
            && self.learner.has_invariants()
        {
            self.recorder.record_all(self.learner.broken_invariants(&contents));
        }
        Ok(contents)
    }

    fn learn_final_state(&mut self, caller: Caller, others: OtherFileChanges) -> Result<()> {
        let contents = self.learn_state(caller, None, others)?;
        // A paused peer may have left its own change half made.
        let is_harmless = |other: &Caller| *other == caller || self.commits(*other) != Commits::Any;
        if !self.state().calls.keys().all(is_harmless) || self.ledger.latest_image().is_missing() {
            return Ok(());
        }
        // A server may leave the schema to its first request.
        let is_ready = self.operation(caller).request() != Some(&Request::Open)
            || self.setup.first_start.as_ref().is_some_and(|it| it.ends_with_open);
        if self.state().start.first && is_ready {
            self.recorder.record_all(self.learner.broken_invariants(&contents));
        }
        self.recorder.record_all(self.learner.damage(contents));
        Ok(())
    }

    fn publish(&mut self, caller: Caller) {
        self.recorder.record_all(self.ledger.publish(caller, self.recorder.now()));
    }
}
