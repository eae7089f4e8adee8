//! The steps that most scripts are made of. Their writer is `w1`.

use crate::schedule::{Action, Edit, WriterStep};
use staleproof_model::Request;

pub fn open_reader(number: u8) -> Action {
    Action::Reader(number, Request::Open)
}

pub fn open() -> Action {
    Action::open_writer(1)
}

pub fn close() -> Action {
    Action::Writer(1, WriterStep::Close)
}

/// Changes every row, and no size.
pub fn rewrite() -> Action {
    Action::commit(1, vec![Edit::Rewrite])
}

/// Changes every answer, and the size of the file.
pub fn grow() -> Action {
    Action::commit(1, vec![Edit::Rewrite, Edit::Grow(6)])
}

/// A writer comes and goes, which moves its commit into the main file.
pub fn cycle(commit: Action) -> Vec<Action> {
    vec![open(), commit, close()]
}

/// One commit that ends up in the main file, and one that stays in the WAL.
pub fn plain_changes() -> Vec<Vec<Action>> {
    vec![cycle(rewrite()), vec![open(), grow()]]
}
