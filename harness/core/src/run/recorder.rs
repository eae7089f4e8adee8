//! The append-only list of what happened. It gives nothing a meaning.

use crate::evidence::{CaseState, Observation, Observed};
use staleproof_model::Tick;

#[derive(Default)]
pub struct Recorder {
    observations: Vec<Observed>,
    state: CaseState,
    lines_ended: usize,
}

impl Recorder {
    /// The trace line that is being written.
    pub fn now(&self) -> Tick {
        self.lines_ended + 1
    }

    pub fn record(&mut self, what: Observation) {
        let observed = Observed { at: self.now(), what };
        self.state.advance(&observed);
        self.observations.push(observed);
    }

    pub fn record_all(&mut self, all: impl IntoIterator<Item = Observation>) {
        all.into_iter().for_each(|what| self.record(what));
    }

    pub fn record_line(&mut self, last: Observation) {
        self.record(last);
        self.end_line();
    }

    pub fn end_line(&mut self) {
        self.lines_ended += 1;
    }

    /// The sum of the observations so far.
    pub fn state(&self) -> &CaseState {
        &self.state
    }

    pub fn observations(&self) -> &[Observed] {
        &self.observations
    }

    pub fn into_observations(self) -> Vec<Observed> {
        self.observations
    }
}
