//! A database as an answer: whether it is sound, its schema, and the rows of each table.

use crate::halt::Halt;
use crate::sql::{connect, damage};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use sha2::{Digest, Sha256};
use staleproof_model::Answer;
use std::collections::BTreeMap;
use std::path::Path;

const SOUNDNESS: &str = "/integrity_check";
/// Statistics are no part of a state. A virtual table's rows are in its shadow tables.
const SCHEMA: &str = "SELECT name, sql, type = 'table' AND rootpage FROM sqlite_schema
    WHERE sql NOT NULL AND name NOT GLOB 'sqlite_stat*'";

/// Recovers the database from any sidecars beside it, so it must be a copy of our own.
pub fn contents(database: &Path) -> Answer {
    let read = || connect(database, &Halt::default()).and_then(|connection| fields(&connection));
    // Recovering what a link leads to would change a database that is not ours.
    let fields = match (database.is_file() && !database.is_symlink()).then(read) {
        Some(Ok(fields)) => fields,
        Some(Err(error)) => [(SOUNDNESS.into(), error.to_string())].into(),
        None => [(SOUNDNESS.into(), "there is no file at {out}".into())].into(),
    };
    Answer::Fields(fields)
}

fn fields(connection: &Connection) -> rusqlite::Result<BTreeMap<String, String>> {
    let soundness = damage(connection).unwrap_or("ok".into());
    let mut fields = BTreeMap::from([(SOUNDNESS.to_owned(), soundness)]);
    let mut schema = connection.prepare(SCHEMA)?;
    for entry in schema.query_map([], |row| <(String, String, bool)>::try_from(row))? {
        let (name, sql, has_rows) = entry?;
        fields.insert(format!("/schema/{name}"), sql);
        if has_rows {
            // A table may need a collation of the application's.
            let rows = rows(connection, &name).unwrap_or_else(|error| error.to_string());
            fields.insert(format!("/rows/{name}"), rows);
        }
    }
    Ok(fields)
}

/// Their number and a digest, whatever their order: VACUUM may renumber them.
fn rows(connection: &Connection, table: &str) -> rusqlite::Result<String> {
    let mut statement =
        connection.prepare(&format!("SELECT * FROM \"{}\"", table.replace('"', "\"\"")))?;
    let columns = statement.column_count();
    let digest = |row: &rusqlite::Row| {
        let mut hasher = Sha256::new();
        for column in 0..columns {
            match row.get_ref(column)? {
                ValueRef::Text(bytes) => {
                    hasher.update([format!("text {} ", bytes.len()).as_bytes(), bytes].concat())
                }
                ValueRef::Blob(bytes) => {
                    hasher.update([format!("blob {} ", bytes.len()).as_bytes(), bytes].concat())
                }
                other => hasher.update(format!("{other:?}")),
            }
        }
        Ok(<[u8; 32]>::from(hasher.finalize()))
    };
    let mut digests = statement.query_map([], digest)?.collect::<rusqlite::Result<Vec<_>>>()?;
    digests.sort_unstable();
    Ok(format!(
        "{}, digest {:.12}",
        crate::text::plural(digests.len(), "row"),
        crate::text::sha256(digests.as_flattened())
    ))
}
