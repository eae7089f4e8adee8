//! Places each answer among the committed states.

use crate::{Answer, Call, Expectations, History, Kind, Read, StateId, Tick};

/// Where one answer lies in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The oldest state the answer may come from.
    pub oldest: StateId,
    /// The newest state the answer may come from.
    pub newest: StateId,
    /// The oldest allowed state that it matches, or else the newest older one.
    pub matched: Option<StateId>,
    pub fault: Option<Kind>,
}

pub(crate) struct Placer<'a> {
    pub history: &'a History,
    pub expectations: &'a mut dyn Expectations,
    /// For each right answer so far: when it returned, and the newest state proven visible by then.
    pub proven: Vec<(Tick, StateId)>,
}

impl Placer<'_> {
    /// Calls must come in order of return.
    pub fn place(&mut self, call: &Call, read: &Read, answer: &Answer) -> Placement {
        let acknowledged = self.history.acknowledged_by(call.called);
        let oldest = acknowledged.max(self.proven_before(call.called));
        let newest = self.history.started_by(call.returned);
        let mut candidates = (oldest..=newest).chain((0..oldest).rev());
        let matched = candidates.find(|state| self.expectations.fits(*state, read, answer));
        let fault = match matched {
            Some(state) if state >= oldest => {
                self.proven.push((call.returned, state.max(self.proven_before(Tick::MAX))));
                None
            }
            Some(state) if state >= acknowledged => Some(Kind::Backwards),
            Some(_) => Some(Kind::Stale),
            None if self.expectations.shows_draft(call.returned, newest, read, answer) => {
                Some(Kind::Uncommitted)
            }
            None => Some(Kind::Torn),
        };
        Placement { oldest, newest, matched, fault }
    }

    fn proven_before(&self, moment: Tick) -> StateId {
        let earlier = self.proven.iter().rev().find(|(returned, _)| *returned < moment);
        earlier.map_or(0, |(_, state)| *state)
    }
}
