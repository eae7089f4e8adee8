//! Finds out whether a stale reader recovers by itself as time passes.

use crate::run::{Ending, Run, Runner};
use crate::schedule::{Action, Schedule};
use crate::text::span;
use staleproof_model::{Kind, Violation};
use std::time::Duration;

/// The round times that caches are given, in seconds.
const LADDER: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 86_400];

/// The line to add, if the answer comes right with time and not merely with more reads.
pub fn advice(runner: &mut Runner, run: &Run, violation: &Violation) -> Option<String> {
    if violation.kind != Kind::Stale
        || !runner.setup.traced
        || runner.setup.contract.stale_for.is_some()
    {
        return None;
    }
    let remembers = runner.setup.capabilities.remembers;
    let line = run.line(violation.at);
    let (steps, read) = (&run.steps[..=line.step], &run.steps[line.call].action);
    // The place of the first of the added reads that is right.
    let mut first_right = |spans: &[u64]| {
        let added =
            spans.iter().flat_map(|span| [Action::Clock(Duration::from_secs(*span)), read.clone()]);
        let schedule = Schedule {
            start: run.start,
            steps: steps.iter().cloned().chain(added.map(Into::into)).collect(),
        };
        let was_shrinking = std::mem::replace(&mut runner.cast.is_shrinking, true);
        // A reader that defeats the clock gets no advice.
        let later = runner.run_once(&schedule, Ending::Abrupt).ok();
        runner.cast.is_shrinking = was_shrinking;
        let later = later?;
        let right = later
            .placements
            .iter()
            .find(|(at, placed)| later.line(**at).step >= steps.len() && placed.fault.is_none())?;
        Some((later.line(*right.0).step - steps.len()) / 2)
    };
    // Each read of a command is a start, and most never recover.
    if !remembers {
        first_right(&[LADDER[LADDER.len() - 1]; 2])?;
    }
    let spans: Vec<_> =
        [0].iter().chain(&LADDER).zip(LADDER).map(|(earlier, later)| later - earlier).collect();
    let rung = first_right(&spans)?;
    let lag = span(Duration::from_secs(LADDER[rung]));
    first_right(&vec![0; rung + 1]).is_none().then(|| {
        format!("It recovers by itself within {lag}. If that is intended, add under [contract]: stale_for = \"{lag}\"")
    })
}
