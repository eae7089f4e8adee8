//! The store as a backend.

mod model;
mod vocabulary;
mod writer;

pub use vocabulary::VOCABULARY;

use model::{Query, StoreModel};
use serde_json::json;
use staleproof_core::backend::BackendSpec;
use staleproof_core::contract::Contract;
use staleproof_core::database::Database;
use staleproof_core::reader::{Backend, Reader, ReaderError};
use staleproof_core::{Fault, probe};
use staleproof_model::{Answer, ErrorKind, Found, Read, ReadKind};
use staleproof_store::testing::{FileStat, Inspection, SCHEMA};
use staleproof_store::{self as store, Filter, Hit, Record, Selection, Strategy};
use std::path::Path;
use strum::VariantArray;

pub const COLLECTION: &str = "notes";
/// The metadata key that holds a row's shelf.
pub const SHELF: &str = "shelf";

pub struct Store(pub Strategy);

pub fn database() -> Database {
    let setup = format!(
        "{SCHEMA}
         INSERT INTO meta VALUES ('fts5_available', '1');
         INSERT INTO collections (name, created_at) VALUES ('{COLLECTION}', '');"
    );
    Database::new(store::FILE_NAME, &setup, "", "")
}

/// The store brings its own writer and four reads of its own.
pub fn with_own_parts(backend: BackendSpec) -> BackendSpec {
    BackendSpec { workload: &writer::StoreWrites, own_reads: Some(&StoreModel), ..backend }
}

impl Backend for Store {
    fn database(&self) -> Database {
        database()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError> {
        let options = store::Options::default().strategy(self.0).probe(virtual_stat);
        let reader = store::Reader::open_with(path.parent().unwrap_or(path), options)?;
        Ok(Box::new(StoreReader { notes: reader.collection(COLLECTION), reader, last_seen: None }))
    }

    fn contract(&self) -> Contract {
        use ReadKind::{Count, Get, Nearest, Own, Scan};
        // It survives `io-errors` too, which a test of its own shows.
        let survives = |fault: &Fault| {
            !matches!(
                fault,
                Fault::Overwrite | Fault::IoErrors | Fault::SilentCommit | Fault::Crash
            ) && (*fault != Fault::SkipGeneration || self.0 == Strategy::Locked)
        };
        Contract::default()
            .reads(
                [Count, Get, Scan, Nearest]
                    .into_iter()
                    .chain(VOCABULARY.reads.iter().copied().map(Own)),
            )
            .faults(Fault::VARIANTS.iter().copied().filter(survives))
            .creates_sidecars(false)
            .checkpoints(false)
            .peers_excuse_busy(false)
            .refuses_writes(true)
            .close_is_final(true)
    }
}

fn virtual_stat(path: &Path) -> std::io::Result<FileStat> {
    let probe::Stat { device, inode, size, modified, .. } = probe::stat(path)?;
    let time =
        modified.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
    Ok(FileStat { device, inode, size, modified: time, changed: time })
}

struct StoreReader {
    reader: store::Reader,
    notes: store::Collection,
    /// The handle and matrix at the last inspection.
    last_seen: Option<(u64, Option<u64>)>,
}

impl Reader for StoreReader {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        let found = |record: Record| Found::new(record.id, record.text);
        let rows = |records: Vec<Record>| Answer::Rows(records.into_iter().map(found).collect());
        let hits = |hits: Vec<Hit>| -> Vec<Found> {
            hits.into_iter().map(|hit| found(hit.record).at(hit.distance.into())).collect()
        };
        let on = |shelf: usize| Filter::all().metadata(&json!({ SHELF: shelf }));
        Ok(match read {
            Read::Count => Answer::Count(self.notes.count()?),
            Read::Get(ids) => rows(self.notes.get(&Selection::ids(ids))?),
            Read::Scan => rows(self.notes.scan()?),
            Read::Nearest { vector, k } => Answer::Rows(hits(self.notes.nearest(vector, *k)?)),
            Read::Own(verb, arguments) => match Query::of(*verb, arguments) {
                Query::Page { shelf, offset, limit } => {
                    rows(self.notes.get(&Selection::all().filter(on(shelf)?).page(offset, limit))?)
                }
                Query::Rank { shelf, vectors, k } => {
                    let lists = self.notes.nearest_each(&vectors, k, &on(shelf)?)?;
                    Answer::Lists(lists.into_iter().map(hits).collect())
                }
                Query::Search(word) => {
                    let matches = self.notes.search(word, usize::MAX, &Filter::all())?;
                    rows(matches.into_iter().map(|hit| hit.record).collect())
                }
                Query::List => {
                    Answer::Count(self.reader.collections()?.iter().map(|c| c.count).sum())
                }
            },
            _ => return Err(ReaderError::new(ErrorKind::Other, "the store has no such read")),
        })
    }

    fn close(&mut self) -> Result<(), ReaderError> {
        self.reader.close();
        Ok(())
    }

    fn write(&mut self) -> Result<(), ReaderError> {
        // The read replaces an outdated handle, which an inspection does not.
        self.notes.count()?;
        let update = "UPDATE documents SET document = 'written by a reader'";
        Ok(self.reader.inspect(|handle| handle.connection.execute_batch(update))??)
    }

    fn inspect(&mut self) -> Vec<(String, String)> {
        let last_seen = &mut self.last_seen;
        self.reader.inspect(|handle| facts(&handle, last_seen)).unwrap_or_default()
    }
}

fn facts(now: &Inspection, last_seen: &mut Option<(u64, Option<u64>)>) -> Vec<(String, String)> {
    let last = last_seen.replace((now.handle, now.matrix));
    let age = |same| if same { "same" } else { "new" };
    let matrix = now.matrix.map(|_| age(last.is_some_and(|last| last.1 == now.matrix)));
    let sql = "SELECT count(*) FROM documents";
    let count = now.connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    let count = count.map_or_else(|error| error.to_string(), |count| count.to_string());
    let mut facts = vec![
        ("mode", now.mode),
        ("handle", age(last.is_some_and(|last| last.0 == now.handle))),
        ("matrix", matrix.unwrap_or("none")),
        ("count", &count),
    ];
    if let Some((baseline, present)) = now.signatures.as_ref().filter(|(old, new)| old != new) {
        let components = baseline.compare(present).into_iter();
        facts.extend(
            components.map(|(name, differs)| (name, if differs { "changed" } else { "unchanged" })),
        );
    }
    facts.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
