//! Changes to one collection inside one transaction.

use super::lexical::Backlog;
use crate::metadata;
use crate::record::check_vector;
use crate::tables::Documents;
use crate::{Error, Record, Result, Update};
use rusqlite::{Connection, params};

pub(super) struct Batch<'a> {
    pub documents: Documents<'a>,
    now: String,
    lexical: Backlog,
}

pub(super) fn now(connection: &Connection) -> Result<String> {
    let mut statement = connection.prepare_cached("SELECT strftime('%Y-%m-%dT%H:%M:%f+00:00')")?;
    Ok(statement.query_row([], |row| row.get(0))?)
}

impl<'a> Batch<'a> {
    pub fn new(documents: Documents<'a>) -> Result<Self> {
        Ok(Batch { now: now(documents.connection)?, documents, lexical: Backlog::default() })
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        match self.documents.rowid(&record.id)? {
            Some(_) => Err(Error::DuplicateId(record.id.clone())),
            None => self.write(record, None),
        }
    }

    pub fn upsert(&mut self, record: &Record) -> Result<()> {
        self.write(record, self.documents.rowid(&record.id)?)
    }

    /// Writes only the columns that `update` names.
    pub fn update(&mut self, update: &Update) -> Result<bool> {
        let Some(rowid) = self.documents.rowid(&update.id)? else { return Ok(false) };
        let mut members = self.documents.by_rowid(rowid)?.exact_metadata();
        members.extend(update.metadata.iter().map(|(key, value)| (key.clone(), value.into())));
        let sets_keys = !update.metadata.is_empty();
        let metadata = sets_keys.then(|| metadata::encode(&update.id, members)).transpose()?;
        let blob = update.vector.as_ref().map(|vector| self.admit(vector)).transpose()?;
        let size = update.vector.as_ref().map(|vector| vector.len() as i64);
        let sql = "UPDATE documents SET document = coalesce(?2, document),
                   metadata_json = coalesce(?3, metadata_json), embedding = coalesce(?4, embedding),
                   dim = coalesce(?5, dim), updated_at = ?6 WHERE rowid = ?1";
        let values = params![rowid, update.text, metadata, blob, size, self.now];
        self.documents.connection.prepare_cached(sql)?.execute(values)?;
        if let Some(text) = &update.text {
            self.lexical.note(&update.id, Some(rowid), Some((rowid, text.clone())));
        }
        Ok(true)
    }

    pub fn delete(&mut self, id: &str) -> Result<bool> {
        let Some(rowid) = self.documents.rowid(id)? else { return Ok(false) };
        let sql = "DELETE FROM documents WHERE rowid = ?";
        self.documents.connection.prepare_cached(sql)?.execute([rowid])?;
        self.lexical.note(id, Some(rowid), None);
        Ok(true)
    }

    pub fn finish(self) -> Result<()> {
        self.lexical.apply(&self.documents)
    }

    /// Checks a vector, lets the first one fix the dimension, and returns its stored form.
    fn admit(&mut self, vector: &[f32]) -> Result<Vec<u8>> {
        let Documents { connection, collection, dimension } = &mut self.documents;
        check_vector(vector, *dimension)?;
        if dimension.replace(vector.len()).is_none() {
            let sql = "UPDATE collections SET dimension = ? WHERE id = ?";
            connection.execute(sql, [vector.len() as i64, *collection])?;
        }
        Ok(vector.iter().flat_map(|number| number.to_le_bytes()).collect())
    }

    fn write(&mut self, record: &Record, existing: Option<i64>) -> Result<()> {
        let (blob, size) = (self.admit(&record.vector)?, record.vector.len() as i64);
        let Documents { connection, collection, .. } = self.documents;
        let sql = match existing {
            Some(_) => {
                "UPDATE documents SET document = ?3, metadata_json = ?4, embedding = ?5, dim = ?6,
                 updated_at = ?7 WHERE collection_id = ?1 AND id = ?2"
            }
            None => {
                "INSERT INTO documents
                 (collection_id, id, document, metadata_json, embedding, dim, created_at, updated_at)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)"
            }
        };
        let metadata = metadata::encode(&record.id, record.exact_metadata())?;
        let values = params![collection, record.id, record.text, metadata, blob, size, self.now];
        connection.prepare_cached(sql)?.execute(values)?;
        let rowid = existing.unwrap_or(connection.last_insert_rowid());
        self.lexical.note(&record.id, existing, Some((rowid, record.text.clone())));
        Ok(())
    }
}
