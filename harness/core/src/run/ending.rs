//! The steps that every case ends with, so that a poisoned cache shows and a reader that always
//! refuses cannot pass. These functions only choose the steps.

use crate::evidence::{self, CaseState};
use crate::schedule::{Action, WriterStep};
use std::time::Duration;

const STEADY_READS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Every reader must prove that it has recovered, and every commit that it has survived.
    Thorough,
    /// Only what is needed to leave the processes idle.
    Abrupt,
}

pub fn rollbacks(state: &CaseState) -> Vec<Action> {
    let writers = state.writers.iter().filter(|(_, writer)| writer.in_transaction);
    writers.map(|(number, _)| Action::Writer(*number, WriterStep::Rollback)).collect()
}

pub fn closes_of_exclusive_writers(state: &CaseState) -> Vec<Action> {
    let writers = state.writers.iter().filter(|(_, writer)| writer.exclusive);
    writers.map(|(number, _)| Action::Writer(*number, WriterStep::Close)).collect()
}

/// A writer of the harness's, from `first` on, if the files need one to repair them.
pub fn repairing_writer(state: &CaseState, first: u8) -> Option<u8> {
    let lacks_sidecar = state.files.lone_sidecar() && !state.start.rollback_journal;
    if !state.needs_writer(&state.files) && !lacks_sidecar {
        return None;
    }
    (first..=u8::MAX).find(|number| !state.writers.contains_key(number))
}

/// The readers to open, besides the `open` ones.
pub fn new_readers(state: &CaseState, open: &[u8]) -> Vec<u8> {
    let mut readers: Vec<_> =
        state.readers.keys().copied().filter(|it| !open.contains(it)).collect();
    // A new one may see a commit in doubt, which the others must then see too.
    if readers.is_empty() && (open.is_empty() || state.in_doubt) {
        readers.extend((1..=u8::MAX).find(|number| !state.readers.contains_key(number)));
    }
    readers
}

/// The steps of the clock, each before a round of reads. Steady reads show an entry that each hit
/// renews, and the read after a quiet time a change that was marked as seen and never loaded.
pub fn waits(stale_for: Duration) -> Vec<Duration> {
    let whole = evidence::beyond(stale_for);
    let part = Duration::from_millis((whole.as_millis() as u64).div_ceil(STEADY_READS.into()));
    let mut waits = vec![part; STEADY_READS as usize];
    waits.push(whole);
    waits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::story::observe;

    fn after(story: &str) -> CaseState {
        let mut state = CaseState::default();
        for observed in observe(story) {
            state.advance(&observed);
        }
        state
    }

    #[test]
    fn every_case_ends_with_a_reader_that_can_show_what_was_left() {
        for (story, wanted) in [
            ("r1 open", &[][..]),
            ("w1 open", &[1]),
            ("r1 open; r2 open; r2 close", &[2]),
            ("r1 open; r1 kill", &[1]),
            ("r1 open; w1 open; w1 commit put a: write wal ...; w1 kill", &[2]),
        ] {
            let state = after(story);
            assert_eq!(new_readers(&state, &state.open_readers()), wanted, "{story}");
        }
    }

    #[test]
    fn a_writer_repairs_only_files_that_need_it() {
        for (story, wanted) in [
            ("w1 open", None),
            ("files create-wal", Some(1)),
            ("start read-only-dir; r1 open", Some(1)),
            ("start read-only-dir; w1 open; w2 open; w2 kill", Some(2)),
        ] {
            assert_eq!(repairing_writer(&after(story), 1), wanted, "{story}");
        }
    }

    #[test]
    fn the_steady_reads_together_outlast_the_lag_and_so_does_the_last_wait() {
        let waits = waits(Duration::from_millis(900));
        assert_eq!(
            waits.iter().map(Duration::as_millis).collect::<Vec<_>>(),
            [334, 334, 334, 1000]
        );
    }
}
