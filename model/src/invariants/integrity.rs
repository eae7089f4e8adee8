//! No write leaves the database damaged.

use crate::{Expectations, History, Kind, Rules, Violation};

pub fn check(history: &History, _: &Rules, _: &mut dyn Expectations) -> Vec<Violation> {
    let Some((at, message)) = history.corrupted.clone() else { return Vec::new() };
    vec![Violation { kind: Kind::Corrupt, at, request: None, message }]
}
