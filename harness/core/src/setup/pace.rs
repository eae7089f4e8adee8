//! How long the reader's calls have taken so far. Budgets and estimates follow from it; which
//! cases the essentials hold does not.

use crate::schedule::{Operation, WriterStep};
use staleproof_model::Request;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Default)]
pub struct Pace {
    pub opens: Mean,
    pub reads: Mean,
    pub commits: Mean,
}

#[derive(Default)]
pub struct Mean {
    count: AtomicU64,
    microseconds: AtomicU64,
}

impl Pace {
    /// Closing counts towards the open that it belongs to.
    pub fn record(&self, operation: &Operation, time: Duration) {
        let mean = match operation {
            Operation::Request(Request::Open | Request::Close) => &self.opens,
            Operation::Request(Request::NamedWrite { .. })
            | Operation::Write(WriterStep::Commit { .. }) => &self.commits,
            Operation::Request(_) => &self.reads,
            _ => return,
        };
        mean.count.fetch_add(
            (!matches!(operation, Operation::Request(Request::Close))).into(),
            Ordering::Relaxed,
        );
        mean.microseconds.fetch_add(time.as_micros() as u64, Ordering::Relaxed);
    }
}

impl Mean {
    pub fn seconds(&self) -> f64 {
        let count = self.count.load(Ordering::Relaxed).max(1);
        self.microseconds.load(Ordering::Relaxed) as f64 / count as f64 / 1e6
    }
}
