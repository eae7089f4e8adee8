//! What a reader that may lag adds to the essentials.

use super::experiment::{Chain, Experiment, Rank};
use crate::evidence::beyond;
use crate::explore::scenes::{grow, open_reader, usual_start};
use crate::schedule::{Action, Step, broad_read};
use crate::setup::Setup;
use staleproof_model::Request;
use std::time::Duration;

/// How many reads there are within the stated time. The ending of every case has the fewest.
const PACES: [u64; 2] = [8, 40];

/// After this, every earlier commit is due.
pub fn expiry(setup: &Setup) -> Option<Action> {
    setup.contract.stale_for.map(|lag| Action::Clock(beyond(lag)))
}

/// A read just after a change may lag, so each experiment ends with one that may not.
pub fn outlasted(setup: &Setup, mut chains: Vec<Chain>) -> Vec<Chain> {
    let Some(expiry) = expiry(setup) else { return chains };
    for Chain { before, experiments, .. } in &mut chains {
        for Experiment { steps, .. } in experiments {
            let mut actions = before.iter().chain(steps.iter().map(|step| &step.action));
            let read = actions
                .rfind(|action| matches!(action, Action::Reader(_, Request::Read(_))))
                .cloned();
            steps.extend([expiry.clone()].into_iter().chain(read).map(Step::from));
        }
    }
    chains
}

/// For a cache that each hit renews, and whose own time is well within the stated one.
pub fn steady_reads(setup: &Setup) -> Vec<Chain> {
    let Some(span) = setup.contract.stale_for.map(beyond) else { return Vec::new() };
    let reads: Vec<_> =
        setup.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind))).collect();
    let chain = |pace: u64| {
        let part = Action::Clock(Duration::from_millis((span.as_millis() as u64).div_ceil(pace)));
        let steady = (0..pace).flat_map(|_| [part.clone()].into_iter().chain(reads.clone()));
        let steps: Vec<_> = [Action::open_writer(1), grow()].into_iter().chain(steady).collect();
        let before = [open_reader(1)].into_iter().chain(reads.clone()).collect();
        Chain {
            rank: Rank::Fault,
            start: usual_start(setup),
            before,
            between: Vec::new(),
            experiments: vec![steps.into()],
        }
    };
    PACES.map(chain).into()
}
