use super::Reader;
use super::cache::Cache;
use crate::record::check_vector;
use crate::tables::Documents;
use crate::{Filter, Hit, Match, Record, Result, Selection};

/// One collection of a [`Reader`]. It outlives any number of connections.
#[derive(Clone)]
pub struct Collection {
    reader: Reader,
    name: String,
}

impl Reader {
    /// The name is looked up at each read, so the collection need not exist yet.
    pub fn collection(&self, name: impl Into<String>) -> Collection {
        Collection { reader: self.clone(), name: name.into() }
    }
}

impl Collection {
    /// The number of records.
    pub fn count(&self) -> Result<u64> {
        self.read(|documents, _| documents.count())
    }

    /// The selected records, all from one state.
    pub fn get(&self, selection: &Selection) -> Result<Vec<Record>> {
        self.read(|documents, _| documents.select(selection))
    }

    /// Every record, oldest first.
    pub fn scan(&self) -> Result<Vec<Record>> {
        self.get(&Selection::all())
    }

    /// The `k` records nearest by cosine distance. Ties go to the older record.
    pub fn nearest(&self, vector: &[f32], k: usize) -> Result<Vec<Hit>> {
        Ok(self.nearest_each(&[vector], k, &Filter::all())?.swap_remove(0))
    }

    /// For each vector, the `k` nearest records that pass `filter`, all from one state.
    pub fn nearest_each(
        &self,
        vectors: &[impl AsRef<[f32]>],
        k: usize,
        filter: &Filter,
    ) -> Result<Vec<Vec<Hit>>> {
        self.read(|documents, cache| {
            let vectors = vectors.iter().map(AsRef::as_ref);
            vectors.clone().try_for_each(|vector| check_vector(vector, documents.dimension))?;
            let matrix = cache.matrix(documents)?;
            let candidates = matrix.candidates(documents, filter)?;
            let hit = |(rowid, distance)| Ok(Hit { record: documents.by_rowid(rowid)?, distance });
            let hits = |vector| {
                matrix.top(documents, &candidates, vector, k)?.into_iter().map(hit).collect()
            };
            vectors.map(hits).collect()
        })
    }

    /// The `k` best records that pass `filter` and hold any of the words. Words of one letter are
    /// ignored, and nothing in `words` is query syntax.
    pub fn search(&self, words: &str, k: usize, filter: &Filter) -> Result<Vec<Match>> {
        self.read(|documents, _| documents.search(words, k, filter))
    }

    fn read<T>(&self, mut read: impl FnMut(&Documents, &mut Cache) -> Result<T>) -> Result<T> {
        self.reader.read(|connection, cache| read(&Documents::of(connection, &self.name)?, cache))
    }
}
