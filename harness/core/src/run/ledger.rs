//! The states in commit order: begun, acknowledged or in doubt. It knows nothing of readers.

use crate::error::{Doing, Result};
use crate::evidence::Observation;
use crate::image::Image;
use crate::schedule::values::Values;
use crate::schedule::{Caller, Edit};
use crate::setup::template::Template;
use staleproof_model::{Change, Fate, RowModel, State, StateId, Table, Tick};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Ledger {
    pub states: Vec<State>,
    pub rows: RowModel,
    /// By state. A commit has none unless answers come from clean copies and its writer got that far.
    pub images: Vec<Option<Image>>,
    source: Source,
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
}

/// How a ledger comes to know its states. That is the same for the whole case.
pub enum Source {
    /// With `put` and `delete` alone, each state is known before it is written.
    Rows {
        /// Where answers come from clean copies: the file in which a writer leaves its commit's image.
        image_file: Option<PathBuf>,
        committing: Option<Caller>,
    },
    /// Otherwise a state is known once the files show it.
    Files {
        /// The rows that each writer's commit will leave.
        intended: BTreeMap<Caller, Table>,
        /// The state that each call has written and not yet made visible.
        unpublished: BTreeMap<Caller, StateId>,
    },
}

/// What became of a call's commit, as far as the way in which the call ended tells.
#[derive(Clone, Copy)]
pub enum CallEnd {
    Succeeded,
    RolledBack,
    /// It was killed, or it is the user's code and failed.
    Unknown,
}

impl Source {
    pub fn rows(image_file: Option<PathBuf>) -> Self {
        Source::Rows { image_file, committing: None }
    }

    pub fn files() -> Self {
        Source::Files { intended: BTreeMap::new(), unpublished: BTreeMap::new() }
    }
}

impl Ledger {
    /// `rows` holds the first state.
    pub fn new(source: Source, rows: RowModel, template: &Template) -> Self {
        Ledger {
            states: vec![State { started: 0, fate: Fate::Acknowledged(0) }],
            rows,
            images: vec![Some(template.image.clone())],
            source,
            values: template.values.clone(),
            draft: None,
            doubtful: BTreeSet::new(),
            touched: BTreeSet::new(),
            serial: template.writes,
        }
    }

    /// The newest state that is certain.
    pub fn settled(&self) -> StateId {
        self.states.iter().rposition(|state| state.fate != Fate::InDoubt).unwrap_or(0)
    }

    pub fn latest_image(&self) -> &Image {
        self.images.iter().flatten().next_back().expect("the first state has an image")
    }

    /// Every id that the case has used, with `a` first.
    pub fn ids(&self) -> Vec<String> {
        let others = self.values.ids.iter().filter(|id| ***id != *"a");
        ["a".into()].into_iter().chain(others.map(|id| id.to_string())).collect()
    }

    /// Returns the first of `times` numbers: the one that a step gives, or else the next.
    pub fn number_from(&mut self, given: Option<usize>, times: usize) -> usize {
        let first = given.unwrap_or(self.serial + 1);
        self.serial = self.serial.max(first + times - 1);
        first
    }

    /// With `continues`, the edits follow those of the open transaction.
    fn resolve(&mut self, edits: &[Edit], continues: bool) -> (Table, Vec<Change>) {
        let (mut table, mut changes) = match self.draft.take() {
            Some(draft) if continues => (draft, Vec::new()),
            _ => {
                self.touched.clear();
                let settled = &self.rows.states[self.settled()];
                // Deleting first gives each row the same place in either case.
                let mut undo: Vec<_> = self.doubtful.iter().cloned().map(Change::Delete).collect();
                let restored = self.doubtful.iter().filter_map(|id| settled.get(id).cloned());
                undo.extend(restored.map(Change::Put));
                (settled.with(&undo), undo)
            }
        };
        changes.extend(self.values.resolve(edits, &mut table));
        self.touched.extend(changes.iter().map(|change| change.id().clone()));
        (table, changes)
    }

    /// Returns what to write and leave uncommitted.
    pub fn begin_draft(&mut self, edits: &[Edit], continues: bool, now: Tick) -> Vec<Change> {
        let (table, changes) = self.resolve(edits, continues);
        self.rows.drafts.push((now, table.clone()));
        self.draft = Some(table);
        changes
    }

    /// Returns what to write, and where the writer is to leave the new state's image.
    pub fn begin_commit(
        &mut self,
        caller: Caller,
        edits: &[Edit],
        continues: bool,
        now: Tick,
    ) -> (Vec<Change>, Option<PathBuf>) {
        let (table, changes) = self.resolve(edits, continues);
        match &mut self.source {
            Source::Rows { image_file, committing } => {
                let image_file = image_file.clone();
                *committing = Some(caller);
                self.add_state(table, None, now);
                (changes, image_file)
            }
            Source::Files { intended, .. } => {
                intended.insert(caller, table);
                (changes, None)
            }
        }
    }

    /// It is in doubt for now.
    fn add_state(&mut self, table: Table, image: Option<Image>, now: Tick) {
        self.states.push(State { started: now, fate: Fate::InDoubt });
        self.rows.states.push(table);
        self.images.push(image);
    }

    /// Takes in the image that the commit under way has left, if it has.
    pub fn collect_image(&mut self) -> Result<()> {
        if let Source::Rows { image_file: Some(path), .. } = &self.source
            && path.exists()
        {
            let image = Image::load(path, self.latest_image())?;
            std::fs::remove_file(path).doing("remove", path)?;
            self.images[self.states.len() - 1] = Some(image);
        }
        Ok(())
    }

    /// Adds the state that the call has left in the files, unless they may have held it already.
    /// Returns whether it is new.
    pub fn learn(&mut self, caller: Caller, image: Image, now: Tick) -> bool {
        let (settled, next) = (self.settled(), self.states.len());
        let Source::Files { intended, unpublished } = &mut self.source else { return false };
        if self.images[settled..].iter().flatten().any(|known| known.digest() == image.digest()) {
            return false;
        }
        let table = intended.remove(&caller).unwrap_or_else(|| self.rows.states[settled].clone());
        unpublished.insert(caller, next);
        self.add_state(table, Some(image), now);
        true
    }

    /// The call has ended a transaction, so a state that was learnt from it is visible.
    pub fn publish(&mut self, caller: Caller, now: Tick) -> Option<Observation> {
        let Source::Files { unpublished, .. } = &mut self.source else { return None };
        let state = unpublished.remove(&caller)?;
        self.states[state].fate = Fate::Acknowledged(now);
        Some(Observation::Committed { by: Some(caller), state, undid_doubt: false })
    }

    /// Settles what the call has begun.
    pub fn end_call(&mut self, caller: Caller, end: CallEnd, now: Tick) -> Option<Observation> {
        match &mut self.source {
            Source::Files { intended, unpublished } => {
                intended.remove(&caller);
                let state = unpublished.remove(&caller)?;
                Some(Observation::LeftInDoubt { state, matters: true })
            }
            Source::Rows { committing, .. } => {
                committing.take_if(|other| *other == caller)?;
                match end {
                    CallEnd::Succeeded => Some(self.acknowledge(Some(caller), now)),
                    CallEnd::Unknown => Some(self.leave_in_doubt()),
                    CallEnd::RolledBack => {
                        self.withdraw();
                        None
                    }
                }
            }
        }
    }

    /// An earlier state has come back, as this image.
    pub fn restore(&mut self, state: StateId, image: Image, now: Tick) -> Observation {
        let image = image.with_other_files(self.latest_image().other_files().clone());
        self.add_state(self.rows.states[state].clone(), Some(image), now);
        self.acknowledge(None, now)
    }

    fn acknowledge(&mut self, by: Option<Caller>, now: Tick) -> Observation {
        let state = self.states.len() - 1;
        self.states[state].fate = Fate::Acknowledged(now);
        let undid_doubt = !self.doubtful.is_empty();
        self.doubtful.clear();
        Observation::Committed { by, state, undid_doubt }
    }

    fn leave_in_doubt(&mut self) -> Observation {
        self.doubtful.append(&mut self.touched);
        Observation::LeftInDoubt {
            state: self.states.len() - 1,
            matters: !self.doubtful.is_empty(),
        }
    }

    /// The newest state's commit has failed, so it was only a draft.
    fn withdraw(&mut self) {
        let started = self.states.pop().map(|state| state.started);
        self.rows.drafts.extend(started.zip(self.rows.states.pop()));
        self.images.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Start;

    fn ledger(source: Source) -> Ledger {
        let (values, rows) = Values::start(&Start::default(), 2);
        let table = Table::default().with(&rows);
        let template = Template { image: Image::default(), values, writes: 3, rows, table };
        Ledger::new(
            source,
            RowModel { states: vec![template.table.clone()], ..RowModel::default() },
            &template,
        )
    }

    fn fates(ledger: &Ledger) -> Vec<Fate> {
        ledger.states[1..].iter().map(|state| state.fate).collect()
    }

    fn image(byte: u8) -> Image {
        Image::read(&[byte; 4096][..], &Image::default()).unwrap()
    }

    #[test]
    fn a_commit_of_rows_has_the_fate_that_its_end_tells() {
        for (end, wanted) in [
            (CallEnd::Succeeded, &[Fate::Acknowledged(5)][..]),
            (CallEnd::Unknown, &[Fate::InDoubt]),
            (CallEnd::RolledBack, &[]),
        ] {
            let mut ledger = ledger(Source::rows(None));
            ledger.begin_commit(Caller::writer(1), &[Edit::put("b")], false, 2);
            assert!(ledger.end_call(Caller::writer(2), CallEnd::Succeeded, 3).is_none());
            ledger.end_call(Caller::writer(1), end, 5);
            assert_eq!(fates(&ledger), wanted);
        }
    }

    #[test]
    fn the_commit_after_one_in_doubt_first_undoes_it() {
        let mut ledger = ledger(Source::rows(None));
        ledger.begin_commit(Caller::writer(1), &[Edit::put("a"), Edit::put("b")], false, 1);
        ledger.end_call(Caller::writer(1), CallEnd::Unknown, 2);
        let (changes, _) = ledger.begin_commit(Caller::writer(1), &[Edit::put("c")], false, 3);
        let shown = |change: &Change| match change {
            Change::Put(row) => format!("put {}", row.text),
            Change::Delete(id) => format!("delete {id}"),
        };
        assert_eq!(
            changes.iter().map(shown).collect::<Vec<_>>(),
            ["delete a", "delete b", "put alpha", "put cv002"]
        );
    }

    #[test]
    fn a_learnt_state_is_in_doubt_until_its_own_call_publishes_it() {
        let (first, second) = (Caller::reader(1), Caller::writer(1));
        let mut ledger = ledger(Source::files());
        assert!(ledger.learn(first, image(1), 1) && !ledger.learn(second, image(1), 2));
        assert!(ledger.publish(second, 3).is_none());
        assert_eq!(fates(&ledger), [Fate::InDoubt]);
        ledger.publish(first, 4);
        ledger.learn(second, image(2), 5);
        let killed = ledger.end_call(second, CallEnd::Unknown, 6);
        assert!(matches!(killed, Some(Observation::LeftInDoubt { state: 2, .. })));
        assert_eq!(
            (fates(&ledger), ledger.settled()),
            (vec![Fate::Acknowledged(4), Fate::InDoubt], 1)
        );
    }

    #[test]
    fn named_writes_are_numbered_after_those_of_the_start() {
        let mut ledger = ledger(Source::files());
        let steps = [(None, 1), (None, 3), (Some(4), 1), (None, 1), (Some(20), 1), (None, 1)];
        assert_eq!(
            steps.map(|(given, times)| ledger.number_from(given, times)),
            [4, 5, 4, 8, 20, 21]
        );
    }
}
