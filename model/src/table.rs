//! The rows of one database state.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: Arc<str>,
    pub text: String,
    pub vector: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Put(Arc<Row>),
    Delete(Arc<str>),
}

impl Change {
    pub fn id(&self) -> &Arc<str> {
        match self {
            Change::Put(row) => &row.id,
            Change::Delete(id) => id,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Each row with its place in insertion order, which an update keeps.
    rows: BTreeMap<Arc<str>, (u64, Arc<Row>)>,
    insertions: u64,
}

impl Table {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Put(row) => {
                self.insertions += 1;
                self.rows
                    .entry(row.id.clone())
                    .and_modify(|(_, old)| *old = row.clone())
                    .or_insert_with(|| (self.insertions, row.clone()));
            }
            Change::Delete(id) => drop(self.rows.remove(id)),
        }
    }

    pub fn with(&self, changes: &[Change]) -> Table {
        let mut next = self.clone();
        for change in changes.iter() {
            next.apply(change);
        }
        next
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Row>> {
        self.rows.get(id).map(|(_, row)| row)
    }

    pub fn holds(&self, id: &str, text: &str) -> bool {
        self.get(id).is_some_and(|row| row.text == text)
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// In id order.
    pub fn rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.rows.values().map(|(_, row)| row)
    }

    pub fn oldest_first(&self) -> Vec<&Arc<Row>> {
        let mut rows: Vec<_> = self.rows.values().collect();
        rows.sort_unstable_by_key(|(place, _)| *place);
        rows.into_iter().map(|(_, row)| row).collect()
    }
}
