//! The schema and the queries that all planted readers share.

use rusqlite::{Connection, OpenFlags, OptionalExtension, Result};
use staleproof_core::Database;
use staleproof_model::{Answer, Found, Read};
use staleproof_store::testing::read_only_uri;
use std::path::Path;

pub fn database() -> Database {
    Database::new(
        "app.db",
        "CREATE TABLE meta (generation INTEGER); INSERT INTO meta VALUES (0);
         CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT NOT NULL, vector BLOB NOT NULL);",
        "INSERT INTO notes VALUES (:id, :text, :vector)
         ON CONFLICT (id) DO UPDATE SET body = :text, vector = :vector",
        "DELETE FROM notes WHERE id = :id",
    )
    .on_commit("UPDATE meta SET generation = generation + 1")
}

pub fn open_uri(uri: &str) -> Result<Connection> {
    Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}

pub fn open(path: &Path, immutable: bool) -> Result<Connection> {
    open_uri(&read_only_uri(path, immutable))
}

pub fn beside(path: &Path, suffix: &str) -> String {
    format!("{}{suffix}", path.display())
}

pub fn number(connection: &Connection, sql: &str) -> Result<i64> {
    connection.query_row(sql, [], |row| row.get(0))
}

pub type Note = (String, String, Vec<u8>);

pub fn all(connection: &Connection) -> Result<Vec<Note>> {
    connection.prepare("SELECT * FROM notes")?.query_map([], |row| row.try_into())?.collect()
}

pub fn by_ids(connection: &Connection, ids: &[String]) -> Result<Vec<Note>> {
    let mut statement = connection.prepare("SELECT * FROM notes WHERE id = ?")?;
    ids.iter()
        .filter_map(|id| statement.query_row([id], |row| row.try_into()).optional().transpose())
        .collect()
}

/// Reads only the pages it needs. The caller provides the snapshot.
pub fn query(connection: &Connection, read: &Read) -> Result<Answer> {
    Ok(match read {
        Read::Count => {
            Answer::Count(number(connection, "SELECT count(*) FROM notes")?.unsigned_abs())
        }
        Read::Get(ids) => answer(&by_ids(connection, ids)?, &Read::Scan),
        _ => answer(&all(connection)?, read),
    })
}

pub fn in_transaction(connection: &Connection, read: &Read) -> Result<Answer> {
    let _snapshot = connection.unchecked_transaction()?;
    query(connection, read)
}

pub fn answer(notes: &[Note], read: &Read) -> Answer {
    let found = |(id, text, _): &Note| Found::new(id, text);
    match read {
        Read::Count => Answer::Count(notes.len() as u64),
        Read::Get(ids) => {
            let ids: std::collections::HashSet<_> = ids.iter().collect();
            Answer::Rows(notes.iter().filter(|note| ids.contains(&note.0)).map(found).collect())
        }
        Read::Nearest { vector, k } => {
            let mut ranked: Vec<_> =
                notes.iter().map(|note| (distance(&note.2, vector), note)).collect();
            ranked.sort_by(|left, right| left.0.total_cmp(&right.0));
            Answer::Rows(
                ranked
                    .iter()
                    .take(*k)
                    .map(|(distance, note)| found(note).at((*distance).into()))
                    .collect(),
            )
        }
        _ => Answer::Rows(notes.iter().map(found).collect()),
    }
}

fn distance(blob: &[u8], query: &[f32]) -> f32 {
    let numbers = blob.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
    let sums = |[dot, ours, theirs]: [f32; 3], (a, b): (f32, &f32)| {
        [dot + a * b, ours + a * a, theirs + b * b]
    };
    let [dot, ours, theirs] = numbers.zip(query).fold([0.0; 3], sums);
    if ours * theirs == 0.0 { 1.0 } else { 1.0 - dot / (ours * theirs).sqrt() }
}
