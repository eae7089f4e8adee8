//! Writers' steps that were refused a lock.

use super::{Observation, Observed, walk};
use crate::schedule::{Checkpoint, WriterStep};
use crate::workload::WriterOutcome;
use staleproof_model::Tick;

/// Each with whether a peer other than an idle reader could have held the lock.
pub fn blocked_writes(observations: &[Observed]) -> Vec<(Tick, String, bool)> {
    let mut blocked = Vec::new();
    walk(observations, |now, at, what| {
        let Observation::Wrote(caller, WriterOutcome::Busy) = what else { return };
        let call = &now.calls[caller];
        let step = match call.writer_step() {
            Some(
                WriterStep::Open { exclusive: false }
                | WriterStep::Commit { .. }
                | WriterStep::Lock,
            ) => "writes",
            Some(WriterStep::Checkpoint(Checkpoint::Truncate)) => "a checkpoint",
            _ => return,
        };
        let exclusive = now.writers.get(&caller.number()).is_some_and(|writer| writer.exclusive);
        blocked.push((at, step.into(), exclusive || now.is_contended(*caller) || call.overtaken));
    });
    blocked
}
