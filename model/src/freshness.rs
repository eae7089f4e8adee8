//! Places each answer among the committed states.

use crate::{Answer, Call, Expectations, History, Kind, Read, StateId};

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
    /// Each right answer so far, with the state that it proves to be visible.
    pub proven: Vec<(&'a Call, StateId)>,
}

impl<'a> Placer<'a> {
    /// Calls must come in order of return.
    pub fn place(&mut self, call: &'a Call, read: &Read, answer: &Answer) -> Placement {
        let acknowledged = self.history.acknowledged_by(call.due());
        let oldest = acknowledged.max(self.proven_before(call));
        let newest = self.history.started_by(call.returned);
        let mut candidates = (oldest..=newest).chain((0..oldest).rev());
        let matched = candidates.find(|state| self.expectations.fits(*state, read, answer));
        let fault = match matched {
            Some(state) if state >= oldest => {
                self.proven.push((call, state));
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

    /// Caches that may lag expire apart, so each is held only to its own earlier answers.
    fn proven_before(&self, call: &Call) -> StateId {
        let shares_cache = |other: &Call| {
            call.lag.is_none_or(|lag| {
                other.lag.is_some_and(|it| it.session == lag.session)
                    && other.request == call.request
            })
        };
        let earlier = self
            .proven
            .iter()
            .rev()
            .filter(|(other, _)| other.returned < call.called && shares_cache(other));
        earlier.map(|(_, state)| *state).max().unwrap_or(0)
    }
}
