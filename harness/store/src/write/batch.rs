//! Changes to one collection inside one transaction.

use super::lexical::Backlog;
use crate::record::check_vector;
use crate::tables::Documents;
use crate::{Error, Record, Result, Update};
use rusqlite::{Connection, OptionalExtension, params};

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
        match self.rowid(&record.id)? {
            Some(_) => Err(Error::DuplicateId(record.id.clone())),
            None => self.write(record, None),
        }
    }

    pub fn upsert(&mut self, record: &Record) -> Result<()> {
        self.write(record, self.rowid(&record.id)?)
    }

    pub fn update(&mut self, update: &Update) -> Result<bool> {
        let Some(mut record) = self.documents.by_id(&update.id)? else { return Ok(false) };
        record.text = update.text.clone().unwrap_or(record.text);
        record.vector = update.vector.clone().unwrap_or(record.vector);
        record.metadata.extend(update.metadata.clone());
        self.upsert(&record).map(|()| true)
    }

    pub fn delete(&mut self, id: &str) -> Result<bool> {
        let Some(rowid) = self.rowid(id)? else { return Ok(false) };
        let sql = "DELETE FROM documents WHERE rowid = ?";
        self.documents.connection.prepare_cached(sql)?.execute([rowid])?;
        self.lexical.note(id, Some(rowid), None);
        Ok(true)
    }

    pub fn finish(self) -> Result<()> {
        self.lexical.apply(&self.documents)
    }

    fn rowid(&self, id: &str) -> Result<Option<i64>> {
        let sql = "SELECT rowid FROM documents WHERE collection_id = ? AND id = ?";
        let mut statement = self.documents.connection.prepare_cached(sql)?;
        Ok(statement
            .query_row(params![self.documents.collection, id], |row| row.get(0))
            .optional()?)
    }

    fn write(&mut self, record: &Record, existing: Option<i64>) -> Result<()> {
        let Documents { connection, collection, dimension } = &mut self.documents;
        check_vector(&record.vector, *dimension)?;
        let size = record.vector.len() as i64;
        if dimension.replace(record.vector.len()).is_none() {
            let sql = "UPDATE collections SET dimension = ? WHERE id = ?";
            connection.execute(sql, [size, *collection])?;
        }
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
        let metadata = serde_json::to_string(&record.metadata).expect("JSON values serialise");
        let blob: Vec<u8> = record.vector.iter().flat_map(|number| number.to_le_bytes()).collect();
        let values = params![*collection, record.id, record.text, metadata, blob, size, self.now];
        connection.prepare_cached(sql)?.execute(values)?;
        let rowid = existing.unwrap_or(connection.last_insert_rowid());
        self.lexical.note(&record.id, existing, Some((rowid, record.text.clone())));
        Ok(())
    }
}
