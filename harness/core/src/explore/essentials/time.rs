//! What a reader that may lag adds to the essentials.

use super::experiment::{Chain, Rank};
use crate::catalogue::Profile;
use crate::catalogue::steps::{grow, open, open_reader};
use crate::evidence::beyond;
use crate::schedule::Action;
use std::time::Duration;

/// How many reads there are within the stated time. The ending of every case has the fewest.
const PACES: [u64; 2] = [8, 40];

/// After this, every earlier commit is due.
pub fn expiry(profile: &Profile) -> Option<Action> {
    profile.stale_for.map(|lag| Action::Clock(beyond(lag)))
}

/// A read just after a change may lag, so each experiment ends with one that may not.
pub fn with_expiry(profile: &Profile, mut chains: Vec<Chain>) -> Vec<Chain> {
    let Some(expiry) = expiry(profile) else { return chains };
    for Chain { before, experiments, .. } in &mut chains {
        for experiment in experiments {
            let mut actions = before.iter().chain(experiment.steps.iter().map(|step| &step.action));
            let last_read = actions.rfind(|action| action.is_read()).cloned();
            experiment.steps.push(expiry.clone().into());
            experiment.steps.extend(last_read.map(Into::into));
        }
    }
    chains
}

/// For a cache that each hit renews, and whose own time is well within the stated one.
pub fn steady_reads(profile: &Profile) -> Vec<Chain> {
    let Some(span) = profile.stale_for.map(beyond) else { return Vec::new() };
    let chain = |pace: u64| {
        let wait = Duration::from_millis((span.as_millis() as u64).div_ceil(pace));
        let mut steps = vec![open(), grow()];
        for _ in 0..pace {
            steps.push(Action::Clock(wait));
            steps.extend(profile.each_read(1));
        }
        Chain {
            rank: Rank::Fault,
            start: profile.usual_start(),
            before: [vec![open_reader(1)], profile.each_read(1)].concat(),
            between: Vec::new(),
            experiments: vec![steps.into()],
        }
    };
    PACES.map(chain).into()
}
