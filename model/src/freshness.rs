//! Places each answer among the committed states.

use crate::{Answer, Call, History, Kind, Read, Table, Tick, agrees};

/// Knows what a command reader prints on a clean copy of each state.
pub trait Reference {
    fn prints(&mut self, state: usize, command: usize, output: &str) -> bool;
    /// Whether the command fails in this way on the clean copy too.
    fn fails(&mut self, state: usize, command: usize, message: &str) -> bool;
}

/// The reference of a backend that has no commands.
pub struct NoCommands;

impl Reference for NoCommands {
    fn prints(&mut self, _: usize, _: usize, _: &str) -> bool {
        false
    }

    fn fails(&mut self, _: usize, _: usize, _: &str) -> bool {
        false
    }
}

/// Where one answer lies in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The oldest state the answer may come from.
    pub oldest: usize,
    /// The newest state the answer may come from.
    pub newest: usize,
    /// The oldest allowed state that it matches, or else the newest older one.
    pub matched: Option<usize>,
    pub fault: Option<Kind>,
}

pub(crate) struct Placer<'a> {
    pub history: &'a History,
    pub reference: &'a mut dyn Reference,
    /// For each right answer so far: when it returned, and the newest state proven visible by then.
    pub proven: Vec<(Tick, usize)>,
}

impl Placer<'_> {
    /// Calls must come in order of return.
    pub fn place(&mut self, call: &Call, read: &Read, answer: &Answer) -> Placement {
        let acknowledged = self.history.acknowledged_by(call.called);
        let oldest = acknowledged.max(self.proven_before(call.called));
        let newest = self.history.started_by(call.returned);
        let matched =
            (oldest..=newest).chain((0..oldest).rev()).find(|&state| match (read, answer) {
                (Read::Run(command), Answer::Output(text)) => {
                    self.reference.prints(state, *command, text)
                }
                _ => agrees(&self.history.states[state].table, read, answer),
            });
        let fault = match matched {
            Some(state) if state >= oldest => {
                self.proven.push((call.returned, state.max(self.proven_before(Tick::MAX))));
                None
            }
            Some(state) if state >= acknowledged => Some(Kind::Backwards),
            Some(_) => Some(Kind::Stale),
            None if self.shows_draft(call.returned, read, answer) => Some(Kind::Uncommitted),
            None => Some(Kind::Torn),
        };
        Placement { oldest, newest, matched, fault }
    }

    fn proven_before(&self, moment: Tick) -> usize {
        let earlier = self.proven.iter().rev().find(|(returned, _)| *returned < moment);
        earlier.map_or(0, |(_, state)| *state)
    }

    fn shows_draft(&self, moment: Tick, read: &Read, answer: &Answer) -> bool {
        let states = &self.history.states[..=self.history.started_by(moment)];
        let uncommitted = |id: &str, text: &str| !states.iter().any(|s| s.table.holds(id, text));
        let shows = |draft: &Table| match answer {
            Answer::Output(output) => draft
                .rows()
                .any(|row| uncommitted(&row.id, &row.text) && output.contains(&row.text)),
            Answer::Count(_) => agrees(draft, read, answer),
            _ => answer
                .rows()
                .any(|row| draft.holds(&row.id, &row.text) && uncommitted(&row.id, &row.text)),
        };
        self.history.drafts.iter().any(|(began, draft)| *began <= moment && shows(draft))
    }
}
