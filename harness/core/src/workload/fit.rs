//! Explorers write in edits of rows. This turns each such step into one that the backend has.

use crate::backend::How;
use crate::schedule::{Action, Edit, Step, WriterStep};
use crate::setup::Setup;
use staleproof_model::{Read, ReadKind, Request};

/// `watched` is the read that was asked for last, whose answer the write should change.
pub fn fit(setup: &Setup, mut step: Step, watched: Option<ReadKind>) -> Step {
    if let Action::Reader(_, Request::Read(Read::Query(name))) = &mut step.action {
        *name = setup.query(name).unwrap_or(name);
    }
    let Action::Writer(_, write) = &mut step.action else { return step };
    let is_named = write.named().is_some();
    let (WriterStep::Commit { edits, .. } | WriterStep::Spill(edits)) = write else { return step };
    // Only a change of size lists many edits.
    let count = if edits.len() > 2 { edits.len() } else { 1 };
    if !is_named && !setup.has_rows() {
        let grower = if count > 1 { setup.effects.growers.first() } else { None };
        let chosen = grower.or(setup.effects.changing(watched));
        let name = chosen.unwrap_or(&setup.backend.writes[0].name).clone();
        *edits = vec![Edit::Named { name, times: grower.map_or(1, |_| count) }];
    } else if !is_named && setup.is_append_only() {
        let grown = edits.iter().find(|edit| matches!(edit, Edit::Grow(_)));
        *edits = vec![grown.cloned().unwrap_or(Edit::Grow(count))];
    }
    match (&*write, write.named()) {
        (WriterStep::Commit { .. }, Some((name, _)))
            if matches!(setup.write(name), Some(How::Reader)) =>
        {
            Action::Reader(1, Request::Apply(name.into(), 0)).into()
        }
        _ => step,
    }
}
