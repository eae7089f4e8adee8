//! The writing side.

mod batch;
mod lexical;

use crate::tables::{self, Documents};
use crate::{Change, CollectionInfo, Error, FILE_NAME, Record, Result, Selection, Update};
use batch::Batch;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use std::path::Path;

/// Creates whichever tables are missing.
pub const SCHEMA: &str = include_str!("schema.sql");

/// For MemPalace's lookups. Only a new file gets them: an older one may lack the columns, or hold
/// metadata that SQLite refuses to index.
const INDEXES: &str = "
    CREATE INDEX idx_documents_coll_wing_room_hall ON documents (collection_id, wing, room, hall);
    CREATE INDEX idx_documents_coll_source_file
        ON documents (collection_id, json_extract(metadata_json, '$.source_file'))";

const RAISE_GENERATION: &str = "
    INSERT INTO meta VALUES ('write_generation', '1'), ('write_token', hex(randomblob(8)))
    ON CONFLICT (key) DO UPDATE
    SET value = iif(key = 'write_token', excluded.value, CAST(value + 1 AS TEXT))";

/// Writes to a store. Each call is one transaction: it is applied whole and synced, or not at all.
pub struct Writer {
    connection: Connection,
}

impl Writer {
    /// Opens the store in `folder`, creating both if need be. A new folder is private to its owner.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        create_private(folder).map_err(Error::io("create", folder))?;
        // An absolute path cannot be mistaken for a URI.
        let path = std::path::absolute(folder).map_err(Error::io("find", folder))?.join(FILE_NAME);
        let mut connection = Connection::open_with_flags(path, OpenFlags::default())?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let is_new = !transaction.table_exists(None, "documents")?;
        transaction.execute_batch(SCHEMA)?;
        if is_new {
            transaction.execute_batch(INDEXES)?;
        }
        if !transaction.column_exists(None, "collections", "dimension")? {
            transaction.execute_batch("ALTER TABLE collections ADD COLUMN dimension INTEGER")?;
        }
        if !tables::has_lexical_index(&transaction)? {
            lexical::rebuild(&transaction)?;
            transaction.execute_batch(RAISE_GENERATION)?;
        }
        transaction.commit()?;
        Ok(Writer { connection })
    }

    /// Adopts a connection to an existing store, with whatever settings it has.
    #[doc(hidden)]
    pub fn on(connection: Connection) -> Self {
        Writer { connection }
    }

    /// For checkpoints, `VACUUM` and pragmas, or to `BEGIN IMMEDIATE` and `COMMIT` around
    /// several calls. Rows changed through it do not raise the generation.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Does nothing if the collection exists.
    pub fn create_collection(&mut self, name: &str) -> Result<()> {
        self.transact(|connection| {
            let sql = "INSERT INTO collections (name, created_at) VALUES (?, ?)
                       ON CONFLICT (name) DO NOTHING";
            connection.execute(sql, [name, &batch::now(connection)?])?;
            Ok(())
        })
    }

    /// Deletes the collection and its records. Fails if it does not exist.
    pub fn delete_collection(&mut self, name: &str) -> Result<()> {
        self.transact(|connection| {
            let id = Documents::of(connection, name)?.collection;
            connection.execute("DELETE FROM docs_fts WHERE collection_id = ?", [id])?;
            connection.execute("DELETE FROM documents WHERE collection_id = ?", [id])?;
            connection.execute("DELETE FROM collections WHERE id = ?", [id])?;
            Ok(())
        })
    }

    /// In order of name.
    pub fn collections(&self) -> Result<Vec<CollectionInfo>> {
        let alone = self.connection.is_autocommit();
        let _snapshot = alone.then(|| self.connection.unchecked_transaction()).transpose()?;
        tables::collections(&self.connection)
    }

    /// Fails if an id exists already.
    pub fn add(&mut self, collection: &str, records: &[Record]) -> Result<()> {
        self.batch(collection, |batch| records.iter().try_for_each(|record| batch.add(record)))
    }

    /// Adds or replaces. Fails if an id comes twice.
    pub fn upsert(&mut self, collection: &str, records: &[Record]) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = records.iter().find(|record| !seen.insert(&record.id)) {
            return Err(Error::DuplicateId(repeated.id.clone()));
        }
        self.batch(collection, |batch| records.iter().try_for_each(|record| batch.upsert(record)))
    }

    /// Returns how many of the records existed. The others are left out.
    pub fn update(&mut self, collection: &str, updates: &[Update]) -> Result<usize> {
        self.batch(collection, |batch| {
            updates.iter().map(|update| Ok(usize::from(batch.update(update)?))).sum()
        })
    }

    /// Returns how many records were deleted.
    pub fn delete(&mut self, collection: &str, selection: &Selection) -> Result<usize> {
        self.batch(collection, |batch| {
            let ids = batch.documents.select_ids(selection)?;
            ids.iter().map(|id| Ok(usize::from(batch.delete(id)?))).sum()
        })
    }

    /// Applies changes of any kind, in order.
    pub fn apply(&mut self, collection: &str, changes: &[Change]) -> Result<()> {
        self.batch(collection, |batch| {
            changes.iter().try_for_each(|change| match change {
                Change::Add(record) => batch.add(record),
                Change::Upsert(record) => batch.upsert(record),
                Change::Update(update) => batch.update(update).map(drop),
                Change::Delete(id) => batch.delete(id).map(drop),
            })
        })
    }

    fn batch<T>(&mut self, name: &str, work: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        self.transact(|connection| {
            let mut batch = Batch::new(Documents::of(connection, name)?)?;
            let value = work(&mut batch)?;
            batch.finish()?;
            Ok(value)
        })
    }

    fn transact<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let counted = |connection: &Connection| {
            let value = work(connection)?;
            connection.prepare_cached(RAISE_GENERATION)?.execute([])?;
            Ok::<_, Error>(value)
        };
        if self.connection.is_autocommit() {
            let own = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            counted(&own).and_then(|value| Ok(own.commit().map(|()| value)?))
        } else {
            let nested = self.connection.savepoint()?;
            counted(&nested).and_then(|value| Ok(nested.commit().map(|()| value)?))
        }
    }
}

/// An existing folder keeps its mode, and missing parents get the usual one.
fn create_private(folder: &Path) -> std::io::Result<()> {
    if let Some(parent) = folder.parent() {
        std::fs::create_dir_all(parent)?;
    }
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
