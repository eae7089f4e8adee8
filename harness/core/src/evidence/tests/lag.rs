use super::check;
use crate::evidence::{Observed, beyond, lags};
use std::time::Duration;

const STALE_FOR: Duration = Duration::from_secs(5);

/// The line whose commits the last call must show, and the line that opened its reader.
fn due(observations: &[Observed], stale_for: Option<Duration>) -> String {
    let lag = lags(observations, stale_for).remove(&observations.last().unwrap().at);
    lag.map_or("at once".into(), |lag| format!("{} since {}", lag.due, lag.session))
}

#[test]
fn a_commit_is_due_once_the_reader_has_been_free_for_the_stated_time() {
    assert_eq!(beyond(STALE_FOR), Duration::from_millis(5100));
    let table = "
        r1 open; COMMIT; clock +5049ms; r1 scan == 0 since 1
        r1 open; COMMIT; clock +5050ms; r1 scan == 3 since 1
        COMMIT; clock +6s; r1 open == 2 since 4
        COMMIT; clock +6s; r1 open; r1 scan == 2 since 4
        r1 open; clock +6s; w1 open == at once
        r1 open; w1 open: ...; clock +3s; w1 resume; clock +3s; r1 scan == 2 since 1
        r1 open; clock +3s; r1 scan: ...; r1 resume; clock +3s; r1 scan == 0 since 1
        r1 open; clock +3s; r1 scan: ...; r1 resume; clock +6s; r1 scan == 4 since 1
        r1 open; clock +3s; r1 scan: sleep; clock +3s; r1 scan == 0 since 1
        r1 open; clock +3s; r1 scan: read db + refused; clock +3s; r1 scan == 1 since 1
        r1 open; w1 open exclusive; clock +3s; r1 scan; clock +3s; r1 scan == 2 since 1
        r1 open; w1 open exclusive; clock +3s; r1 scan + refused; clock +3s; r1 scan == 0 since 1
        r1 open; clock +3s; r1 scan: ...; r1 scan; clock +3s; r1 scan == 0 since 1
        start read-only-dir; w1 open; r1 open; w1 close; clock +3s; r1 scan; clock +3s; r1 scan
            == 0 since 2";
    check(table, |observations| due(observations, Some(STALE_FOR)));
}

#[test]
fn a_watcher_may_lag_only_while_it_is_paused() {
    let table = "
        r1 open + watches; COMMIT; r1 scan == at once
        r1 open; COMMIT; r1 settle: ...; r1 scan == at once
        r1 open; COMMIT; r1 settle: ... + watches; r1 scan == 0 since 1";
    check(table, |observations| due(observations, None));
}
