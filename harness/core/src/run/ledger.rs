//! The states in commit order: begun, acknowledged or in doubt. It knows nothing of readers.

use crate::error::{Doing, Result};
use crate::evidence::Observation;
use crate::image::Image;
use crate::schedule::values::Values;
use crate::schedule::{Edit, Who};
use staleproof_model::{Change, Fate, RowModel, State, StateId, Table, Tick};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Ledger {
    pub states: Vec<State>,
    pub rows: RowModel,
    /// By state. A commit has none unless answers come from clean copies and its writer got that far.
    pub images: Vec<Option<Image>>,
    /// Where answers come from clean copies: the file in which a writer leaves its commit's image.
    image_file: Option<PathBuf>,
    values: Values,
    /// What the open transaction holds. There is one at a time.
    draft: Option<Table>,
    /// The ids that commits in doubt have touched. The next commit writes them again, so that its
    /// state is the same whether those commits survived or not.
    doubtful: BTreeSet<Arc<str>>,
    /// The ids that the transaction under way has touched.
    touched: BTreeSet<Arc<str>>,
    /// How many named writes have been made.
    serial: usize,
    /// The state that each actor's call has written and not yet made visible.
    unpublished: BTreeMap<Who, StateId>,
    /// The rows that each writer's commit will leave.
    intended: BTreeMap<Who, Table>,
}

impl Ledger {
    /// `rows` holds the first state.
    pub fn new(
        rows: RowModel,
        values: Values,
        first: Image,
        image_file: Option<PathBuf>,
        serial: usize,
    ) -> Self {
        let states = vec![State { started: 0, fate: Fate::Acknowledged(0) }];
        let (draft, doubtful, touched, unpublished, intended) = Default::default();
        Ledger {
            states,
            rows,
            images: vec![Some(first)],
            image_file,
            values,
            draft,
            doubtful,
            touched,
            serial,
            unpublished,
            intended,
        }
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
        self.begin_state(table, None, now);
        (changes, self.image_file.clone())
    }

    /// Adds a state, in doubt for now.
    pub fn begin_state(&mut self, table: Table, image: Option<Image>, now: Tick) {
        self.states.push(State { started: now, fate: Fate::InDoubt });
        self.rows.states.push(table);
        self.images.push(image);
    }

    pub fn latest_image(&self) -> &Image {
        self.images.iter().flatten().next_back().expect("the first state has an image")
    }

    /// Takes in the image that the commit under way has left, if it has.
    pub fn collect_image(&mut self) -> Result<()> {
        if let Some(path) = &self.image_file
            && path.exists()
        {
            let image = Image::load(path, self.latest_image())?;
            std::fs::remove_file(path).doing("remove", path)?;
            self.images[self.states.len() - 1] = Some(image);
        }
        Ok(())
    }

    /// The numbers for the next `times` named writes.
    pub fn number_writes(&mut self, times: usize) -> std::ops::Range<usize> {
        self.serial += times;
        self.serial + 1 - times..self.serial + 1
    }

    /// Returns what to write. The state comes only once the files show it.
    pub fn intend(&mut self, who: Who, edits: &[Edit], continues: bool) -> Vec<Change> {
        let (table, changes) = self.resolve(edits, continues);
        self.intended.insert(who, table);
        changes
    }

    /// Adds the state that `who` has left in the files, unless they may have held it already.
    /// Returns whether it is new.
    pub fn learn(&mut self, who: Who, image: Image, now: Tick) -> bool {
        let mut possible = self.images[self.settled()..].iter().flatten();
        if possible.any(|known| known.digest() == image.digest()) {
            return false;
        }
        let table =
            self.intended.remove(&who).unwrap_or_else(|| self.rows.states[self.settled()].clone());
        self.begin_state(table, Some(image), now);
        self.unpublished.insert(who, self.states.len() - 1);
        true
    }

    /// `who` has ended its transaction, so the state that it wrote is visible.
    pub fn publish(&mut self, who: Who, now: Tick) -> Option<Observation> {
        let state = self.unpublished.remove(&who)?;
        self.states[state].fate = Fate::Acknowledged(now);
        Some(Observation::Committed { state, undid_doubt: false })
    }

    /// `who` is gone, perhaps with a state that it wrote and did not make visible.
    pub fn orphan(&mut self, who: Who) -> Option<Observation> {
        self.intended.remove(&who);
        self.unpublished.remove(&who).map(|state| Observation::LeftInDoubt { state, matters: true })
    }

    pub fn acknowledge(&mut self, now: Tick) -> Observation {
        let state = self.states.len() - 1;
        self.states[state].fate = Fate::Acknowledged(now);
        Observation::Committed {
            state,
            undid_doubt: !std::mem::take(&mut self.doubtful).is_empty(),
        }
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
