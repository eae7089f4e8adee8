//! The essentials: the experiments without which `check` does not pass. They are each read against
//! each kind of change between calls, one decisive action in each window of its trace, and each
//! fault of the contract.

mod changes;
mod experiment;
mod probes;
mod races;
mod sizes;
mod time;

pub use experiment::Chain;
pub use probes::{Probe, Probed, probes};
pub use races::decisive;
pub use sizes::learn_sizes;

use super::cost::Effort;
use crate::setup::Setup;

/// About how many experiments a read's windows give for each one in the set-up check, and how many
/// of them need a start of their own.
const EXPERIMENTS_PER_WINDOW: u64 = 3;
const STARTS_PER_WINDOW: u64 = 2;
const WRITER_WINDOWS: u64 = 8;

/// These come before any probe.
pub fn opening(setup: &Setup) -> Vec<Chain> {
    time::outlasted(setup, changes::opening(setup))
}

/// The most suspect first.
pub fn plan(setup: &Setup, probed: &[&Probed]) -> Vec<Chain> {
    let mut chains = changes::chains(setup, probed);
    chains.extend(races::chains(setup, probed));
    let mut chains = time::outlasted(setup, chains);
    chains.extend(time::steady_reads(setup));
    // Within a rank the calls take turns, so that each soon gets its most suspect windows.
    let mut turns = std::collections::BTreeMap::new();
    chains.sort_by_cached_key(|chain| {
        let call = chain
            .experiments
            .first()
            .and_then(|first| first.aim.as_ref().map(|_| first.steps[0].action.words()));
        (chain.rank, *turns.entry((chain.rank, call)).and_modify(|turn| *turn += 1).or_insert(0))
    });
    chains
}

/// How many experiments there will be and what they will take, before any trace is known.
pub fn guess(setup: &Setup) -> (u64, Effort) {
    let known = [opening(setup), changes::chains(setup, &[])].concat();
    let windows = setup.quiet_windows as u64;
    let races = if setup.pauses { windows * EXPERIMENTS_PER_WINDOW + WRITER_WINDOWS } else { 0 };
    let starts = probes(setup).len() as u64
        + if setup.pauses { windows * STARTS_PER_WINDOW + WRITER_WINDOWS } else { 0 };
    let unknown = Effort { opens: starts, reads: 3 * (races + starts), commits: races };
    let effort =
        known.iter().map(|chain| chain.effort(setup)).fold(unknown, |sum, part| sum + part);
    (known.iter().map(|chain| chain.experiments.len() as u64).sum::<u64>() + races, effort)
}
