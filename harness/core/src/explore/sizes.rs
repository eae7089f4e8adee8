//! Finds the sizes at which a read changes its way of reading, as it does when it begins to page.

use crate::catalogue::steps::open_reader;
use crate::error::Result;
use crate::evidence::{Stage, beyond, stages, traces};
use crate::run::{Case, Runner};
use crate::schedule::{Action, Edit, SEVERAL_PAGES, Schedule, Start, broad_read, values};
use staleproof_model::{Read, ReadKind};
use std::time::{Duration, Instant};

const LADDER: [usize; 3] = [100, 1000, 20_000];
/// A read that takes longer has its size found to within an eighth, and not exactly.
const QUICK: Duration = Duration::from_millis(300);

/// One open reader, and a table whose size is changed under it.
struct Table<'c, 'a> {
    case: Case<'c, 'a>,
    rows: usize,
    /// How long the last commit took for each row.
    per_row: Duration,
}

/// For each read that has such a size: one row more than the least.
pub fn learn_sizes(runner: &mut Runner, notes: &mut Vec<String>) -> Result<Vec<(ReadKind, usize)>> {
    let setup = runner.setup;
    if !setup.has_rows() && setup.effects.growers.is_empty() {
        notes.push(
            "large tables were not tried: that takes `put`, or a [[write]] in SQL with an INSERT"
                .into(),
        );
        return Ok(Vec::new());
    }
    let (mut small, reads) = (SEVERAL_PAGES.rows, &setup.contract.reads);
    let steps = [Action::open_writer(1), open_reader(1)]
        .into_iter()
        .chain(reads.iter().map(|kind| Action::read(1, broad_read(*kind))));
    let schedule = Schedule {
        start: Start::sized(small, Start::default().width),
        steps: steps.map(Into::into).collect(),
    };
    let mut table = Table { case: runner.begin(&schedule)?, rows: small, per_row: Duration::ZERO };
    table.case.skip_invariants();
    let mut unchanged = Vec::new();
    for kind in reads {
        unchanged.extend(table.way(*kind, small)?.map(|way| (*kind, way)));
    }
    let (mut changed, mut slowdown) = (Vec::new(), 1.0);
    for large in LADDER {
        // Without an index, `put` takes longer for each row as the table grows.
        let expected = table.per_row.mul_f64(slowdown * large as f64);
        if unchanged.is_empty() || expected > setup.timeout {
            if !unchanged.is_empty() {
                notes.push(format!(
                    "tables of over {small} rows were not tried: writing them is too slow"
                ));
            }
            break;
        }
        let earlier = table.per_row;
        table.resize(large)?;
        slowdown = (table.per_row.div_duration_f64(earlier.max(Duration::from_micros(1))))
            .clamp(1.0, 20.0);
        slowdown = if small == SEVERAL_PAGES.rows { 1.0 } else { slowdown };
        let per_row = table.per_row;
        for (kind, usual) in std::mem::take(&mut unchanged) {
            match table.way(kind, large)? {
                Some(way) if way == usual => unchanged.push((kind, usual)),
                Some(_) => changed.push((kind, usual, small, large)),
                None => notes.push(format!(
                    "{kind} gave no answer on {large} rows, so larger tables were not tried"
                )),
            }
        }
        (small, table.per_row) = (large, per_row);
    }
    let mut learnt = Vec::new();
    for (kind, usual, mut small, mut large) in changed {
        // A table that only grows cannot be searched by halves.
        let mut precision = if setup.has_rows() && !setup.is_append_only() { 1 } else { large };
        while large - small > precision {
            let (middle, started) = (small.midpoint(large), Instant::now());
            if table.way(kind, middle)?.as_ref() == Some(&usual) {
                small = middle;
            } else {
                large = middle;
            }
            precision =
                if started.elapsed() > QUICK && setup.pace.reads.seconds() > QUICK.as_secs_f64() {
                    large / 8
                } else {
                    1
                };
        }
        learnt.push((kind, large + 1));
    }
    table.case.into_observations()?;
    Ok(learnt)
}

impl Table<'_, '_> {
    /// Always commits something, so that every read that follows finds its caches out of date.
    fn resize(&mut self, rows: usize) -> Result<()> {
        let added = (self.rows..rows).chain([0]).map(|index| Edit::put(values::id(index)));
        let edits: Vec<_> =
            added.chain((rows..self.rows).map(|index| Edit::Delete(values::id(index)))).collect();
        let (count, started) = (edits.len() as u32, Instant::now());
        let (growers, times) = (&self.case.setup.effects.growers, edits.len());
        if growers.len() > 1 && times > 2 {
            for name in growers {
                self.case.perform(
                    Action::commit(
                        1,
                        vec![Edit::Named { name: name.clone(), times, number: None }],
                    )
                    .into(),
                )?;
            }
        } else {
            self.case.perform(Action::commit(1, edits).into())?;
        }
        (self.rows, self.per_row) = (rows, started.elapsed() / count);
        Ok(())
    }

    /// The stages of the read at this size, unless it gives no answer.
    fn way(&mut self, kind: ReadKind, rows: usize) -> Result<Option<Vec<Stage>>> {
        self.resize(rows)?;
        let before = self.case.observations().len();
        if let Some(lag) = self.case.setup.contract.stale_for {
            self.case.perform(Action::Clock(beyond(lag)).into())?;
        }
        let read = match kind {
            ReadKind::Get => Read::Get((0..rows).map(values::id).collect()),
            _ => broad_read(kind),
        };
        self.case.perform(Action::read(1, read).into())?;
        let reader = self.case.state().reader(1);
        let answered = reader.open && !reader.last_call_failed && !self.case.is_over();
        // The loading may have been done in the background.
        let since = self.case.observations().get(before).map_or(0, |first| first.at);
        let traces = traces(self.case.observations())
            .into_iter()
            .filter(|trace| trace.at >= since && trace.caller.is_reader());
        let way = |trace| stages(&trace).into_iter().map(|(stage, _)| stage);
        Ok(answered.then(|| traces.flat_map(way).collect()))
    }
}
