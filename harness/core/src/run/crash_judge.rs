//! Starts the program on the files that a crash has left, and on the state before the interrupted
//! call, and has the model compare the two. It asks for no more runs than the verdict needs.

use super::recovery::{Recovery, RecoveryEvidence, RecoveryVerdict, Whole};
use super::restart::{Task, restart};
use super::serial::DELAYS;
use super::{ProcessPool, Run};
use crate::error::Result;
use crate::evidence::{self, Crash};
use crate::image::Image;
use crate::process::Placeholders;
use crate::scratch::{first_rows, schema};
use crate::setup::Restart;
use serde_json::Value;
use staleproof_model::{
    Answer, Demand, ErrorKind, Kind, Noise, Outcome, Violation, Visible, first_difference,
};
use std::sync::Arc;
use std::time::Duration;

/// How long a server may take to repair things in the background, once it answers.
const BACKGROUND_REPAIR: Duration = Duration::from_millis(1200);
/// What a restart costs in the cache, besides its answers.
const RESTART_BYTES: usize = 64 << 10;

pub fn judge(pool: &mut ProcessPool, run: &mut Run) -> Result<()> {
    let Some(crash) = evidence::crash(&run.observations) else { return Ok(()) };
    let setup = pool.setup;
    let called = crash.call.as_ref().map_or(crash.first, |call| call.called);
    let Some(before) = &run.images[run.history.acknowledged_by(called - 1)] else { return Ok(()) };
    let is_batch =
        |(name, _)| setup.backend.writes.iter().any(|it| it.name == name && !it.is_atomic);
    let mut judge = Judge {
        pool,
        crash: &crash,
        before,
        left: &run.crashed_files[&crash.last],
        demand: if crash.write().is_some_and(is_batch) {
            Demand::Statuses
        } else {
            Demand::Answers
        },
        minds_invariants: run.violations.iter().all(|it| it.kind != Kind::Invariant),
        wholes: Vec::new(),
        noise: Noise::default(),
    };
    let judged = judge
        .run(judge.left, Task::Nothing, Duration::ZERO)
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
    pool: &'j mut ProcessPool<'a>,
    crash: &'j Crash,
    /// The state before the interrupted call.
    before: &'j Image,
    /// The files that the crash has left.
    left: &'j Image,
    demand: Demand,
    /// No commit has broken one yet.
    minds_invariants: bool,
    /// The undisturbed runs so far.
    wholes: Vec<(Whole, Vec<Arc<Restart>>)>,
    noise: Noise,
}

impl<'j> Judge<'j, '_> {
    fn run(&mut self, files: &Image, task: Task, delay: Duration) -> Result<Arc<Restart>> {
        restart(self.pool, files, task, delay).map(Arc::new)
    }

    fn task(&self, whole: Whole) -> Task<'j> {
        match (self.crash.write(), whole) {
            (Some(write), Whole::WithWrite) => Task::Write(write, 1),
            (Some(write), Whole::WithTwoWrites) => Task::Write(write, 2),
            _ => Task::Nothing,
        }
    }

    fn runs(&self, whole: Whole) -> &[Arc<Restart>] {
        self.wholes.iter().find(|(known, _)| *known == whole).map_or(&[], |(_, runs)| runs)
    }

    /// Makes sure that there are so many runs of it. Any beyond the usual delays is new.
    fn repeat(&mut self, whole: Whole, count: usize) -> Result<()> {
        let (setup, task) = (self.pool.setup, self.task(whole));
        while self.runs(whole).len() < count {
            let repeat = self.runs(whole).len();
            let key = (format!("{}{task:?}", self.before.digest()), repeat);
            let run = match (setup.restarts.get(&key), DELAYS.get(repeat)) {
                (Some(run), _) => run,
                (None, None) => self.run(self.before, task, Duration::ZERO)?,
                (None, Some(delay)) => {
                    let run = restart(self.pool, self.before, task, *delay)?;
                    let bytes = RESTART_BYTES + format!("{:?}", run.rounds).len();
                    setup.restarts.insert(key, run, bytes)
                }
            };
            match self.wholes.iter_mut().find(|(known, _)| *known == whole) {
                Some((_, runs)) => runs.push(run),
                None => self.wholes.push((whole, vec![run])),
            }
        }
        self.learn_noise()
    }

    fn learn_noise(&mut self) -> Result<()> {
        let mut noise = Noise::default();
        for (_, runs) in &self.wholes {
            for round in 0..runs[0].rounds.len() {
                let visible = |run: &Arc<Restart>| {
                    Ok(Visible { reads: self.shown(run, round)?, ..Visible::default() })
                };
                let visible = runs.iter().map(visible).collect::<Result<Vec<_>>>()?;
                noise.learn(&[], &visible.iter().collect::<Vec<_>>());
            }
        }
        self.noise = noise;
        Ok(())
    }

    /// Those of the first start's tables whose rows it rewrites, if the crash was inside that.
    fn altered_tables(&self) -> Option<&[String]> {
        let first = self.pool.setup.first_start.as_ref()?;
        (self.crash.write().is_none() && self.crash.call.is_some()).then_some(&first.altered_tables)
    }

    /// A round's outcomes. After a migration the schema and the altered tables count too, since
    /// later writes depend on them though no read may show them.
    fn shown(&self, restart: &Restart, round: usize) -> Result<Vec<Outcome>> {
        let mut outcomes = restart.rounds[round].clone();
        let (Some(tables), Ok(end)) = (self.altered_tables(), &restart.end) else {
            return Ok(outcomes);
        };
        let answer = |value: Value| {
            let fields = self.pool.setup.backend.patterns.fields(&value, &Placeholders::default());
            Outcome::Answered(Answer::Fields(fields))
        };
        let is_lasting = |name: &String| {
            let mut ends = self.runs(Whole::WithoutWrite).iter().flat_map(|run| &run.end);
            ends.all(|end| end.schema.objects.contains_key(name))
        };
        let mut objects: serde_json::Map<_, _> = end
            .schema
            .objects
            .iter()
            .filter(|(name, _)| is_lasting(name))
            .map(|(name, sql)| (name.clone(), sql.as_str().into()))
            .collect();
        objects.insert("user_version".into(), end.schema.user_version.into());
        outcomes.push(answer(objects.into()));
        for table in tables {
            outcomes.push(answer(first_rows(&end.image, table, self.pool.root.path())?.into()));
        }
        Ok(outcomes)
    }

    /// The names of what `shown` holds.
    fn subjects(&self) -> Vec<Option<String>> {
        let mut names: Vec<_> =
            self.pool.setup.contract.reads.iter().map(ToString::to_string).collect();
        if let Some(tables) = self.altered_tables() {
            names.push("the schema".into());
            names.extend(tables.iter().map(|table| format!("the table {table}")));
        }
        [None].into_iter().chain(names.into_iter().map(Some)).collect()
    }

    fn agree(&self, seen: &Restart, due: &Restart, demand: Demand) -> Result<bool> {
        for seen_round in 0..seen.rounds.len() {
            for due_round in 0..due.rounds.len() {
                let (seen, due) = (self.shown(seen, seen_round)?, self.shown(due, due_round)?);
                if first_difference(&seen, &due, demand, &self.noise).is_none() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The first of `wholes` that it matches, with so many runs of each.
    fn matching(
        &mut self,
        seen: &Restart,
        wholes: &[Whole],
        runs: usize,
        demand: Demand,
    ) -> Result<Option<Whole>> {
        for whole in wholes {
            self.repeat(*whole, runs)?;
            for due in self.runs(*whole) {
                if self.agree(seen, due, demand)? {
                    return Ok(Some(*whole));
                }
            }
        }
        Ok(None)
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
        self.run(self.left, self.task(Whole::WithWrite), Duration::ZERO).map(Some)
    }

    fn verdict(&mut self, seen: &Restart) -> Result<RecoveryVerdict> {
        let end = match &seen.end {
            Ok(end) => end,
            Err(problem) => return Ok(RecoveryVerdict::Damaged(problem.clone())),
        };
        let (allowed, mut retry) = (self.allowed(), None);
        // What is found while shrinking is confirmed afterwards, so it can do without the slowest runs.
        let most_runs = if self.pool.is_shrinking { DELAYS.len() - 1 } else { DELAYS.len() + 1 };
        for runs in 1..=most_runs {
            if let Some(whole) = self.matching(seen, allowed, runs, self.demand)? {
                return self.accept(seen, whole);
            }
            if runs == 1 {
                retry = self.retry()?;
            }
            let after_retry = &[Whole::WithWrite, Whole::WithTwoWrites];
            if let Some(retry) = retry.as_ref().filter(|_| seen.rounds[0][0] == Outcome::Done)
                && self.matching(retry, after_retry, runs, self.demand)?.is_some()
            {
                return Ok(self.soundness(retry));
            }
        }
        let whole_reply = self.runs(Whole::WithWrite).first().and_then(|run| run.reply.as_ref());
        if seen.rounds[0][0] == Outcome::Done && whole_reply.is_some_and(is_hard_failure) {
            return Ok(RecoveryVerdict::NotRepeatable);
        }
        if !self.pool.is_shrinking {
            if self.pool.setup.capabilities.is_persistent {
                let later = self.run(self.left, Task::Nothing, BACKGROUND_REPAIR)?;
                if self.matching(&later, allowed, most_runs, self.demand)?.is_some() {
                    return Ok(self.soundness(&later));
                }
            }
            if !self.is_steady()? {
                return Ok(RecoveryVerdict::TooVaried);
            }
        }
        let mut evidence = RecoveryEvidence::default();
        if let Ok(due) = &self.runs(allowed[allowed.len() - 1])[0].end {
            evidence.migrates = due.schema != schema(self.before, self.pool.root.path())?;
            evidence.has_new_schema = due.schema.objects == end.schema.objects;
        }
        self.reject(seen, retry.as_deref(), allowed, evidence)
    }

    /// Whether the earlier runs of each whole could foretell its newest.
    fn is_steady(&mut self) -> Result<bool> {
        let newest: Vec<_> = self.wholes.iter_mut().filter_map(|(_, runs)| runs.pop()).collect();
        self.learn_noise()?;
        for ((_, runs), newest) in self.wholes.iter().zip(newest) {
            let has_started = newest.rounds.iter().any(|round| round[0] == Outcome::Done);
            if has_started && !self.agree(&newest, &runs[0], self.demand)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn soundness(&self, restart: &Restart) -> RecoveryVerdict {
        match &restart.end {
            Err(problem) => RecoveryVerdict::Damaged(problem.clone()),
            Ok(end) => match end.broken_invariants.first() {
                // A first write may be what makes the schema.
                Some(broken)
                    if self.minds_invariants
                        && !(self.before.is_missing() && self.crash.write().is_some()) =>
                {
                    RecoveryVerdict::BreaksInvariant(broken.clone())
                }
                _ => RecoveryVerdict::Right,
            },
        }
    }

    fn accept(&mut self, seen: &Restart, whole: Whole) -> Result<RecoveryVerdict> {
        if self.demand == Demand::Statuses && self.crash.was_acknowledged() && self.is_lost(seen)? {
            self.demand = Demand::Answers;
            return self.reject(seen, None, &[Whole::WithWrite], RecoveryEvidence::default());
        }
        let has_left_something = |end: &crate::setup::EndState| {
            !end.image.has_pages_of(self.before)
                || self.crash.call.as_ref().is_some_and(|call| call.has_changed_other_files)
        };
        if whole == Whole::WithoutWrite
            && self.demand == Demand::Answers
            && seen.end.as_ref().is_ok_and(has_left_something)
            && let Some(retry) = self.retry()?
            && let Some(reply) = retry.reply.as_ref().filter(|reply| is_hard_failure(reply))
        {
            self.repeat(Whole::WithWrite, 1)?;
            let works_by_itself =
                !self.runs(Whole::WithWrite)[0].reply.as_ref().is_some_and(is_hard_failure);
            let is_there = self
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
        Ok(self.matching(seen, &either, DELAYS.len(), Demand::Answers)?
            == Some(Whole::WithoutWrite))
    }

    fn reject(
        &self,
        seen: &Restart,
        retry: Option<&Restart>,
        wholes: &[Whole],
        evidence: RecoveryEvidence,
    ) -> Result<RecoveryVerdict> {
        let last_round = |restart: &Restart| self.shown(restart, restart.rounds.len() - 1);
        let (seen, mut dues) = (last_round(seen)?, Vec::new());
        for whole in wholes {
            dues.push((*whole, last_round(&self.runs(*whole)[0])?));
        }
        // What differs from the whole write is what it has left undone.
        let differences = dues
            .iter()
            .rev()
            .filter_map(|(_, due)| first_difference(&seen, due, self.demand, &self.noise));
        let index = differences.into_iter().next().unwrap_or_default();
        let at_index = |outcomes: &[Outcome]| outcomes.get(index).cloned().unwrap_or(Outcome::Hung);
        Ok(RecoveryVerdict::Wrong {
            subject: self.subjects().swap_remove(index),
            seen: at_index(&seen),
            after_retry: retry.map(last_round).transpose()?.map(|outcomes| at_index(&outcomes)),
            allowed: dues.iter().map(|(whole, due)| (*whole, at_index(due))).collect(),
            evidence,
        })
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
