//! Finds out whether a stale reader recovers by itself as time passes.

use crate::run::{Ending, Run, Runner};
use crate::schedule::{Action, Schedule};
use crate::text::span;
use staleproof_model::{Kind, Violation};
use std::time::Duration;

/// The round times that caches are given, in seconds.
const LADDER: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 86_400];

/// The steps up to a stale read, and that read.
struct StaleRead {
    schedule: Schedule,
    read: Action,
}

/// The line to add, if the answer comes right with time and not merely with more reads.
pub fn advice(runner: &mut Runner, run: &Run, violation: &Violation) -> Option<String> {
    if violation.kind != Kind::Stale
        || !runner.setup.traced
        || runner.setup.contract.stale_for.is_some()
    {
        return None;
    }
    let line = run.line(violation.at);
    let stale = StaleRead {
        schedule: Schedule { start: run.start, steps: run.steps[..=line.step].into() },
        read: run.steps[line.call].action.clone(),
    };
    // Each read of a command is a start, and most never recover.
    if !runner.setup.capabilities.is_persistent {
        runner
            .with_fast_clock(|runner| stale.first_right(runner, &[LADDER[LADDER.len() - 1]; 2]))?;
    }
    let spans: Vec<_> =
        [0].iter().chain(&LADDER).zip(LADDER).map(|(earlier, later)| later - earlier).collect();
    let (mut rung, had_skipped_ticks) =
        runner.with_fast_clock(|runner| stale.first_right(runner, &spans))?;
    if had_skipped_ticks {
        // Skipped ticks may have tripped a watchdog, whose restart empties any cache. A whole day of
        // ticks is tried only if the cache seemed to need it.
        let within_an_hour = &spans[..spans.len() - 1];
        let confirmed = stale.first_right(runner, &spans[..=rung]);
        (rung, _) = confirmed.or_else(|| stale.first_right(runner, within_an_hour))?;
    }
    if stale.first_right(runner, &vec![0; rung + 1]).is_some() {
        return None;
    }
    let lag = span(Duration::from_secs(LADDER[rung]));
    Some(format!(
        "It recovers by itself within {lag}. If that is intended, add under [contract]: stale_for = \"{lag}\""
    ))
}

impl StaleRead {
    /// Reads again after each of these numbers of seconds. Returns the place of the first read
    /// that is right, and whether a timeout ended late.
    fn first_right(&self, runner: &mut Runner, spans: &[u64]) -> Option<(usize, bool)> {
        let (mut schedule, known) = (self.schedule.clone(), self.schedule.steps.len());
        for span in spans {
            schedule.steps.push(Action::Clock(Duration::from_secs(*span)).into());
            schedule.steps.push(self.read.clone().into());
        }
        let was_shrinking = std::mem::replace(&mut runner.pool.is_shrinking, true);
        let later = runner.run_once(&schedule, Ending::Abrupt);
        runner.pool.is_shrinking = was_shrinking;
        // A reader that defeats the clock gets no advice.
        let later = later.ok()?;
        let right = later.placements.iter().filter(|(_, placed)| placed.fault.is_none());
        let step = right.map(|(at, _)| later.line(*at).step).find(|step| *step >= known)?;
        Some(((step - known) / 2, later.skipped_ticks))
    }
}
