//! Which write changes which read. A read that no write changes can show no fault.
//!
//! Nothing here depends on the order of the writes in the backend file.

use super::quiet::{QUIET, cycle};
use super::{Setup, SetupFailure, statements};
use crate::answers::difference::outline;
use crate::backend::How;
use crate::error::{Error, Result};
use crate::evidence::Observation;
use crate::run::{Case, Runner};
use crate::schedule::{Action, Schedule};
use crate::setup::Effects;
use crate::workload::WriterOutcome;
use staleproof_model::{Outcome, Request, StateId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The second shows which writes can be repeated.
const ROUNDS: usize = 2;

/// A write that changed the database, `None` for `put` and `delete`.
struct Change {
    write: Option<String>,
    before: StateId,
    after: StateId,
}

/// What the attempts at one write have shown.
#[derive(Default)]
struct Attempts {
    changes: usize,
    has_succeeded: bool,
    has_touched_files: bool,
    first_failure: Option<String>,
}

struct Learner<'a> {
    setup: &'a Setup,
    effects: Effects,
    attempts: BTreeMap<&'a str, Attempts>,
    /// The reads that some write changes, and those that a grower does, by their places.
    changed: BTreeSet<usize>,
    grown: BTreeSet<usize>,
    last_answers: Vec<Arc<Outcome>>,
    /// A write has broken an invariant or the files, or kept the write lock, which the search will report.
    has_finding: bool,
}

pub fn learn(setup: &Setup) -> std::result::Result<Effects, SetupFailure> {
    let names = setup.backend.writes.iter().map(|write| &*write.name);
    let mut learner = Learner {
        setup,
        effects: Effects::default(),
        attempts: names.map(|name| (name, Attempts::default())).collect(),
        changed: BTreeSet::new(),
        grown: BTreeSet::new(),
        last_answers: Vec::new(),
        has_finding: false,
    };
    let (mut runner, names) =
        (Runner::with_copies(setup)?, Vec::from_iter(learner.attempts.keys().copied()));
    learner.try_in_a_row(&mut runner, &names)?;
    // Another write may have stood in its way, or have hidden what it changes.
    for name in &names {
        let was_thwarted = learner.attempts[name].changes == 0;
        if names.len() > 1 && (was_thwarted || learner.unchanged_read().is_some()) {
            learner.try_in_a_row(&mut runner, &[name])?;
            if was_thwarted && learner.effects.effective.last().is_some_and(|last| last == name) {
                learner.effects.effective.rotate_right(1);
            }
        }
    }
    learner.conclude()
}

impl<'a> Learner<'a> {
    fn unchanged_read(&self) -> Option<usize> {
        (0..self.setup.contract.reads.len()).find(|read| !self.changed.contains(read))
    }

    /// Goes on for as long as a round lets one more write take effect, since one may need another.
    fn try_in_a_row(&mut self, runner: &mut Runner, names: &[&'a str]) -> Result<()> {
        let setup = self.setup;
        let start = if setup.has_rows() { QUIET } else { Default::default() };
        let mut case = runner.begin(&Schedule { start, steps: Vec::new() })?;
        let mut changes = Vec::new();
        if setup.has_rows() {
            for action in cycle(2, statements::every_edit()) {
                case.perform(action.into())?;
            }
            changes.push(Change { write: None, before: 0, after: case.settled() });
        }
        if names.iter().any(|name| matches!(setup.write(name), Some(How::Reader))) {
            case.perform(Action::Reader(1, Request::Open).into())?;
        }
        let mut rounds = Vec::new();
        loop {
            let known = self.effects.effective.len();
            let attempts = names.iter().map(|name| self.attempt(&mut case, name));
            rounds.push(attempts.collect::<Result<Vec<_>>>()?);
            if rounds.len() >= ROUNDS && self.effects.effective.len() == known {
                break;
            }
        }
        // Those to rely on come first: `put`, then the last round, which has all that it may need.
        changes.extend(rounds.into_iter().rev().flatten().flatten());
        changes.iter().try_for_each(|change| self.compare_answers(&case, change))
    }

    fn attempt(&mut self, case: &mut Case, name: &'a str) -> Result<Option<Change>> {
        if case.is_over() {
            return Ok(None);
        }
        let (before, seen) = (case.settled(), case.observations().len());
        case.perform(Action::write(2, name).into())?;
        let attempts = self.attempts.entry(name).or_default();
        for observed in &case.observations()[seen..] {
            match &observed.what {
                Observation::Ran(caller, activity, _) => {
                    attempts.has_touched_files |= !activity.points.is_empty();
                    self.has_finding |= caller.is_reader() && activity.keeps_write_lock();
                }
                Observation::Broke(_) | Observation::Corrupted(_) => self.has_finding = true,
                _ => {}
            }
        }
        match failure(case) {
            Some(reason) => drop(attempts.first_failure.get_or_insert(reason)),
            None => attempts.has_succeeded = true,
        }
        if case.settled() == before {
            return Ok(None);
        }
        attempts.changes += 1;
        if attempts.changes == 1 {
            self.effects.effective.push(name.into());
        }
        Ok(Some(Change { write: Some(name.into()), before, after: case.settled() }))
    }

    fn can_grow(&self, name: &str) -> bool {
        let inserts =
            regex::Regex::new(r"(?i)\b(insert|replace\s+into)\b").expect("a valid pattern");
        self.attempts[name].changes >= ROUNDS
            && matches!(self.setup.write(name), Some(How::Sql(sql)) if inserts.is_match(sql))
    }

    /// Each comparison starts the reader, so it is made only while it can tell something new.
    fn compare_answers(&mut self, case: &Case, change: &Change) -> Result<()> {
        let reads = &self.setup.contract.reads;
        let grower =
            change.write.as_ref().filter(|name| !self.setup.has_rows() && self.can_grow(name));
        let needs_grower = grower.is_some() && self.grown.len() < reads.len();
        if self.unchanged_read().is_none() && !needs_grower {
            return Ok(());
        }
        let earlier = case.clean_answers(change.before)?;
        self.last_answers = case.clean_answers(change.after)?;
        for (read, (earlier, later)) in earlier.iter().zip(&self.last_answers).enumerate() {
            // A read that now fails shows no data that could be stale or torn.
            if earlier == later || !matches!(**later, Outcome::Answered(_)) {
                continue;
            }
            if self.changed.insert(read)
                && let Some(write) = &change.write
            {
                self.effects.changing.push((reads[read], write.clone()));
            }
            if let Some(write) = grower
                && self.grown.insert(read)
                && !self.effects.growers.contains(write)
            {
                self.effects.growers.push(write.clone());
            }
        }
        Ok(())
    }

    fn conclude(self) -> std::result::Result<Effects, SetupFailure> {
        let setup = self.setup;
        for (name, attempts) in &self.attempts {
            if let (false, Some(reason)) =
                (attempts.has_succeeded || self.has_finding, &attempts.first_failure)
            {
                let problem =
                    format!("the [[write]] named {name:?} fails on a quiet database: {reason}");
                let error =
                    if setup.is_own_write(name) { Error::Inconclusive } else { Error::Usage };
                return Err(SetupFailure::Unwritable((*name).into(), error(problem)));
            }
            let is_command = matches!(setup.write(name), Some(How::Run(_)));
            if is_command
                && attempts.changes == 0
                && !attempts.has_touched_files
                && !self.has_finding
            {
                return Err(Error::Inconclusive(format!(
                    "the [[write]] named {name:?} never reaches the copy of the database, so it would test nothing. Make it use the same database as the reader, or the path that it is given as {{db}}"
                )).into());
            }
        }
        let (Some(read), false) = (self.unchanged_read(), self.has_finding) else {
            return Ok(self.effects);
        };
        let keys = if setup.backend.writes.is_empty() {
            "`put` and `delete` change"
        } else {
            "some [[write]] changes"
        };
        let answer =
            self.last_answers.get(read).map(|answer| outline(answer, &setup.backend.redactor));
        let unchanged = (0..setup.contract.reads.len()).filter(|read| !self.changed.contains(read));
        Err(SetupFailure::Insensitive(
            unchanged.collect(),
            format!(
                "the answer to `{}` does not vary with the writes, so it can show no fault. Check that {keys} it. The last time it was:\n  {}",
                setup.contract.reads[read],
                answer.unwrap_or("not asked, since no write changed the database".into())
            ),
        ))
    }
}

/// Why the last step did not succeed.
fn failure(case: &Case) -> Option<String> {
    let redactor = &case.setup.backend.redactor;
    match &case.observations().last()?.what {
        Observation::Wrote(_, WriterOutcome::Done)
        | Observation::Replied(_, Outcome::Done | Outcome::Answered(_)) => None,
        Observation::Wrote(_, WriterOutcome::Rejected(reason) | WriterOutcome::Failed(reason))
        | Observation::Skipped(reason) => Some(redactor.message(reason)),
        Observation::Replied(_, outcome) => Some(outline(outcome, redactor)),
        _ => Some(format!(
            "it met a lock, or did not end within the `timeout` of {:.0?}",
            case.setup.timeout
        )),
    }
}
