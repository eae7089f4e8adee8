//! The catalogue's scripts, each on the reads that it is meant for.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::ProbeRun;
use crate::catalogue::steps::{grow, open, open_reader};
use crate::catalogue::{self, Profile, Reads, Script};
use crate::evidence::Trace;
use crate::schedule::{Action, Edit, Start};
use staleproof_intercept::Op;

/// A reader that took no snapshot in the set-up check is suspect before any probe has run.
pub fn opening(profile: &Profile) -> Vec<Chain> {
    if !profile.skips_snapshots {
        return Vec::new();
    }
    let (first, widest) = (&profile.each_read(1)[0], &profile.widest_read());
    let mut chains = Vec::new();
    // The plainest experiment of all gives the finding that is easiest to read.
    if first != widest && profile.has_rows {
        let plainest =
            Script::warm(profile, vec![vec![open(), Action::commit(1, vec![Edit::put("b")])]]);
        chains.push(chain(Script { start: Start::default(), ..plainest }, first, Rank::Cache));
    }
    chains.extend(scripts_on(profile, Reads::Cached, widest, Rank::Cache));
    chains.extend(scripts_on(profile, Reads::Each, widest, Rank::Cache));
    chains
}

/// Leaves out those of the opening.
pub fn chains(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    let mut chains = Vec::new();
    for read in &profile.each_read(1) {
        let is_widest = *read == profile.widest_read();
        let has_cache = has_cache(read, runs);
        if !(is_widest && profile.skips_snapshots) {
            let rank = if has_cache { Rank::Cache } else { Rank::Change };
            chains.extend(scripts_on(profile, Reads::Each, read, rank));
            if has_cache || is_widest {
                chains.extend(scripts_on(profile, Reads::Cached, read, rank));
            }
        }
        if is_widest {
            let rank = if has_cache && profile.is_persistent { Rank::Cache } else { Rank::Fault };
            chains.extend(before_renewals(read, runs, rank));
            chains.extend(scripts_on(profile, Reads::Widest, read, rank));
        }
    }
    if profile.is_persistent {
        chains.extend(profile.named_writes().into_iter().map(|write| write_alone(profile, write)));
    }
    chains
}

fn scripts_on(profile: &Profile, reads: Reads, read: &Action, rank: Rank) -> Vec<Chain> {
    let mut scripts = catalogue::scripts(profile);
    scripts.retain(|script| script.is_essential && script.reads == reads);
    scripts.into_iter().map(|script| chain(script, read, rank)).collect()
}

fn chain(script: Script, read: &Action, rank: Rank) -> Chain {
    let Script { start, mut before, changes, is_cold, .. } = script;
    let mut after = vec![read.clone()];
    if is_cold {
        after.insert(0, open_reader(1));
    } else {
        before.extend([open_reader(1), read.clone()]);
    }
    let experiments =
        changes.into_iter().map(|change| Experiment::from([change, after.clone()].concat()));
    Chain { rank, start, before, between: Vec::new(), experiments: experiments.collect() }
}

/// In a row, one write may hide what the next changes, or rename what a cache has stored. The
/// open writer keeps the commit out of the main file, and the second time undoes a write that toggles.
fn write_alone(profile: &Profile, write: Action) -> Chain {
    let experiment = Experiment::from([vec![write], profile.each_read(1)].concat());
    Chain {
        rank: Rank::Change,
        start: Start::default(),
        before: [vec![open(), open_reader(1)], profile.each_read(1)].concat(),
        between: Vec::new(),
        experiments: vec![experiment; 2],
    }
}

fn did(trace: &Trace, op: Op) -> bool {
    trace.points.iter().any(|point| point.event.op == op)
}

/// Each call of this read that directly follows another, after that other.
fn repeats<'a>(read: &'a Action, run: &'a ProbeRun) -> impl Iterator<Item = &'a [Trace]> {
    run.traces.windows(2).filter(move |pair| {
        pair[0].step + 1 == pair[1].step
            && pair.iter().all(|trace| run.actions[trace.step] == *read)
    })
}

/// Whether a repeat of this read answered without a snapshot, or looked at file times.
fn has_cache(read: &Action, runs: &[ProbeRun]) -> bool {
    let mut repeated = runs.iter().flat_map(|run| repeats(read, run)).map(|pair| &pair[1]);
    repeated
        .any(|trace| trace.snapshots.is_empty() || (did(trace, Op::Stat) && !did(trace, Op::Open)))
}

/// Some caches and pools renew themselves on every Nth call. A commit comes just before each
/// call that opened a file though the one before it did not.
fn before_renewals(read: &Action, runs: &[ProbeRun], rank: Rank) -> Vec<Chain> {
    let mut chains = Vec::new();
    for run in runs {
        for pair in
            repeats(read, run).filter(|pair| !did(&pair[0], Op::Open) && did(&pair[1], Op::Open))
        {
            let before = run.actions[..pair[1].step].into();
            let experiments = vec![vec![grow(), read.clone()].into()];
            chains.push(Chain { rank, start: run.start, before, between: Vec::new(), experiments });
        }
    }
    chains
}
