//! What the oracle may ask about a state, and the row model that answers from tables.

use crate::{Answer, Argument, Read, ReadError, StateId, Table, Tick, Verb, agrees, expected};
use std::collections::HashSet;

/// Knows what the states hold. The oracle knows only their order.
pub trait Expectations {
    fn fits(&mut self, state: StateId, read: &Read, answer: &Answer) -> bool;

    /// Whether the read fails in this way on a quiet copy of the state too.
    fn fails(&mut self, _state: StateId, _read: &Read, _error: &ReadError) -> bool {
        false
    }

    /// Whether the answer shows a transaction that had begun by `moment`, and no state up to `newest`.
    fn shows_draft(&self, moment: Tick, newest: StateId, read: &Read, answer: &Answer) -> bool;

    /// Whether these are exactly the texts of the state.
    fn has_texts(&self, state: StateId, texts: &[String]) -> bool;
}

/// The model of a backend's own reads.
pub trait OwnModel: Sync {
    fn expected(&self, table: &Table, verb: Verb, arguments: &[Argument]) -> Answer;
    fn agrees(&self, table: &Table, verb: Verb, arguments: &[Argument], answer: &Answer) -> bool;
}

#[derive(Clone, Default)]
pub struct RowModel {
    /// By [`StateId`].
    pub states: Vec<Table>,
    /// What transactions held that were open or rolled back, each with the moment it began.
    pub drafts: Vec<(Tick, Table)>,
    pub own: Option<&'static dyn OwnModel>,
}

impl RowModel {
    /// One right answer, if the rows decide it.
    pub fn expected(&self, state: StateId, read: &Read) -> Option<Answer> {
        match (read, self.own) {
            (Read::Own(verb, arguments), Some(own)) => {
                Some(own.expected(&self.states[state], *verb, arguments))
            }
            _ => expected(&self.states[state], read),
        }
    }

    fn agrees(&self, table: &Table, read: &Read, answer: &Answer) -> bool {
        match (read, self.own) {
            (Read::Own(verb, arguments), Some(own)) => own.agrees(table, *verb, arguments, answer),
            _ => agrees(table, read, answer),
        }
    }
}

impl Expectations for RowModel {
    fn fits(&mut self, state: StateId, read: &Read, answer: &Answer) -> bool {
        self.agrees(&self.states[state], read, answer)
    }

    fn shows_draft(&self, moment: Tick, newest: StateId, read: &Read, answer: &Answer) -> bool {
        let states = &self.states[..=newest];
        let uncommitted = |id: &str, text: &str| !states.iter().any(|state| state.holds(id, text));
        let shows = |draft: &Table| match answer {
            Answer::Output(output) => draft
                .rows()
                .any(|row| uncommitted(&row.id, &row.text) && output.contains(&row.text)),
            Answer::Fields(fields) => draft.rows().any(|row| {
                uncommitted(&row.id, &row.text)
                    && fields.values().any(|value| value.contains(&row.text))
            }),
            Answer::Count(_) => self.agrees(draft, read, answer),
            _ => answer
                .rows()
                .any(|row| draft.holds(&row.id, &row.text) && uncommitted(&row.id, &row.text)),
        };
        self.drafts.iter().any(|(began, draft)| *began <= moment && shows(draft))
    }

    fn has_texts(&self, state: StateId, texts: &[String]) -> bool {
        let held: HashSet<_> = self.states[state].rows().map(|row| &row.text).collect();
        held == texts.iter().collect()
    }
}
