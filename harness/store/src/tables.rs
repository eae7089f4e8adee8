//! The queries that the reader and the writer share. The caller provides the snapshot.

use crate::metadata::{self, Members};
use crate::record::decode_vector;
use crate::{CollectionInfo, Error, Filter, Match, Record, Result, Selection};
use rusqlite::{Connection, OptionalExtension, Row, params};

macro_rules! select_records {
    ($rest:literal) => {
        concat!("SELECT id, document, metadata_json, embedding FROM documents ", $rest)
    };
}

/// One collection as one connection sees it.
pub(crate) struct Documents<'a> {
    pub connection: &'a Connection,
    pub collection: i64,
    pub dimension: Option<usize>,
}

impl<'a> Documents<'a> {
    pub fn of(connection: &'a Connection, name: &str) -> Result<Self> {
        // Older files have no dimension column, so it cannot be named in the query.
        let mut statement =
            connection.prepare_cached("SELECT * FROM collections WHERE name = ?")?;
        let found = statement.query_row([name], |row| {
            Ok((row.get("id")?, row.get::<_, Option<u32>>("dimension").ok().flatten()))
        });
        let (collection, mut dimension) =
            found.optional()?.ok_or_else(|| Error::NoSuchCollection(name.into()))?;
        if dimension.is_none() {
            let first = "SELECT dim FROM documents WHERE collection_id = ? ORDER BY rowid LIMIT 1";
            dimension = connection.query_row(first, [collection], |row| row.get(0)).optional()?;
        }
        Ok(Documents { connection, collection, dimension: dimension.map(|size| size as usize) })
    }

    pub fn count(&self) -> Result<u64> {
        let sql = "SELECT count(*) FROM documents WHERE collection_id = ?";
        let count: i64 =
            self.connection.prepare_cached(sql)?.query_row([self.collection], |row| row.get(0))?;
        Ok(count.unsigned_abs())
    }

    pub fn rowid(&self, id: &str) -> Result<Option<i64>> {
        let sql = "SELECT rowid FROM documents WHERE collection_id = ? AND id = ?";
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_row(params![self.collection, id], |row| row.get(0)).optional()?)
    }

    pub fn by_id(&self, id: &str) -> Result<Option<Record>> {
        let sql = select_records!("WHERE collection_id = ? AND id = ?");
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.query_and_then(params![self.collection, id], record)?.next().transpose()
    }

    pub fn by_rowid(&self, rowid: i64) -> Result<Record> {
        let mut statement = self.connection.prepare_cached(select_records!("WHERE rowid = ?"))?;
        statement.query_row([rowid], |row| Ok(record(row)))?
    }

    pub fn with_embedding<T>(&self, rowid: i64, work: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mut statement =
            self.connection.prepare_cached("SELECT embedding FROM documents WHERE rowid = ?")?;
        Ok(statement.query_row([rowid], |row| Ok(work(row.get_ref(0)?.as_blob()?)))?)
    }

    pub fn select(&self, selection: &Selection) -> Result<Vec<Record>> {
        if let Some(ids) = &selection.ids {
            let records = ids.iter().filter_map(|id| self.by_id(id).transpose());
            return page(records, selection, selection.offset);
        }
        // With no filter SQLite can skip the offset without decoding it.
        let skipped = if selection.filter.tests.is_empty() { selection.offset } else { 0 };
        let sql = select_records!("WHERE collection_id = ? ORDER BY rowid LIMIT -1 OFFSET ?");
        let mut statement = self.connection.prepare_cached(sql)?;
        let offset = i64::try_from(skipped).unwrap_or(i64::MAX);
        let records = statement.query_and_then([self.collection, offset], record)?;
        page(records, selection, selection.offset - skipped)
    }

    /// Reads no metadata unless there is a filter, so that a damaged record can be deleted.
    pub fn select_ids(&self, selection: &Selection) -> Result<Vec<String>> {
        if !selection.filter.tests.is_empty() {
            return Ok(self.select(selection)?.into_iter().map(|record| record.id).collect());
        }
        let mut found = Vec::new();
        if let Some(ids) = &selection.ids {
            for id in ids {
                found.extend(self.rowid(id)?.map(|_| id.clone()));
            }
        } else {
            let sql = "SELECT id FROM documents WHERE collection_id = ? ORDER BY rowid";
            let mut statement = self.connection.prepare_cached(sql)?;
            for id in statement.query_map([self.collection], |row| row.get(0))? {
                found.push(id?);
            }
        }
        let limit = selection.limit.unwrap_or(usize::MAX);
        Ok(found.into_iter().skip(selection.offset).take(limit).collect())
    }

    pub fn search(&self, words: &str, limit: usize, filter: &Filter) -> Result<Vec<Match>> {
        if !has_lexical_index(self.connection)? {
            return Err(Error::NoLexicalIndex);
        }
        // A word holds no quote, so quoting it keeps it from being read as FTS syntax.
        let terms: Vec<_> = (words
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_'))
        .filter(|word| word.chars().count() >= 2)
        .map(|word| format!("\"{word}\""))
        .collect();
        let mut matches = Vec::new();
        if terms.is_empty() {
            return Ok(matches);
        }
        let mut statement = self.connection.prepare_cached(
            "SELECT doc_id, bm25(docs_fts) FROM docs_fts
             WHERE docs_fts MATCH ? AND collection_id = ? ORDER BY 2, rowid",
        )?;
        let mut rows = statement.query(params![terms.join(" OR "), self.collection])?;
        while matches.len() < limit
            && let Some(row) = rows.next()?
        {
            let score = -row.get::<_, f64>(1)?;
            let record = self.by_id(&row.get::<_, String>(0)?)?;
            let kept = record.filter(|record| filter.accepts(record));
            matches.extend(kept.map(|record| Match { record, score }));
        }
        Ok(matches)
    }
}

fn page(
    records: impl Iterator<Item = Result<Record>>,
    selection: &Selection,
    mut to_skip: usize,
) -> Result<Vec<Record>> {
    // Errors are never skipped: they must end the read.
    let wanted = records.filter(|record| match record {
        Ok(record) if !selection.filter.accepts(record) => false,
        Ok(_) if to_skip > 0 => {
            to_skip -= 1;
            false
        }
        _ => true,
    });
    wanted.take(selection.limit.unwrap_or(usize::MAX)).collect()
}

fn record(row: &Row) -> Result<Record> {
    let vector = decode_vector(row.get_ref(3)?.as_blob().map_err(rusqlite::Error::from)?);
    Ok(Record::stored(row.get(0)?, row.get(1)?, members(row, 0, 2)?, vector.collect()))
}

/// The metadata of a row. Its id goes into the error.
pub(crate) fn members(row: &Row, id_column: usize, json_column: usize) -> Result<Members> {
    let id = row.get_ref(id_column)?.as_str().map_err(rusqlite::Error::from)?;
    metadata::decode(id, row.get_ref(json_column)?.as_bytes().map_err(rusqlite::Error::from)?)
}

pub(crate) fn meta(connection: &Connection, key: &str) -> Result<Option<String>> {
    let mut statement = connection.prepare_cached("SELECT value FROM meta WHERE key = ?")?;
    Ok(statement.query_row([key], |row| row.get(0)).optional()?)
}

pub(crate) fn has_lexical_index(connection: &Connection) -> Result<bool> {
    Ok(meta(connection, "fts5_available")?.as_deref() == Some("1"))
}

pub(crate) fn collections(connection: &Connection) -> Result<Vec<CollectionInfo>> {
    let mut statement = connection.prepare_cached("SELECT name FROM collections ORDER BY name")?;
    let describe = |name: rusqlite::Result<String>| {
        let name = name?;
        let documents = Documents::of(connection, &name)?;
        Ok(CollectionInfo { dimension: documents.dimension, count: documents.count()?, name })
    };
    statement.query_map([], |row| row.get(0))?.map(describe).collect()
}
