//! Tells a cache that expires from an answer that stays stale.

use crate::catalogue::steps::{cycle, grow, open_reader};
use crate::error::Result;
use crate::evidence::{Observation, beyond};
use crate::run::{Case, Ending, Runner};
use crate::schedule::{Action, Schedule};
use crate::setup::Setup;
use staleproof_model::Kind;
use std::time::Duration;

/// In seconds. An answer that is stale for longer is more likely a fault than a design.
const LIFETIMES: [u64; 9] = [0, 1, 2, 5, 10, 30, 60, 120, 300];

pub struct ExpiringCache {
    /// The shortest usual span after which the stale answers are right again.
    pub lifetime: Duration,
    /// The named writes after which an answer stays stale all the same.
    pub missed_writes: Vec<String>,
}

/// `None` if no answer is stale, or if time mends none.
pub fn expiring_cache(setup: &Setup) -> Result<Option<ExpiringCache>> {
    if !setup.capabilities.is_persistent || !setup.traced {
        return Ok(None);
    }
    let (profile, mut runner) = (setup.profile(), Runner::with_copies(setup)?);
    let named = profile.writes.iter().map(|it| (Some(&it.name), vec![profile.write(it)]));
    let mut writes: Vec<_> = named.collect();
    if setup.has_rows() {
        writes.push((None, cycle(grow())));
    }
    let reads = profile.each_read(1);
    let first_reads = [vec![open_reader(1)], reads.clone()].concat();

    // One start clears most programs.
    let in_a_row = writes.iter().flat_map(|(_, steps)| steps.iter().chain(&reads));
    let schedule =
        Schedule::new(profile.usual_start(), first_reads.iter().chain(in_a_row).cloned());
    let run = runner.run(&schedule, Ending::Abrupt)?;
    if !run.violations.iter().any(|it| matches!(it.kind, Kind::Stale | Kind::Torn)) {
        return Ok(None);
    }

    runner.pool.skips_ticks = true;
    let mut cache = ExpiringCache { lifetime: Duration::ZERO, missed_writes: Vec::new() };
    for (name, steps) in writes {
        let steps = [first_reads.clone(), steps, vec![Action::Clock(beyond(Duration::ZERO))]];
        let mut case = runner.begin(&Schedule::new(profile.usual_start(), steps.concat()))?;
        match time_until_right(&mut case, &reads)? {
            Some(lifetime) => cache.lifetime = cache.lifetime.max(lifetime),
            None => cache.missed_writes.extend(name.cloned()),
        }
    }
    Ok((!cache.lifetime.is_zero()).then_some(cache))
}

fn time_until_right(case: &mut Case, reads: &[Action]) -> Result<Option<Duration>> {
    let (right, mut waited) = (case.clean_answers(case.settled())?, Duration::ZERO);
    for lifetime in LIFETIMES.map(Duration::from_secs) {
        if lifetime > waited {
            case.perform(Action::Clock(lifetime - waited).into())?;
            waited = lifetime;
        }
        let mut is_right = true;
        for (read, right) in reads.iter().zip(&right) {
            let seen = case.observations().len();
            case.perform(read.clone().into())?;
            is_right &= (case.observations()[seen..].iter())
                .any(|it| matches!(&it.what, Observation::Replied(_, given) if *given == **right));
        }
        if is_right {
            return Ok(Some(lifetime));
        }
    }
    Ok(None)
}
