//! Tries the program's own writes, and keeps those that work, with the reads that show them.

use super::own_write::{Candidate, OwnWrite};
use super::trial::Trial;
use crate::{Error, Result};
use staleproof_core::answers::Variation;
use staleproof_core::preflight::{A_SECOND, Called, Rehearsal};
use staleproof_core::text::plural;
use staleproof_model::Outcome;
use std::collections::{BTreeMap, BTreeSet};

/// Each finds some of what varies, in every read.
const MAX_STEADYING_ROUNDS: usize = 5;

/// What trying the candidates has shown.
#[derive(Default)]
pub struct Tried {
    pub working: Vec<OwnWrite>,
    /// By name, why each of the others does not work.
    pub failures: BTreeMap<String, String>,
    /// The places of the reads whose answers some write changes.
    pub changed: BTreeSet<usize>,
    /// Those of them that are too like others to keep.
    pub surplus: BTreeSet<usize>,
}

impl Trial<'_> {
    /// Why the call is not a write that works.
    pub fn objection(&self, called: &Called) -> Option<String> {
        let wrote_nothing = || (!called.wrote).then(|| "it did not write to the database".into());
        self.failure(&called.outcome).or_else(wrote_nothing)
    }

    /// Makes them in a row, and then those again that may have needed a later one.
    pub fn try_own_writes(&mut self, candidates: &[Candidate]) -> Result<Tried> {
        (self.progress)(&format!("trying {}", plural(candidates.len(), "write")));
        let forms = candidates.iter().flat_map(Candidate::all_forms).collect();
        let mut rehearsal = self.rehearsal_with(forms)?;
        self.open(&mut rehearsal)?;
        let (mut tried, mut answers) = (Tried::default(), rehearsal.read_all()?);
        for candidate in candidates.iter().chain(candidates) {
            if tried.working.iter().any(|write| write.name == candidate.name) {
                continue;
            }
            match self.best_form(&mut rehearsal, candidate)? {
                Ok(form) => {
                    tried.failures.remove(&candidate.name);
                    tried.working.push(OwnWrite { name: candidate.name.clone(), ..form });
                }
                Err(reason) => {
                    tried.failures.entry(candidate.name.clone()).or_insert(reason);
                    continue;
                }
            }
            // A fresh server, since one that caches would hide the change.
            self.open(&mut rehearsal)?;
            let earlier = std::mem::replace(&mut answers, rehearsal.read_all()?);
            let is_changed = |read: &usize| {
                earlier[*read] != answers[*read]
                    && [&earlier, &answers].iter().any(|it| self.failure(&it[*read]).is_none())
            };
            tried.changed.extend((0..answers.len()).filter(is_changed));
        }
        Ok(tried)
    }

    /// The first that changes an answer a second time, or else the first that works at all.
    fn best_form(
        &self,
        rehearsal: &mut Rehearsal,
        candidate: &Candidate,
    ) -> Result<std::result::Result<OwnWrite, String>> {
        let (mut working, mut first_objection) = (None, None);
        for form in candidate.all_forms() {
            let called = rehearsal.write(&form.name)?;
            if let Some(objection) = self.objection(&called) {
                first_objection.get_or_insert(objection);
                if matches!(called.outcome, Outcome::Crashed(_) | Outcome::Hung) {
                    self.open(rehearsal)?;
                }
                continue;
            }
            if candidate.forms.len() == 1 {
                return Ok(Ok(form));
            }
            let before = rehearsal.read_all()?;
            let again = rehearsal.write(&form.name)?;
            if self.objection(&again).is_none() && rehearsal.read_all()? != before {
                return Ok(Ok(form));
            }
            working.get_or_insert(form);
        }
        Ok(working.ok_or(first_objection.unwrap_or_default()))
    }

    /// Masks what varies by itself, and drops the reads for which that is not enough.
    pub fn steady_reads(&mut self) -> Result<()> {
        (self.progress)("looking for what varies by itself");
        let mut varying = BTreeSet::new();
        for _ in 0..MAX_STEADYING_ROUNDS {
            let (mut first, mut second) = (self.rehearsal()?, self.rehearsal()?);
            self.open(&mut first)?;
            let once = first.read_all()?;
            std::thread::sleep(A_SECOND);
            let again = first.read_all()?;
            drop(first);
            self.open(&mut second)?;
            let mut has_learnt = false;
            varying.clear();
            for then in [again, second.read_all()?] {
                for read in (0..once.len()).filter(|read| once[*read] != then[*read]) {
                    varying.insert(read);
                    has_learnt |= self.leave_out(&Variation::between(
                        &once[read],
                        &then[read],
                        &self.redactor,
                    ));
                }
            }
            if !has_learnt {
                break;
            }
        }
        self.drop_reads(|read| {
            varying.contains(&read).then(|| "its answer varies by itself".into())
        });
        Ok(())
    }

    /// Returns whether the draft now has writes of the program's own.
    pub fn keep_own_writes(&mut self, tried: Tried) -> bool {
        for (name, reason) in &tried.failures {
            self.remark(format!("left out the write {name}: {reason}"));
        }
        if tried.changed.is_empty() {
            if !tried.working.is_empty() {
                self.remark("left out the program's writes, since no read shows them".into());
            }
            return false;
        }
        self.drop_reads(|read| {
            if !tried.changed.contains(&read) {
                return Some("no write changes its answer".into());
            }
            tried.surplus.contains(&read).then(|| "its route has enough reads".into())
        });
        self.file.own_writes = tried.working;
        true
    }

    /// Each command that the user gave must work, and show in an answer.
    pub fn require_commands(&self, commands: &[Candidate], tried: &Tried) -> Result<()> {
        let failed =
            commands.iter().find_map(|command| tried.failures.get_key_value(&command.name));
        if let Some((name, reason)) = failed {
            return Err(Error::Inconclusive(format!(
                "no backend was written: `{name}` failed: {reason}\nCorrect that --write"
            )));
        }
        if !commands.is_empty() && tried.changed.is_empty() {
            return Err(Error::Inconclusive(
                "no backend was written: no --write changes an answer; give a read that shows what they write".into(),
            ));
        }
        Ok(())
    }
}
