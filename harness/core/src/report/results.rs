//! Everything one run, or several shards of one, found and covered.

use super::grouping::covers;
use super::{Cause, Finding, Identity};
use crate::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use strum::{Display, IntoStaticStr, VariantArray};

const CASES_PER_ABANDONED: u64 = 10;

/// What a run concludes.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// No invariant broke, and enough ran for that to mean something.
    Pass,
    /// There is a new finding.
    Fail,
    /// The run shows neither.
    Inconclusive,
}

impl Verdict {
    /// As files and reports spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScenarioResult {
    pub index: u64,
    pub name: String,
    /// The headline of its first violation.
    pub failure: Option<String>,
    pub left_out: Option<String>,
    /// Steps that were skipped, and pause points that were not reached.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    pub name: String,
    pub reason: String,
    /// `None` if it no longer fails.
    pub identity: Option<Identity>,
    /// If its whole cause is accepted: what it shows today.
    pub cause: Option<Finding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepCoverage {
    /// Of the cases with at most one preemption, in all shards together.
    pub total: u64,
    pub covered: u64,
    /// Pause points left out because they commute with the peer's action.
    pub commuting: u64,
    /// Without them the sweep holds only the steps between calls.
    pub pauses: bool,
    pub preemptions: u8,
    /// Of the `total`, how many were extended with every further preemption.
    pub extended: u64,
    pub deeper_cases: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Essentials {
    pub run: u64,
    /// Of this shard. It is a guess until they are `planned`.
    pub total: u64,
    pub planned: bool,
    /// How many of those that ran paused a call where they meant to.
    pub windows: u64,
    /// How many meant to, and found the call taking another way even from a fresh start.
    pub missed: u64,
    /// A `--time` that would be enough for all.
    pub seconds_needed: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub backend: String,
    /// Why this backend was tested, if the user did not choose it.
    pub fallback: Option<String>,
    pub seconds: f64,
    pub seed: u64,
    /// The settings that all shards of one run share.
    pub plan: String,
    pub shard: (u64, u64),
    pub cases: u64,
    /// Those of the cases that were not essentials.
    pub further_cases: u64,
    pub steps: u64,
    pub abandoned: u64,
    pub read_followed_commit: bool,
    /// Whether the run needs such a read to count as a pass.
    pub explored: bool,
    pub interrupted: bool,
    pub seconds_to_first_finding: Option<f64>,
    pub seconds_to_last_essential: f64,
    /// How often each thing that could have happened did.
    pub step_kinds: BTreeMap<String, u64>,
    pub situations: BTreeMap<String, u64>,
    pub pause_points: BTreeMap<String, u64>,
    pub required: Vec<String>,
    pub essentials: Option<Essentials>,
    pub reads: String,
    /// Which reads are tested against which changes, in words.
    pub tested_against: String,
    /// The names of the program's own writes that have overlapped and been judged.
    pub raced_pairs: BTreeSet<[String; 2]>,
    /// Those that have been judged against a peer's write lock.
    pub met_lock: BTreeSet<String>,
    /// Two first starts have overlapped and been judged.
    pub raced_starts: bool,
    /// How many crashes the program has recovered from.
    pub crashes: u64,
    /// One of them was inside a write.
    pub crashed_write: bool,
    /// What differs between identical serial runs, and so is not compared.
    pub varying: BTreeSet<String>,
    /// How often each program was started cold, and why.
    #[serde(default)]
    pub starts: Vec<String>,
    pub sweep: Option<SweepCoverage>,
    pub scenarios: Vec<ScenarioResult>,
    pub accepted: Vec<Accepted>,
    pub notes: Vec<String>,
    /// Reasons why the run proves nothing.
    pub doubts: Vec<String>,
    /// One for each lead, from the earliest case that showed it.
    pub candidates: Vec<Finding>,
}

impl Results {
    pub fn is_accepted(&self, identity: &Identity) -> bool {
        self.accepted.iter().flat_map(|known| &known.identity).any(|known| known.explains(identity))
    }

    /// Whether it is a further symptom of an accepted cause.
    pub fn is_known(&self, finding: &Finding) -> bool {
        let is_covered = |known: &Finding| covers(known, finding);
        self.is_accepted(&finding.identity)
            || self.accepted.iter().flat_map(|known| &known.cause).any(is_covered)
    }

    pub fn causes(&self) -> Vec<Cause<'_>> {
        Cause::all(&self.findings())
    }

    /// The new findings, one for each identity, simplest first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut candidates: Vec<_> =
            self.candidates.iter().filter(|found| !self.is_known(found)).collect();
        candidates.sort_by_key(|found| {
            (!found.minimised, found.identity.needs.len(), found.steps, found.case, &found.identity)
        });
        let mut findings: Vec<&Finding> = Vec::new();
        for candidate in candidates {
            if !findings.iter().any(|kept| kept.identity.explains(&candidate.identity)) {
                findings.push(candidate);
            }
        }
        findings.sort_by_key(|found| found.kind());
        findings
    }

    pub fn offer(&mut self, finding: Finding) {
        match self.candidates.iter_mut().find(|known| known.lead == finding.lead) {
            Some(known) if known.case >= finding.case => *known = finding,
            Some(_) => {}
            None => self.candidates.push(finding),
        }
    }

    pub fn missed_situations(&self) -> Vec<&str> {
        self.situations.iter().filter(|(_, count)| **count == 0).map(|(name, _)| &**name).collect()
    }

    /// Coverage is judged on a whole run, never on one shard of it.
    pub fn all_doubts(&self) -> Vec<String> {
        let mut doubts = self.doubts.clone();
        if self.interrupted {
            doubts.push("the run was interrupted".into());
        }
        if let Some(Essentials { run, total, planned, seconds_needed, .. }) = self.essentials
            && (run < total || !planned)
            && doubts.is_empty()
            && self.findings().is_empty()
        {
            doubts.push(format!(
        "only {run} of {}{total} essentials ran, which is too few for a pass; all would take about \
         {seconds_needed} s. Run with --time {seconds_needed}s, or with no --time",
        if planned { "" } else { "about " }
    ));
        }
        if self.shard.1 > 1 || !doubts.is_empty() {
            return doubts;
        }
        if self.cases == self.abandoned {
            doubts.push("no case ran to its end".into());
        } else if self.abandoned * CASES_PER_ABANDONED > self.cases {
            doubts.push(format!(
                "{} of {} cases were abandoned, since a call did not return while a peer was in \
                 its way; more than one in {CASES_PER_ABANDONED} is too many for a pass",
                self.abandoned, self.cases
            ));
        } else if self.explored && !self.read_followed_commit {
            doubts.push("no read followed a commit".into());
        }
        let missed = self
            .required
            .iter()
            .filter(|name| self.situations.get(*name).is_none_or(|count| *count == 0));
        doubts.extend(missed.map(|name| format!("the required situation {name} was not reached")));
        doubts
    }

    pub fn verdict(&self) -> Verdict {
        match (self.findings().is_empty(), self.all_doubts().is_empty()) {
            (false, _) => Verdict::Fail,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Pass,
        }
    }

    /// Combines all the shards of one run. Each comes with the name of its folder.
    pub fn merge(mut shards: Vec<(String, Results)>) -> Result<Results> {
        shards.sort_by_key(|(_, shard)| shard.shard);
        let refuse = |reason: String| Err(Error::Usage(format!("cannot merge: {reason}")));
        let Some((first_name, first)) = shards.first() else {
            return refuse("no shard was given".into());
        };
        let (count, mut seen) = (first.shard.1, BTreeSet::new());
        for (name, shard) in &shards {
            if (&shard.plan, shard.shard.1) != (&first.plan, count) {
                let (ours, theirs) = (&first.plan, &shard.plan);
                return refuse(format!(
                    "these are not shards of one run\n  {first_name}: of {count}; {ours}\n  {name}: of {}; {theirs}",
                    shard.shard.1
                ));
            }
            if !seen.insert(shard.shard.0) {
                return refuse(format!("shard {}/{count} is given twice", shard.shard.0));
            }
        }
        if let Some(missing) = (1..=count).find(|index| !seen.contains(index)) {
            return refuse(format!("shard {missing}/{count} is missing"));
        }
        let whole = shards.into_iter().map(|(_, shard)| shard).reduce(Results::add);
        Ok(Results { shard: (1, 1), ..whole.expect("there is a first shard") })
    }

    fn add(mut self, other: Results) -> Results {
        self.cases += other.cases;
        self.further_cases += other.further_cases;
        self.steps += other.steps;
        self.seconds += other.seconds;
        self.abandoned += other.abandoned;
        self.read_followed_commit |= other.read_followed_commit;
        self.interrupted |= other.interrupted;
        for (ours, theirs) in [
            (&mut self.step_kinds, other.step_kinds),
            (&mut self.situations, other.situations),
            (&mut self.pause_points, other.pause_points),
        ] {
            for (name, count) in theirs {
                *ours.entry(name).or_default() += count;
            }
        }
        if let (Some(ours), Some(theirs)) = (&mut self.essentials, other.essentials) {
            ours.run += theirs.run;
            ours.total += theirs.total;
            ours.windows += theirs.windows;
            ours.missed += theirs.missed;
            ours.planned &= theirs.planned;
            ours.seconds_needed = ours.seconds_needed.max(theirs.seconds_needed);
        }
        match (&mut self.sweep, other.sweep) {
            (Some(ours), Some(theirs)) => {
                ours.covered += theirs.covered;
                ours.extended += theirs.extended;
                ours.deeper_cases += theirs.deeper_cases;
            }
            (ours, theirs) => *ours = ours.or(theirs),
        }
        self.raced_pairs.extend(other.raced_pairs);
        self.raced_starts |= other.raced_starts;
        self.crashes += other.crashes;
        self.crashed_write |= other.crashed_write;
        self.met_lock.extend(other.met_lock);
        self.varying.extend(other.varying);
        self.scenarios.extend(other.scenarios);
        self.scenarios.sort_by_key(|scenario| scenario.index);
        for (ours, theirs) in [
            (&mut self.notes, other.notes),
            (&mut self.doubts, other.doubts),
            (&mut self.starts, other.starts),
        ] {
            let new: Vec<_> = theirs.into_iter().filter(|line| !ours.contains(line)).collect();
            ours.extend(new);
        }
        other.candidates.into_iter().for_each(|finding| self.offer(finding));
        self
    }
}
