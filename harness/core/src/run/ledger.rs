//! The states in commit order: begun, acknowledged or in doubt. It knows nothing of readers.

use crate::evidence::Observation;
use crate::schedule::Edit;
use crate::schedule::values::Values;
use staleproof_model::{Change, Fate, RowModel, State, StateId, Table, Tick};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Ledger {
    pub states: Vec<State>,
    pub rows: RowModel,
    /// Where answers come from clean copies: the page-level copy of each state after the first.
    pub images: Vec<PathBuf>,
    image_folder: Option<PathBuf>,
    values: Values,
    /// What the open transaction holds. There is one at a time.
    draft: Option<Table>,
    /// The ids that commits in doubt have touched. The next commit writes them again, so that its
    /// state is the same whether those commits survived or not.
    doubtful: BTreeSet<Arc<str>>,
    /// The ids that the transaction under way has touched.
    touched: BTreeSet<Arc<str>>,
}

impl Ledger {
    /// `rows` holds the first state.
    pub fn new(rows: RowModel, values: Values, image_folder: Option<PathBuf>) -> Self {
        let states = vec![State { started: 0, fate: Fate::Acknowledged(0) }];
        let (images, draft, doubtful, touched) = Default::default();
        Ledger { states, rows, images, image_folder, values, draft, doubtful, touched }
    }

    /// The newest state that is certain.
    pub fn settled(&self) -> StateId {
        self.states.iter().rposition(|state| state.fate != Fate::InDoubt).unwrap_or(0)
    }

    /// Every id that the case has used, with `a` first.
    pub fn ids(&self) -> Vec<String> {
        let others = self.values.ids.iter().filter(|id| ***id != *"a");
        ["a".into()].into_iter().chain(others.map(|id| id.to_string())).collect()
    }

    /// With `continues`, the edits follow those of the open transaction.
    fn resolve(&mut self, edits: &[Edit], continues: bool) -> (Table, Vec<Change>) {
        let settled = &self.rows.states[self.settled()];
        let (mut table, mut changes) = match self.draft.take().filter(|_| continues) {
            Some(draft) => (draft, Vec::new()),
            None => {
                self.touched.clear();
                // Deleting first gives each row the same place in either case.
                let doubtful = self.doubtful.iter();
                let restored =
                    doubtful.clone().filter_map(|id| settled.get(id).cloned()).map(Change::Put);
                let undo: Vec<_> = doubtful.cloned().map(Change::Delete).chain(restored).collect();
                (settled.with(&undo), undo)
            }
        };
        changes.extend(self.values.resolve(edits, &mut table));
        self.touched.extend(changes.iter().map(|change| change.id().clone()));
        (table, changes)
    }

    pub fn begin_draft(&mut self, edits: &[Edit], continues: bool, now: Tick) -> Vec<Change> {
        let (table, changes) = self.resolve(edits, continues);
        self.rows.drafts.push((now, table.clone()));
        self.draft = Some(table);
        changes
    }

    /// Returns what to write, and where the new state's image belongs.
    pub fn begin_commit(
        &mut self,
        edits: &[Edit],
        continues: bool,
        now: Tick,
    ) -> (Vec<Change>, Option<PathBuf>) {
        let (table, changes) = self.resolve(edits, continues);
        (changes, self.begin_state(table, now))
    }

    /// Adds a state, in doubt for now. Returns where its image belongs.
    pub fn begin_state(&mut self, table: Table, now: Tick) -> Option<PathBuf> {
        let name = format!("state-{}-{now}", self.states.len());
        self.states.push(State { started: now, fate: Fate::InDoubt });
        self.rows.states.push(table);
        let image = self.image_folder.as_ref().map(|folder| folder.join(name));
        self.images.extend(image.clone());
        image
    }

    pub fn acknowledge(&mut self, now: Tick) -> Observation {
        let state = self.states.len() - 1;
        self.states[state].fate = Fate::Acknowledged(now);
        self.doubtful.clear();
        Observation::Committed(state)
    }

    pub fn leave_in_doubt(&mut self) -> Observation {
        self.doubtful.append(&mut self.touched);
        Observation::LeftInDoubt {
            state: self.states.len() - 1,
            matters: !self.doubtful.is_empty(),
        }
    }

    /// The newest state's commit has failed, so it was only a draft.
    pub fn withdraw(&mut self) {
        let started = self.states.pop().map(|state| state.started);
        self.rows.drafts.extend(started.zip(self.rows.states.pop()));
        self.images.pop();
    }
}
