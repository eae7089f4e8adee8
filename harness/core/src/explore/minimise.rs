//! Shrinks a concrete schedule to a fixed point while it shows the same symptom.

use super::candidates::{
    aimed_anew, fewer_actors, fewer_needs, fewer_pairs, fewer_steps, joined_commits, joined_times,
    resized, shorter_variants, simpler_steps, smaller_starts, without_first_cycle,
    without_preparation,
};
use super::reproduce::Target;
use crate::error::Result;
use crate::run::Runner;
use crate::schedule::{Schedule, Start, Step, Until};
use staleproof_intercept::Op;
use std::time::Instant;

/// A count, not a time, so that one failure always gives the same result.
const MAX_RUNS: usize = 1500;
const FEW_ROWS: usize = 12;

struct Minimiser<'a, 'r> {
    runner: &'a mut Runner<'r>,
    target: &'a Target,
    best: Schedule,
    /// The steps of `best` that did nothing.
    skipped: Vec<usize>,
    tried: Vec<Schedule>,
    /// The failure takes as many rows as it has, so no smaller start is worth a run.
    is_at_threshold: bool,
    deadline: Option<Instant>,
}

/// Also returns whether it got to the fixed point.
pub fn minimise(
    runner: &mut Runner,
    target: &Target,
    schedule: Schedule,
    deadline: Option<Instant>,
) -> Result<(Schedule, bool)> {
    let mut minimiser = Minimiser {
        runner,
        target,
        best: schedule.clone(),
        skipped: Vec::new(),
        tried: vec![schedule],
        is_at_threshold: false,
        deadline,
    };
    minimiser.is_at_threshold = minimiser.needs_its_rows()?;
    // Cheap and sweeping passes come first, and any success starts over.
    let passes: [fn(&Minimiser) -> Vec<Schedule>; 13] = [
        |it| vec![it.best.dropping(|index, _| it.skipped.contains(&index))],
        |it| joined_times(&it.best),
        |it| it.smaller_starts(),
        |it| fewer_steps(&it.best),
        |it| fewer_actors(&it.best),
        |it| fewer_needs(&it.best),
        |it| simpler_steps(&it.best),
        |it| fewer_pairs(&it.best),
        |it| without_first_cycle(&it.best),
        |it| joined_commits(&it.best),
        |it| shorter_variants(&it.best),
        |it| aimed_anew(without_preparation(&it.best)),
        |it| {
            if it.best.start.rows > FEW_ROWS { aimed_anew(it.smaller_starts()) } else { Vec::new() }
        },
    ];
    let mut improved = true;
    while std::mem::take(&mut improved) {
        for pass in passes {
            while minimiser.first_of(pass(&minimiser))? {
                improved = true;
            }
        }
    }
    minimiser.bisect_rows()?;
    let is_finished = !minimiser.must_stop();
    Ok((minimiser.best, is_finished))
}

impl Minimiser<'_, '_> {
    fn must_stop(&self) -> bool {
        self.tried.len() >= MAX_RUNS
            || self.runner.setup.halt.is_set()
            || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    fn with_rows(&mut self, rows: usize) -> Result<bool> {
        self.first_of([resized(&self.best, (rows, self.best.start.width))])
    }

    /// A pause among page reads may just have missed its page, so that tells nothing.
    fn needs_its_rows(&mut self) -> Result<bool> {
        let among_pages = |step: &Step| matches!(step.until, Some(Until::Point(point)) if point.event.op == Op::Read);
        let rows = self.best.start.rows;
        Ok(rows > FEW_ROWS
            && !self.best.steps.iter().any(among_pages)
            && !self.with_rows(rows - 2)?)
    }

    fn smaller_starts(&self) -> Vec<Schedule> {
        let mut starts = if self.is_at_threshold { Vec::new() } else { smaller_starts(&self.best) };
        // Only rows have a width.
        starts
            .retain(|it| self.runner.setup.has_rows() || it.start.width == Start::default().width);
        starts
    }

    fn bisect_rows(&mut self) -> Result<()> {
        let mut too_few =
            if self.is_at_threshold { self.best.start.rows.saturating_sub(2) } else { FEW_ROWS };
        while self.best.start.rows > too_few + 1 {
            let middle = too_few.midpoint(self.best.start.rows);
            if !self.with_rows(middle)? {
                too_few = middle;
            }
        }
        Ok(())
    }

    /// Adopts the first candidate that still fails.
    fn first_of(&mut self, candidates: impl IntoIterator<Item = Schedule>) -> Result<bool> {
        for candidate in candidates {
            if self.must_stop() {
                break;
            }
            if candidate.steps.is_empty() || self.tried.contains(&candidate) {
                continue;
            }
            let shown = self.target.shown_by(self.runner, &candidate)?;
            self.tried.push(candidate);
            if let Some(shown) = shown {
                (self.best, self.skipped) = shown;
                if !self.tried.contains(&self.best) {
                    self.tried.push(self.best.clone());
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}
