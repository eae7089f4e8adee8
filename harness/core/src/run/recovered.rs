//! What a database's files hold, as far as SQLite would recover it. Where the harness cannot know
//! what a commit wrote, this is how it learns the state.

use crate::text::{excerpt, sha256};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

/// The places in the header of the change counter and of the two fields that go with it. They
/// depend on checkpoints and on who wrote last, and not on the state.
const COUNTERS: [std::ops::Range<usize>; 2] = [24..28, 92..100];

pub fn digest(image: &[u8]) -> String {
    let (header, rest) = image.split_at(image.len().min(100));
    let kept = header
        .iter()
        .enumerate()
        .filter(|(index, _)| !COUNTERS.iter().any(|it| it.contains(index)));
    sha256(&kept.map(|(_, byte)| *byte).collect::<Vec<_>>()) + &sha256(rest)
}

/// For each invariant that returns a row: its SQL and that row.
pub fn broken_invariants(
    connection: &Connection,
    invariants: &[String],
) -> Vec<rusqlite::Result<String>> {
    let first_row = |sql: &String| {
        connection.execute_batch("PRAGMA query_only = ON")?;
        let mut statement = connection.prepare(sql)?;
        let names: Vec<String> = statement.column_names().map(Into::into).collect();
        let mut rows = statement.query([])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let cells = names
            .iter()
            .enumerate()
            .map(|(index, name)| format!("{name} = {}", shown(row.get_ref_unwrap(index))));
        let sql = sql.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Some(format!(
            "{}\nreturned {}",
            excerpt(&sql, 200),
            excerpt(&cells.collect::<Vec<_>>().join(", "), 200)
        )))
    };
    invariants.iter().filter_map(|sql| first_row(sql).transpose()).collect()
}

fn shown(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(text) => format!("'{}'", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => format!("a blob of {} bytes", bytes.len()),
    }
}
