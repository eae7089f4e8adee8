//! The essentials: the experiments without which `check` does not pass. They are each read against
//! each kind of change between calls, one decisive action in each window of its trace, and each
//! fault of the contract.
//!
//! Planning is a pure function of the backend's profile and the traces of its probes.

mod between_calls;
mod crashes;
mod experiment;
mod inside_calls;
mod probes;
mod races;
#[cfg(test)]
mod tests;
mod time;

pub use experiment::{Chain, Rank};
pub use probes::{Probe, ProbeRun, probe_at_size};

use super::cost::Effort;
use crate::catalogue::Profile;
use crate::schedule::Action;

/// About how many experiments a read's windows give for each one in the set-up check, and how many
/// of them need a start of their own.
const EXPERIMENTS_PER_WINDOW: u64 = 3;
const STARTS_PER_WINDOW: u64 = 2;
const WRITER_WINDOWS: u64 = 8;

/// These come before any probe.
pub fn opening(profile: &Profile) -> Vec<Chain> {
    if profile.has_only_first_start() {
        return Vec::new();
    }
    time::with_expiry(profile, between_calls::opening(profile))
}

pub fn probes(profile: &Profile) -> Vec<Probe> {
    let mut all = if profile.has_only_first_start() { Vec::new() } else { probes::probes(profile) };
    for probe in [races::probes(profile), crashes::probes(profile)].concat() {
        if all.iter().all(|known| (known.start, &known.actions) != (probe.start, &probe.actions)) {
            all.push(probe);
        }
    }
    all
}

/// The most suspect first.
pub fn plan(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    if profile.has_only_first_start() {
        return in_order(crashes::chains(profile, runs));
    }
    let mut chains = between_calls::chains(profile, runs);
    chains.extend(inside_calls::chains(profile, runs));
    let mut chains = time::with_expiry(profile, chains);
    chains.extend(time::steady_reads(profile));
    chains.extend(races::chains(profile, runs));
    chains.extend(crashes::chains(profile, runs));
    in_order(chains)
}

/// Within a rank the paused calls take turns, so that each soon gets its most suspect windows.
fn in_order(chains: Vec<Chain>) -> Vec<Chain> {
    let mut earlier: Vec<(_, Option<Action>)> = Vec::new();
    let mut ranked = Vec::new();
    for chain in chains {
        let group = (chain.rank, chain.paused_call().cloned());
        let turn = earlier.iter().filter(|other| **other == group).count();
        earlier.push(group);
        ranked.push((turn, chain));
    }
    ranked.sort_by_key(|(turn, chain)| (chain.rank, *turn));
    ranked.into_iter().map(|(_, chain)| chain).collect()
}

/// How many experiments there will be and what they will take, before any probe has run. The reads
/// had so many `windows` in the set-up check.
pub fn guess(profile: &Profile, windows: u64) -> (u64, Effort) {
    let mut experiments = 0;
    let mut starts = 0;
    if profile.pauses {
        experiments = windows * EXPERIMENTS_PER_WINDOW + WRITER_WINDOWS;
        starts = 1 + probes(profile).len() as u64 + windows * STARTS_PER_WINDOW + WRITER_WINDOWS;
        let of_own_writes = races::guess(profile) + crashes::guess(profile);
        experiments += of_own_writes;
        starts += 2 * of_own_writes;
    }
    let mut effort =
        Effort { opens: starts, reads: 3 * (experiments + starts), commits: experiments };
    for chain in [opening(profile), between_calls::chains(profile, &[])].concat() {
        experiments += chain.experiments.len() as u64;
        effort = effort + chain.effort(profile);
    }
    (experiments, effort)
}
