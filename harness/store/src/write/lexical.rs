//! Keeps `docs_fts` in step with `documents`.
//!
//! FTS5 cannot look an entry up by id, so an entry takes its document's rowid where that is free.
//! Other writers do not align them; their entries are found in one scan for the whole batch.

use crate::Result;
use crate::tables::Documents;
use rusqlite::{Connection, OptionalExtension, params};
use std::collections::{BTreeMap, HashSet};

/// The index's share of one batch. It is applied at the end and in rowid order, because FTS5
/// writes out a segment whenever rowids go backwards or another statement opens a savepoint.
#[derive(Default)]
pub(super) struct Backlog(BTreeMap<String, Entry>);

struct Entry {
    old_rowid: Option<i64>,
    new: Option<(i64, String)>,
}

impl Backlog {
    pub fn note(&mut self, id: &str, old_rowid: Option<i64>, new: Option<(i64, String)>) {
        self.0.entry(id.into()).or_insert(Entry { old_rowid, new: None }).new = new;
    }

    pub fn apply(self, documents: &Documents) -> Result<()> {
        let Documents { connection, collection, .. } = *documents;
        let mut owner_of = connection
            .prepare_cached("SELECT collection_id, doc_id FROM docs_fts WHERE rowid = ?")?;
        let mut owner = |rowid: i64| -> rusqlite::Result<Option<(i64, String)>> {
            owner_of.query_row([rowid], |row| row.try_into()).optional()
        };
        let (mut outdated, mut unaligned) = (Vec::new(), HashSet::new());
        for (id, entry) in &self.0 {
            match entry.old_rowid {
                Some(rowid) if owner(rowid)? == Some((collection, id.clone())) => {
                    outdated.push(rowid)
                }
                Some(_) => drop(unaligned.insert(id)),
                None => {}
            }
        }
        if !unaligned.is_empty() {
            let sql = "SELECT rowid, doc_id FROM docs_fts WHERE collection_id = ?";
            for entry in connection.prepare(sql)?.query_map([collection], |row| row.try_into())? {
                let (rowid, id): (i64, String) = entry?;
                outdated.extend(unaligned.contains(&id).then_some(rowid));
            }
        }
        outdated.sort_unstable();
        for rowid in outdated {
            connection.prepare_cached("DELETE FROM docs_fts WHERE rowid = ?")?.execute([rowid])?;
        }
        let mut added: Vec<_> =
            self.0.iter().filter_map(|(id, entry)| Some((entry.new.as_ref()?, id))).collect();
        added.sort_unstable();
        let sql =
            "INSERT INTO docs_fts (rowid, collection_id, doc_id, document) VALUES (?, ?, ?, ?)";
        for ((rowid, text), id) in added {
            let free = owner(*rowid)?.is_none().then_some(rowid);
            connection.prepare_cached(sql)?.execute(params![free, collection, id, text])?;
        }
        Ok(())
    }
}

/// For a new file, or one last written without FTS5.
pub(super) fn rebuild(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "DELETE FROM docs_fts;
         INSERT INTO docs_fts (rowid, collection_id, doc_id, document)
             SELECT rowid, collection_id, id, document FROM documents;
         INSERT OR REPLACE INTO meta VALUES ('fts5_available', '1');",
    )?)
}
