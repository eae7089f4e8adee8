//! How far behind a call may be: by `stale_for`, or because the harness has parked a watcher.

use super::{Observation, Observed, walk};
use crate::schedule::{Operation, Slot};
use staleproof_intercept::{Effect, Op};
use staleproof_model::{Lag, Request, Tick};
use std::collections::BTreeMap;
use std::time::Duration;

/// Runtimes round their timeouts up, and each reading of the clock moves it a little.
const GRACE: Duration = Duration::from_millis(50);

/// A step of the clock after which every earlier commit is due.
pub fn beyond(stale_for: Duration) -> Duration {
    stale_for + 2 * GRACE
}

#[derive(Default)]
struct Reader {
    due: Tick,
    session: usize,
    /// When the harness last held it up.
    free_since: Option<Duration>,
    was_held_up: bool,
}

/// By the moment at which each call was made.
pub fn lags(observations: &[Observed], stale_for: Option<Duration>) -> BTreeMap<Tick, Lag> {
    let (mut lags, mut readers) = (BTreeMap::new(), BTreeMap::<u8, Reader>::new());
    let mut times: Vec<(Tick, Duration)> = Vec::new();
    walk(observations, |now, at, what| match what {
        Observation::Step { reader: Some(number), .. } => drop(readers.entry(*number).or_default()),
        Observation::Time(time) => {
            times.push((at, *time));
            let limit = time.saturating_sub(stale_for.unwrap_or_default() + GRACE);
            let due = times[..times.partition_point(|(_, time)| *time <= limit)]
                .last()
                .map_or(0, |(at, _)| at - 1);
            for reader in readers.values_mut() {
                if std::mem::take(&mut reader.was_held_up) {
                    reader.free_since = Some(*time);
                }
                if reader.free_since.is_none_or(|since| since <= limit) {
                    reader.due = due;
                }
            }
        }
        Observation::Called(caller, operation) if caller.is_reader() => {
            let reader = readers.entry(caller.number()).or_default();
            if matches!(**operation, Operation::Request(Request::Open)) {
                reader.session = at;
            }
            let is_parked =
                now.reader(caller.number()).watches && now.paused(caller.process).is_some();
            let due = stale_for.map(|_| reader.due).or(is_parked.then_some(0));
            lags.extend(due.map(|due| (at, Lag { due, session: reader.session })));
        }
        Observation::Ran(caller, activity, _) if caller.is_reader() => {
            let was_stopped = now.calls[caller].called != at || caller.slot == Slot::Second;
            let was_refused =
                activity.effects.contains(&Effect::LockRefused) && now.is_contended(*caller);
            // Its time was moved on, though it may have been waiting for another process.
            let slept = activity.points.iter().any(|point| point.event.op == Op::Sleep);
            readers.entry(caller.number()).or_default().was_held_up |= was_stopped
                || was_refused
                || slept
                || activity.failed_with.is_some()
                || now.needs_writer(&now.files);
        }
        _ => {}
    });
    lags
}
