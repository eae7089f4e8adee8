//! The backend's own invariants run, and return no row, in any committed state.

use crate::{Expectations, History, Kind, Rules, Violation};

pub fn check(history: &History, _: &Rules, _: &mut dyn Expectations) -> Vec<Violation> {
    let broken = history.broken.iter().cloned();
    broken
        .map(|(at, message)| Violation { kind: Kind::Invariant, at, request: None, message })
        .collect()
}
