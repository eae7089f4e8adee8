//! Starts the program on the files that a crash has left, and on the state before the interrupted
//! call, and has the model compare the two. It asks for no more runs than the verdict needs.

use super::recovery::{Recovery, RecoveryEvidence, RecoveryVerdict, Whole};
use super::restart::{Task, restart};
use super::serial::DELAYS;
use super::undisturbed::UndisturbedRuns;
use super::{ProcessPool, Run};
use crate::error::Result;
use crate::evidence::{self, Crash};
use crate::image::Image;
use crate::scratch::schema;
use crate::setup::{EndState, Restart};
use staleproof_model::{Demand, ErrorKind, Kind, Outcome, Violation};
use std::sync::Arc;
use std::time::Duration;

/// How long a server may take to repair things in the background, once it answers.
const BACKGROUND_REPAIR: Duration = Duration::from_millis(1200);

pub fn judge(pool: &mut ProcessPool, run: &mut Run) -> Result<()> {
    let Some(crash) = evidence::crash(&run.observations) else { return Ok(()) };
    let setup = pool.setup;
    let called = crash.call.as_ref().map_or(crash.first, |call| call.called);
    let Some(before) = &run.images[run.history.acknowledged_by(called - 1)] else { return Ok(()) };
    let is_batch =
        |(name, _)| setup.backend.writes.iter().any(|it| it.name == name && !it.is_atomic);
    let mut judge = Judge {
        undisturbed: UndisturbedRuns::new(pool, &crash, before),
        crash: &crash,
        left: &run.crashed_files[&crash.last],
        demand: if crash.write().is_some_and(is_batch) {
            Demand::Statuses
        } else {
            Demand::Answers
        },
        minds_invariants: run.violations.iter().all(|it| it.kind != Kind::Invariant),
    };
    let judged = judge
        .restart(Task::Nothing, Duration::ZERO)
        .and_then(|seen| Ok((judge.verdict(&seen)?, seen)));
    // Whatever the end of the run has interrupted looks like a failure.
    if setup.halt.is_set() {
        return Ok(());
    }
    let (verdict, restart) = judged?;
    let is_first_start = run.start.first;
    let recovery = Recovery { crash, restart, verdict, is_first_start };
    let (kind, message) = match &recovery.verdict {
        RecoveryVerdict::Right | RecoveryVerdict::TooVaried | RecoveryVerdict::NotRepeatable => {
            (None, String::new())
        }
        RecoveryVerdict::Damaged(problem) => (Some(Kind::Corrupt), problem.clone()),
        RecoveryVerdict::Wrong { subject: Some(_), .. }
            if recovery.crash.was_acknowledged()
                || (recovery.crash.call.is_none() && !is_first_start) =>
        {
            (Some(Kind::LostWrite), String::new())
        }
        _ => (Some(Kind::HalfDone), String::new()),
    };
    let (at, request) = (recovery.crash.last, Some(recovery.title()));
    run.violations.extend(kind.map(|kind| Violation { kind, at, request, message }));
    run.recovery = Some(recovery);
    Ok(())
}

struct Judge<'j, 'a> {
    undisturbed: UndisturbedRuns<'j, 'a>,
    crash: &'j Crash,
    /// The files that the crash has left.
    left: &'j Image,
    demand: Demand,
    /// No commit has broken one yet.
    minds_invariants: bool,
}

impl Judge<'_, '_> {
    fn restart(&mut self, task: Task, delay: Duration) -> Result<Arc<Restart>> {
        restart(self.undisturbed.pool, self.left, task, delay).map(Arc::new)
    }

    fn allowed(&self) -> &'static [Whole] {
        match self.crash.write() {
            None => &[Whole::WithoutWrite],
            Some(_) if self.crash.was_acknowledged() => &[Whole::WithWrite],
            Some(_) => &[Whole::WithoutWrite, Whole::WithWrite],
        }
    }

    /// Nobody tries again what was acknowledged.
    fn retry(&mut self) -> Result<Option<Arc<Restart>>> {
        if self.crash.write().is_none() || self.crash.was_acknowledged() {
            return Ok(None);
        }
        self.restart(self.undisturbed.task(Whole::WithWrite), Duration::ZERO).map(Some)
    }

    fn verdict(&mut self, seen: &Restart) -> Result<RecoveryVerdict> {
        let end = match &seen.end {
            Ok(end) => end,
            Err(problem) => return Ok(RecoveryVerdict::Damaged(problem.clone())),
        };
        let (allowed, mut retry) = (self.allowed(), None);
        // What is found while shrinking is confirmed afterwards, so it can do without the slowest runs.
        let most_runs =
            if self.undisturbed.pool.is_shrinking { DELAYS.len() - 1 } else { DELAYS.len() + 1 };
        for runs in 1..=most_runs {
            if let Some(whole) = self.undisturbed.matching(seen, allowed, runs, self.demand)? {
                return self.accept(seen, whole);
            }
            if runs == 1 {
                retry = self.retry()?;
            }
            let after_retry = &[Whole::WithWrite, Whole::WithTwoWrites];
            if let Some(retry) = retry.as_ref().filter(|_| seen.rounds[0][0] == Outcome::Done)
                && self.undisturbed.matching(retry, after_retry, runs, self.demand)?.is_some()
            {
                return Ok(self.soundness(retry));
            }
        }
        let whole_reply =
            self.undisturbed.runs(Whole::WithWrite).first().and_then(|run| run.reply.as_ref());
        if seen.rounds[0][0] == Outcome::Done && whole_reply.is_some_and(is_hard_failure) {
            return Ok(RecoveryVerdict::NotRepeatable);
        }
        if !self.undisturbed.pool.is_shrinking {
            if self.undisturbed.pool.setup.capabilities.is_persistent {
                let later = self.restart(Task::Nothing, BACKGROUND_REPAIR)?;
                if self.undisturbed.matching(&later, allowed, most_runs, self.demand)?.is_some() {
                    return Ok(self.soundness(&later));
                }
            }
            if !self.undisturbed.is_steady(self.demand)? {
                return Ok(RecoveryVerdict::TooVaried);
            }
        }
        let mut evidence = RecoveryEvidence::default();
        if let Ok(due) = &self.undisturbed.runs(allowed[allowed.len() - 1])[0].end {
            evidence.migrates = due.schema
                != schema(self.undisturbed.before, self.undisturbed.pool.workspace.root.path())?;
            evidence.has_new_schema = due.schema.objects == end.schema.objects;
        }
        self.undisturbed.reject(seen, retry.as_deref(), allowed, self.demand, evidence)
    }

    fn soundness(&self, restart: &Restart) -> RecoveryVerdict {
        match &restart.end {
            Err(problem) => RecoveryVerdict::Damaged(problem.clone()),
            Ok(end) => match end.broken_invariants.first() {
                // A first write may be what makes the schema.
                Some(broken)
                    if self.minds_invariants
                        && !(self.undisturbed.before.is_missing()
                            && self.crash.write().is_some()) =>
                {
                    RecoveryVerdict::BreaksInvariant(broken.clone())
                }
                _ => RecoveryVerdict::Right,
            },
        }
    }

    fn accept(&mut self, seen: &Restart, whole: Whole) -> Result<RecoveryVerdict> {
        if self.demand == Demand::Statuses && self.crash.was_acknowledged() && self.is_lost(seen)? {
            return self.undisturbed.reject(
                seen,
                None,
                &[Whole::WithWrite],
                Demand::Answers,
                RecoveryEvidence::default(),
            );
        }
        let has_left_something = |end: &EndState| {
            !end.image.has_pages_of(self.undisturbed.before)
                || self.crash.call.as_ref().is_some_and(|call| call.has_changed_other_files)
        };
        if whole == Whole::WithoutWrite
            && self.demand == Demand::Answers
            && seen.end.as_ref().is_ok_and(has_left_something)
            && let Some(retry) = self.retry()?
            && let Some(reply) = retry.reply.as_ref().filter(|reply| is_hard_failure(reply))
        {
            self.undisturbed.repeat(Whole::WithWrite, 1)?;
            let works_by_itself = !self.undisturbed.runs(Whole::WithWrite)[0]
                .reply
                .as_ref()
                .is_some_and(is_hard_failure);
            let is_there = self
                .undisturbed
                .matching(&retry, &[Whole::WithWrite], DELAYS.len(), Demand::Answers)?
                .is_some();
            if works_by_itself && !is_there {
                return Ok(RecoveryVerdict::BlocksRetry(reply.clone()));
            }
        }
        Ok(self.soundness(seen))
    }

    /// Whether the reads show nothing of a write that they do show otherwise.
    fn is_lost(&mut self, seen: &Restart) -> Result<bool> {
        let either = [Whole::WithWrite, Whole::WithoutWrite];
        Ok(self.undisturbed.matching(seen, &either, DELAYS.len(), Demand::Answers)?
            == Some(Whole::WithoutWrite))
    }
}

/// A clean refusal may come from a lease that has yet to run out.
fn is_hard_failure(reply: &Outcome) -> bool {
    match reply {
        Outcome::Done | Outcome::Answered(_) => false,
        Outcome::Failed(error) => error.kind != ErrorKind::Refused,
        _ => true,
    }
}
