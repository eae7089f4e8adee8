//! Gathers what the model needs to judge each overlap of the program's own writes: serial runs, and
//! the answers to each read afterwards. It asks for no more of them than the verdict needs.

use super::race::{Race, RaceVerdict};
use super::serial::{DELAYS, SerialOrder};
use super::{ProcessPool, Run};
use crate::error::Result;
use crate::evidence::{Overlap, OverlappingWrite, overlaps};
use crate::image::Image;
use crate::reference::{CleanCopies, Reference, States};
use crate::scratch::{TableChanges, table_changes};
use crate::setup::SerialRun;
use serde_json::Value;
use staleproof_model::{
    Answer, Call, ErrorKind, Kind, Noise, Outcome, RacedWrite, ReplyRule, Tick, Violation, Visible,
    compare, serial_orders,
};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub fn judge(pool: &mut ProcessPool, run: &mut Run) -> Result<()> {
    let setup = pool.setup;
    for overlap in overlaps(&run.observations, &run.history.calls, |name| setup.is_own_write(name))
    {
        let judged = match Judge::new(pool, run, &overlap) {
            Some(judge) => judge.judge(),
            None => continue,
        };
        let race = match judged {
            Ok(Some(race)) => race,
            Err(error) if !setup.halt.is_set() => return Err(error),
            _ => continue,
        };
        if let RaceVerdict::Wrong { .. } = race.verdict {
            let request = Some(race.title());
            run.violations.push(Violation {
                kind: Kind::Race,
                at: race.ended(),
                request,
                message: String::new(),
            });
        }
        run.races.push(race);
    }
    run.violations.sort_by_key(|violation| violation.at);
    Ok(())
}

struct Order {
    indexes: Vec<usize>,
    steps: SerialOrder,
    /// Its runs so far, each with what callers see of it.
    runs: Vec<(Arc<SerialRun>, Visible)>,
}

struct Judge<'j, 'a> {
    pool: &'j mut ProcessPool<'a>,
    run: &'j Run,
    overlap: &'j Overlap,
    writes: Vec<RacedWrite>,
    /// Before the first write, and after the last.
    images: [&'j Image; 2],
    seen: Visible,
    orders: Vec<Order>,
    noise: Noise,
}

fn reply_rule(write: &OverlappingWrite, call: &Call) -> ReplyRule {
    match &call.outcome {
        Outcome::Failed(error) if error.kind == ErrorKind::Refused => ReplyRule::Refused,
        _ if call.lock_failure().is_some() => ReplyRule::TimedOut,
        _ if write.start.is_some() => ReplyRule::Status,
        _ if write.was_overtaken_after_commit || call.waits.has_waited => ReplyRule::Status,
        _ => ReplyRule::Whole,
    }
}

impl<'j, 'a> Judge<'j, 'a> {
    /// `None` if one of the writes has gone wrong in another way, or may be left half done.
    fn new(pool: &'j mut ProcessPool<'a>, run: &'j Run, overlap: &'j Overlap) -> Option<Self> {
        let (mut writes, mut seen) = (Vec::new(), Visible::default());
        for (index, write) in overlap.writes.iter().enumerate() {
            let OverlappingWrite { name, called, returned, .. } = write.clone();
            let call = run.call(returned)?;
            let reply = reply_rule(write, call);
            let is_wrong = |it: &Violation| {
                it.at == returned && matches!(it.kind, Kind::Locked | Kind::Error | Kind::Hang)
            };
            let is_batch =
                pool.setup.backend.writes.iter().any(|it| it.name == name && !it.is_atomic);
            let is_interrupted =
                write.was_split || matches!(reply, ReplyRule::TimedOut | ReplyRule::Refused);
            if run.violations.iter().any(is_wrong) || (is_batch && is_interrupted) {
                return None;
            }
            seen.replies.insert(index, call.outcome.clone());
            writes.push(RacedWrite { name, called, returned, reply });
        }
        // What a failed write has left out of sight may show in the next reply, as in a row's number.
        if writes.iter().any(|write| write.reply == ReplyRule::TimedOut) {
            for write in writes.iter_mut().filter(|write| write.reply == ReplyRule::Whole) {
                write.reply = ReplyRule::Status;
            }
        }
        let image_at = |moment: Tick| run.images[run.history.acknowledged_by(moment)].as_ref();
        let end = writes.iter().map(|write| write.returned).max()?;
        let images = [image_at(writes[0].called - 1)?, image_at(end)?];

        let mut indexes = serial_orders(&writes);
        // The likeliest is the order in which they returned, with none that timed out.
        indexes.sort_by_key(|order| {
            let timeouts =
                order.iter().filter(|index| writes[**index].reply == ReplyRule::TimedOut);
            (timeouts.count(), !order.is_sorted_by_key(|index| writes[*index].returned))
        });
        let harness_writer = if pool.setup.is_application(1) { 2 } else { 1 };
        let order = |indexes: Vec<usize>| Order {
            steps: SerialOrder::new(run, overlap, &indexes, harness_writer),
            indexes,
            runs: Vec::new(),
        };
        let orders = indexes.into_iter().map(order).collect();
        Some(Judge { pool, run, overlap, writes, images, seen, orders, noise: Noise::default() })
    }

    /// `None` if a serial run could not be finished.
    fn judge(mut self) -> Result<Option<Race>> {
        // What is found while shrinking is confirmed afterwards, so it can do without the longest delay.
        for repeat in 0..DELAYS.len() - usize::from(self.pool.is_shrinking) {
            for place in 0..self.orders.len() {
                let Some(serial) = self.orders[place].steps.cached_run(self.pool, repeat)? else {
                    return Ok(None);
                };
                let order = &self.orders[place].indexes;
                let replies = Visible { replies: replies(order, &serial), reads: Vec::new() };
                // Equal states give equal answers, so no reader need be started.
                if serial.image.digest() == self.images[1].digest()
                    && self.matches_replies(&replies)
                {
                    let changes = serial.changes.clone();
                    return Ok(Some(self.conclude(
                        RaceVerdict::Right { other_rows: Vec::new() },
                        changes,
                        serial,
                    )));
                }
                self.add_run(place, serial)?;
                self.learn_noise();
                if let Some(matched) = self.matching_order() {
                    return self.accept(matched).map(Some);
                }
            }
        }
        if !self.pool.is_shrinking {
            return self.recheck();
        }
        self.reject().map(Some)
    }

    /// The cached runs may be old, and must be able to foretell a new one.
    fn recheck(mut self) -> Result<Option<Race>> {
        let mut is_steady = true;
        for place in 0..self.orders.len() {
            let Some(serial) = self.orders[place].steps.run(self.pool, Duration::ZERO)? else {
                return Ok(None);
            };
            self.add_run(place, Arc::new(serial))?;
            let runs = &self.orders[place].runs;
            is_steady &=
                compare(&self.writes, &runs[runs.len() - 1].1, &runs[0].1, &self.noise).is_none();
        }
        self.learn_noise();
        match self.matching_order() {
            Some(matched) => self.accept(matched).map(Some),
            None if is_steady => self.reject().map(Some),
            None => {
                let serial = self.orders[0].runs[0].0.clone();
                Ok(Some(self.conclude(RaceVerdict::TooVaried, TableChanges::new(), serial)))
            }
        }
    }

    fn matches_replies(&self, serial: &Visible) -> bool {
        let seen = Visible { replies: self.seen.replies.clone(), reads: Vec::new() };
        compare(&self.writes, &seen, serial, &self.noise).is_none()
    }

    fn answers(&self, image: &Image) -> Result<Vec<Outcome>> {
        // The race's state and the serial ones are read alike, so a copy cannot make them differ.
        let reference = Reference::new(self.pool.setup, self.pool.workspace_with_copies());
        let states =
            States { rows: &self.run.rows, images: &[Some(image.clone())], vacuumed: false };
        let answers = CleanCopies::new(&reference, states).broad_answers(0)?;
        Ok(answers.iter().map(|answer| Outcome::clone(answer)).collect())
    }

    fn add_run(&mut self, place: usize, serial: Arc<SerialRun>) -> Result<()> {
        if self.seen.reads.is_empty() {
            self.seen.reads = self.answers(self.images[1])?;
        }
        let visible = Visible {
            replies: replies(&self.orders[place].indexes, &serial),
            reads: self.answers(&serial.image)?,
        };
        self.orders[place].runs.push((serial, visible));
        if self.orders.iter().all(|order| !order.runs.is_empty()) {
            self.relax_replies();
        }
        Ok(())
    }

    /// A write that took the lock more often than in any serial run has tried again, and may say so.
    /// Or else an event loop has run the other write in its turn, and either may have been overtaken.
    fn relax_replies(&mut self) {
        let seen = &self.overlap.writes;
        let serial_calls = |index: usize| {
            let calls = self
                .orders
                .iter()
                .flat_map(|order| order.indexes.iter().zip(&order.runs[0].0.calls));
            calls.filter(move |(made, _)| **made == index).map(|(_, call)| call)
        };
        let usual =
            |index| serial_calls(index).map(|call| call.transactions).max().unwrap_or_default();
        let has_more = |index: usize| seen[index].transactions > usual(index);
        let shares_turns = seen.iter().all(|write| write.process == seen[0].process)
            && (0..seen.len()).any(has_more);
        let someone_retried = seen.iter().map(|write| write.transactions).sum::<usize>()
            > (0..seen.len()).map(usual).sum();
        for (index, write) in self.writes.iter_mut().enumerate() {
            let may_differ = if shares_turns {
                someone_retried || serial_calls(index).any(|call| call.reads_after_commit)
            } else {
                has_more(index)
            };
            if may_differ && write.reply == ReplyRule::Whole {
                write.reply = ReplyRule::Status;
            }
        }
    }

    fn learn_noise(&mut self) {
        self.noise = Noise::default();
        for order in &self.orders {
            let runs: Vec<_> = order.runs.iter().map(|(_, visible)| visible).collect();
            self.noise.learn(&self.writes, &runs);
        }
    }

    fn matching_order(&self) -> Option<usize> {
        let matches = |(_, serial): &(_, Visible)| {
            compare(&self.writes, &self.seen, serial, &self.noise).is_none()
        };
        self.orders.iter().position(|order| order.runs.iter().any(matches))
    }

    fn changes(&self) -> Result<TableChanges> {
        table_changes(self.images[0], self.images[1], self.pool.workspace.root.path())
    }

    fn accept(mut self, place: usize) -> Result<Race> {
        let (serial, changes) = (self.orders[place].runs[0].0.clone(), self.changes()?);
        let other_rows = if self.overlap.is_race && !self.pool.is_shrinking {
            self.other_rows(&changes)?
        } else {
            Vec::new()
        };
        Ok(self.conclude(RaceVerdict::Right { other_rows }, changes, serial))
    }

    /// The tables whose rows no order leaves, with times and the like left aside.
    fn other_rows(&mut self, changes: &TableChanges) -> Result<Vec<String>> {
        let mut tables: Vec<_> = changes.keys().cloned().collect();
        for repeats in 1..=2 {
            for order in &self.orders {
                if tables.is_empty() {
                    return Ok(tables);
                }
                let mut runs = Vec::new();
                for repeat in 0..repeats {
                    runs.extend(order.steps.cached_run(self.pool, repeat)?);
                }
                tables.retain(|table| {
                    let serial: Vec<_> = runs.iter().map(|run| rows(&run.changes, table)).collect();
                    let mut noise = Noise::default();
                    noise.learn(&[], &serial.iter().collect::<Vec<_>>());
                    !serial
                        .iter()
                        .any(|serial| compare(&[], &rows(changes, table), serial, &noise).is_none())
                });
            }
        }
        Ok(tables)
    }

    fn reject(self) -> Result<Race> {
        let mismatch_with =
            |order: &Order| compare(&self.writes, &self.seen, &order.runs[0].1, &self.noise);
        let mut orders: Vec<_> = self.orders.iter().collect();
        orders.sort_by_key(|order| (mismatch_with(order), order.indexes.clone()));
        let (mismatch, serial) = (mismatch_with(orders[0]), orders[0].runs[0].0.clone());
        let orders =
            orders.iter().map(|order| (order.indexes.clone(), order.runs[0].1.clone())).collect();
        let verdict = RaceVerdict::Wrong { seen: self.seen.clone(), orders, mismatch };
        Ok(self.conclude(verdict, self.changes()?, serial))
    }

    fn conclude(
        &self,
        verdict: RaceVerdict,
        changes: TableChanges,
        serial: Arc<SerialRun>,
    ) -> Race {
        let reads: Vec<_> =
            self.pool.setup.contract.reads.iter().map(ToString::to_string).collect();
        let left_out = self.noise.describe(&reads);
        Race { overlap: self.overlap.clone(), verdict, reads, left_out, changes, serial }
    }
}

fn replies(order: &[usize], serial: &SerialRun) -> BTreeMap<usize, Outcome> {
    order.iter().copied().zip(serial.calls.iter().map(|call| call.outcome.clone())).collect()
}

/// A table's changed rows, as if a read had shown them.
fn rows(changes: &TableChanges, table: &str) -> Visible {
    let rows = changes.get(table).map(|change| change.rows.clone()).unwrap_or_default();
    Visible {
        reads: vec![Outcome::Answered(Answer::Output(Value::from(rows).to_string()))],
        ..Visible::default()
    }
}
