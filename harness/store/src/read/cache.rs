//! The matrices of one handle. They die with it, since `data_version` is per connection.

use crate::Result;
use crate::matrix::Matrix;
use crate::tables::Documents;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub(super) struct Cache {
    matrices: HashMap<i64, Matrix>,
    /// Unique in the process, and renewed whenever a matrix is loaded.
    pub identity: Option<u64>,
}

impl Cache {
    pub fn matrix(&mut self, documents: &Documents) -> Result<&mut Matrix> {
        Ok(match self.matrices.entry(documents.collection) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.identity = Some(new_identity());
                entry.insert(Matrix::load(documents)?)
            }
        })
    }
}

pub(super) fn new_identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
