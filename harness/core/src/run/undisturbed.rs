//! The undisturbed runs that a restart after a crash is compared with. Each is made when it is
//! first needed, and repeated to learn what varies by itself.

use super::ProcessPool;
use super::recovery::{RecoveryEvidence, RecoveryVerdict, Whole};
use super::restart::{Task, restart};
use super::serial::DELAYS;
use crate::error::Result;
use crate::evidence::Crash;
use crate::image::Image;
use crate::process::Placeholders;
use crate::scratch::first_rows;
use crate::setup::Restart;
use serde_json::Value;
use staleproof_model::{Answer, Demand, Noise, Outcome, Visible, first_difference};
use std::sync::Arc;
use std::time::Duration;

/// What a restart costs in the cache, besides its answers.
const RESTART_BYTES: usize = 64 << 10;

pub struct UndisturbedRuns<'j, 'a> {
    pub pool: &'j mut ProcessPool<'a>,
    crash: &'j Crash,
    /// The state before the interrupted call.
    pub before: &'j Image,
    wholes: Vec<(Whole, Vec<Arc<Restart>>)>,
    noise: Noise,
}

impl<'j, 'a> UndisturbedRuns<'j, 'a> {
    pub fn new(pool: &'j mut ProcessPool<'a>, crash: &'j Crash, before: &'j Image) -> Self {
        UndisturbedRuns { pool, crash, before, wholes: Vec::new(), noise: Noise::default() }
    }

    fn run(&mut self, files: &Image, task: Task, delay: Duration) -> Result<Arc<Restart>> {
        restart(self.pool, files, task, delay).map(Arc::new)
    }

    pub fn task(&self, whole: Whole) -> Task<'j> {
        match (self.crash.write(), whole) {
            (Some(write), Whole::WithWrite) => Task::Write(write, 1),
            (Some(write), Whole::WithTwoWrites) => Task::Write(write, 2),
            _ => Task::Nothing,
        }
    }

    pub fn runs(&self, whole: Whole) -> &[Arc<Restart>] {
        self.wholes.iter().find(|(known, _)| *known == whole).map_or(&[], |(_, runs)| runs)
    }

    /// Makes sure that there are so many runs of it. Any beyond the usual delays is new.
    pub fn repeat(&mut self, whole: Whole, count: usize) -> Result<()> {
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
            outcomes.push(answer(
                first_rows(&end.image, table, self.pool.workspace.root.path())?.into(),
            ));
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
    pub fn matching(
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

    /// Whether the earlier runs of each whole could foretell its newest.
    pub fn is_steady(&mut self, demand: Demand) -> Result<bool> {
        let newest: Vec<_> = self.wholes.iter_mut().filter_map(|(_, runs)| runs.pop()).collect();
        self.learn_noise()?;
        for ((_, runs), newest) in self.wholes.iter().zip(newest) {
            let has_started = newest.rounds.iter().any(|round| round[0] == Outcome::Done);
            if has_started && !self.agree(&newest, &runs[0], demand)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The verdict on a restart that matches none of `wholes`.
    pub fn reject(
        &self,
        seen: &Restart,
        retry: Option<&Restart>,
        wholes: &[Whole],
        demand: Demand,
        evidence: RecoveryEvidence,
    ) -> Result<RecoveryVerdict> {
        let last_round = |restart: &Restart| self.shown(restart, restart.rounds.len() - 1);
        let (seen, mut dues) = (last_round(seen)?, Vec::new());
        for whole in wholes {
            dues.push((*whole, last_round(&self.runs(*whole)[0])?));
        }
        // What differs from the whole write is what it has left undone.
        let differs =
            |(_, due): &(_, Vec<Outcome>)| first_difference(&seen, due, demand, &self.noise);
        let index = dues.iter().rev().find_map(differs).unwrap_or_default();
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
