//! Which write changes which read. A read that no write changes can show no fault.

use super::{Objection, Setup, statements};
use crate::account::difference::outline;
use crate::actor::WriterOutcome;
use crate::backend::How;
use crate::error::{Error, Result};
use crate::evidence::Observation;
use crate::run::{Case, Runner};
use crate::schedule::{Action, Schedule};
use staleproof_model::{Outcome, ReadKind, Request, StateId};

/// The second shows which writes can be repeated.
const ROUNDS: usize = 2;

/// Writes are known by their places in the backend file.
#[derive(Default)]
pub struct Effects {
    changing: Vec<(ReadKind, usize)>,
    /// A write in SQL that adds rows, can be repeated, and that a read shows.
    pub grower: Option<usize>,
}

impl Effects {
    pub fn changing(&self, read: Option<ReadKind>) -> Option<usize> {
        let known = self.changing.iter().find(|(kind, _)| Some(*kind) == read);
        known.or(self.changing.first()).map(|(_, write)| *write)
    }
}

/// A write, `None` for `put` and `delete`, with the states before and after it.
type Change = (Option<usize>, StateId, StateId);

pub fn learn(setup: &Setup) -> std::result::Result<Effects, Objection> {
    let mut runner = Runner::new(setup)?;
    let start = if setup.has_rows() { super::check::QUIET } else { Default::default() };
    let mut case = runner.begin(&Schedule { start, steps: Vec::new() })?;
    let changes = make_every_write(setup, &mut case)?;
    let (mut effects, mut unchanged) =
        (Effects::default(), Vec::from_iter(0..setup.contract.reads.len()));
    let mut last = Vec::new();
    for (write, before, after) in
        changes.iter().copied().filter(|(_, before, after)| before != after)
    {
        if unchanged.is_empty() {
            break;
        }
        let earlier = case.clean_answers(before)?;
        last = case.clean_answers(after)?;
        let changed = unchanged.extract_if(.., |read| earlier[*read] != last[*read]);
        effects
            .changing
            .extend(changed.filter_map(|read| Some((setup.contract.reads[read], write?))));
    }
    if let Some(read) = unchanged.first() {
        let keys = if setup.subject.writes.is_empty() {
            "`put` and `delete` change"
        } else {
            "some [[write]] changes"
        };
        return Err(Objection::Insensitive(format!(
            "the answer to `{}` does not vary with the writes, so it can show no fault. Check that {keys} it. Each time it was:\n  {}",
            setup.contract.reads[*read],
            last.get(*read).map_or("not asked, since no write changed the database".into(), |it| {
                outline(it, &setup.subject.redactor)
            })
        )));
    }
    let repeats = |write: &usize| {
        changes
            .iter()
            .filter(|(which, before, after)| *which == Some(*write) && before != after)
            .count()
            == ROUNDS
    };
    let inserts = regex::Regex::new(r"(?i)\b(insert|replace\s+into)\b").expect("a valid pattern");
    let adds_rows = |write: &usize| matches!(&setup.subject.writes[*write].how, How::Sql(sql) if inserts.is_match(sql));
    let can_grow = |write: &usize| repeats(write) && adds_rows(write);
    effects.grower = effects.changing.iter().map(|(_, write)| *write).find(can_grow);
    // A write that comes after another to the same read has not been looked at yet.
    for (write, before, after) in &changes {
        if effects.grower.is_none()
            && write.is_some_and(|write| can_grow(&write))
            && case.clean_answers(*before)? != case.clean_answers(*after)?
        {
            effects.grower = *write;
        }
    }
    Ok(effects)
}

/// Those to rely on come first: `put`, then the last round, which has all that it may need.
fn make_every_write(setup: &Setup, case: &mut Case) -> Result<Vec<Change>> {
    let (writes, mut changes) = (&setup.subject.writes, Vec::new());
    if setup.has_rows() {
        statements::cycle(2, statements::every_edit())
            .into_iter()
            .try_for_each(|action| case.perform(action.into()))?;
        changes.push((None, 0, case.settled()));
    }
    if writes.iter().any(|write| matches!(write.how, How::Reader)) {
        case.perform(Action::Reader(1, Request::Open).into())?;
    }
    let (first_named, mut failures) = (changes.len(), vec![Vec::new(); writes.len()]);
    for (index, write) in (0..ROUNDS).flat_map(|_| writes.iter().enumerate()) {
        let before = case.settled();
        case.perform(Action::write(2, &write.name).into())?;
        changes.push((Some(index), before, case.settled()));
        failures[index].extend(failure(case));
    }
    if let Some((write, reasons)) =
        writes.iter().zip(failures).find(|(_, reasons)| reasons.len() == ROUNDS)
    {
        return Err(Error::Usage(format!(
            "the [[write]] named {:?} fails on a quiet database: {}",
            write.name, reasons[0]
        )));
    }
    changes[first_named..].rotate_right(writes.len());
    Ok(changes)
}

/// Why the last step did not succeed.
fn failure(case: &Case) -> Option<String> {
    match &case.observations().last()?.what {
        Observation::Wrote(_, WriterOutcome::Done) | Observation::Replied(_, Outcome::Done) => None,
        Observation::Wrote(_, WriterOutcome::Rejected(reason) | WriterOutcome::Failed(reason))
        | Observation::Skipped(reason) => Some(case.setup.subject.redactor.message(reason)),
        Observation::Replied(_, outcome) => Some(outline(outcome, &case.setup.subject.redactor)),
        _ => Some("it did not end, or met a lock".into()),
    }
}
