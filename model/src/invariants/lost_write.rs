//! A fresh connection finds the last acknowledged commit, or a later one that was in doubt.

use crate::{Expectations, History, Kind, Rules, Violation};

pub fn check(history: &History, _: &Rules, expectations: &mut dyn Expectations) -> Vec<Violation> {
    let Some((at, survivors)) = &history.survivors else { return Vec::new() };
    let last = history.acknowledged_by(*at);
    if (last..history.states.len()).any(|state| expectations.has_texts(state, survivors)) {
        return Vec::new();
    }
    let message = format!("a fresh connection does not find state {last}");
    vec![Violation { kind: Kind::LostWrite, at: *at, request: None, message }]
}
