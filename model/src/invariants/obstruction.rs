//! An idle reader blocks no writer.

use crate::{Expectations, History, Kind, Rules, Violation};

pub fn check(history: &History, _: &Rules, _: &mut dyn Expectations) -> Vec<Violation> {
    let unexplained = history.blocked_writes.iter().filter(|(_, _, explained)| !explained);
    let violations = unexplained.map(|(at, step, _)| Violation {
        kind: Kind::Obstruction,
        at: *at,
        request: None,
        message: format!("an idle reader holds a lock that blocks {step}"),
    });
    violations.collect()
}
