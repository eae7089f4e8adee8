//! Tells a cache that expires from an answer that stays stale.

use crate::catalogue::steps::{cycle, grow, open_reader};
use crate::error::Result;
use crate::evidence::beyond;
use crate::run::{Ending, Runner};
use crate::schedule::{Action, Schedule};
use crate::setup::Setup;
use staleproof_model::Kind;
use std::time::Duration;

/// In seconds. An answer that is stale for longer is more likely a fault than a design.
const LIFETIMES: [u64; 8] = [1, 2, 5, 10, 30, 60, 120, 300];

/// The shortest usual span after which a stale answer is right again. `None` if no answer is stale,
/// or if time does not mend it.
pub fn cache_lifetime(setup: &Setup) -> Result<Option<Duration>> {
    if !setup.capabilities.is_persistent || !setup.traced || !setup.has_writes() {
        return Ok(None);
    }
    let (profile, mut runner) = (setup.profile(), Runner::new(setup)?);
    let mut writes: Vec<_> = profile.named_writes().into_iter().map(|write| vec![write]).collect();
    if setup.has_rows() {
        writes.push(cycle(grow()));
    }
    let mut is_stale_after = |wait: Option<Duration>| -> Result<bool> {
        let mut steps = [vec![open_reader(1)], profile.each_read(1)].concat();
        for write in &writes {
            steps.extend(write.clone());
            steps.extend(wait.map(Action::Clock));
            steps.extend(profile.each_read(1));
        }
        let schedule = Schedule::new(profile.usual_start(), steps);
        let run = runner.with_fast_clock(|runner| runner.run(&schedule, Ending::Abrupt))?;
        Ok(run.violations.iter().any(|it| matches!(it.kind, Kind::Stale | Kind::Torn)))
    };
    if !is_stale_after(None)? {
        return Ok(None);
    }
    for lifetime in LIFETIMES.map(Duration::from_secs) {
        if !is_stale_after(Some(beyond(lifetime)))? {
            return Ok(Some(lifetime));
        }
    }
    Ok(None)
}
