//! The values that go in and come out.

use crate::metadata::Metadata;
use crate::metadata::{self, Exact, Members};
use crate::{Error, Result};

/// SQLite stores at most 10^9 bytes in a row, and a number takes four.
const MAX_DIMENSION: usize = 250_000_000;

/// One entry of a collection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// Unique within the collection.
    pub id: String,
    /// What lexical search and text filters look at.
    pub text: String,
    /// A stored NaN or infinity shows as null here, and an integer beyond 64 bits as the nearest
    /// float. Writing this record back keeps the stored value wherever that stand-in is in place.
    pub metadata: Metadata,
    /// As long as every other vector of the collection.
    pub vector: Vec<f32>,
    /// The stored members that `metadata` cannot show exactly.
    originals: Members,
}

/// Compares the public fields.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        let Record { id, text, metadata, vector, originals: _ } = self;
        (id, text, metadata, vector) == (&other.id, &other.text, &other.metadata, &other.vector)
    }
}

impl Record {
    /// A record without metadata.
    pub fn new(
        id: impl Into<String>,
        text: impl Into<String>,
        vector: impl Into<Vec<f32>>,
    ) -> Self {
        Record {
            id: id.into(),
            text: text.into(),
            metadata: Metadata::new(),
            vector: vector.into(),
            originals: Members::new(),
        }
    }

    /// Sets one metadata key.
    pub fn with(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        let key = key.into();
        self.originals.remove(&key);
        self.metadata.insert(key, value.into());
        self
    }

    pub(crate) fn stored(id: String, text: String, mut members: Members, vector: Vec<f32>) -> Self {
        let metadata = metadata::view(&members);
        members.retain(|_, value| !value.survives_view());
        Record { id, text, metadata, vector, originals: members }
    }

    pub(crate) fn exact_metadata(&self) -> Members {
        metadata::restore(&self.metadata, &self.originals)
    }

    /// A missing key is null.
    pub(crate) fn exact_value(&self, key: &str) -> Exact {
        let shown = self.metadata.get(key);
        shown.map_or(Exact::Null, |shown| Exact::restore(shown, self.originals.get(key)))
    }
}

/// A partial change to a record. Whatever is not set stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub(crate) id: String,
    pub(crate) text: Option<String>,
    pub(crate) metadata: Metadata,
    pub(crate) vector: Option<Vec<f32>>,
}

impl Update {
    /// An update of the record `id` that changes nothing yet.
    pub fn of(id: impl Into<String>) -> Self {
        Update { id: id.into(), text: None, metadata: Metadata::new(), vector: None }
    }

    /// Replaces the text.
    pub fn text(self, text: impl Into<String>) -> Self {
        Update { text: Some(text.into()), ..self }
    }

    /// Replaces the vector.
    pub fn vector(self, vector: impl Into<Vec<f32>>) -> Self {
        Update { vector: Some(vector.into()), ..self }
    }

    /// Sets one metadata key and keeps the others.
    pub fn with(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }
}

/// One part of a mixed batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Adds a record, and fails if its id exists.
    Add(Record),
    /// Adds a record, or replaces the one with its id.
    Upsert(Record),
    /// Changes part of a record, if it exists.
    Update(Update),
    /// Deletes the record with this id, if it exists.
    Delete(String),
}

/// A result of a vector search.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// The record found.
    pub record: Record,
    /// Cosine distance, from 0 to 2.
    pub distance: f32,
}

/// A result of a lexical search.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Match {
    /// The record found.
    pub record: Record,
    /// BM25; higher is better.
    pub score: f64,
}

/// A summary of one collection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CollectionInfo {
    /// Unique within the store.
    pub name: String,
    /// Fixed by the first record.
    pub dimension: Option<usize>,
    /// The number of records.
    pub count: u64,
}

pub(crate) fn check_vector(vector: &[f32], dimension: Option<usize>) -> Result<()> {
    if dimension.is_none() && vector.len() >= MAX_DIMENSION {
        return Err(Error::VectorTooLong { limit: MAX_DIMENSION, given: vector.len() });
    }
    if vector.is_empty() || !vector.iter().all(|number| number.is_finite()) {
        return Err(Error::BadVector);
    }
    match dimension {
        Some(expected) if expected != vector.len() => {
            Err(Error::Dimension { expected, given: vector.len() })
        }
        _ => Ok(()),
    }
}

pub(crate) fn decode_vector(blob: &[u8]) -> impl Iterator<Item = f32> {
    blob.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}
