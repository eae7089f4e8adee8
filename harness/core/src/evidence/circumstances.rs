//! What set each reply's circumstances apart: where a missed commit lay, or what could tear it.

use super::exposure::{Disturbance, Exposures};
use super::{Observation, Observed, walk};
use staleproof_model::Tick;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Circumstance {
    pub wal_held_data: bool,
    pub main_file_rewritten: bool,
    pub restored: bool,
}

/// Unless the reader `is_persistent`, only what happened inside a call can have reached it.
pub fn circumstances(
    observations: &[Observed],
    is_persistent: bool,
) -> BTreeMap<Tick, Circumstance> {
    let (mut found, mut exposures) = (BTreeMap::new(), Exposures::default());
    walk(observations, |now, at, what| {
        if let Observation::Replied(caller, _) = what {
            let exposure = exposures.of(*caller);
            let exposed = if is_persistent { exposure.since_open } else { exposure.since_call };
            found.insert(
                at,
                Circumstance {
                    wal_held_data: now.calls[caller].files_at_call.wal_holds_data(),
                    main_file_rewritten: exposed.has(Disturbance::MainFileWritten),
                    restored: exposed.has(Disturbance::Restore),
                },
            );
        }
        exposures.advance(now, what);
    });
    found
}
