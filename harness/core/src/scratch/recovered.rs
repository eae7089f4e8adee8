//! What a database's files hold, as far as SQLite would recover it. Where the harness cannot know
//! what a commit wrote, this is how it learns the state.

use crate::error::{Doing, Result};
use crate::halt::Halt;
use crate::image::Image;
use crate::redact::Redactor;
use crate::sql::connect;
use crate::text::excerpt;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use staleproof_intercept::Role;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Copies of a database's files, in a folder of their own.
pub struct FileCopies(tempfile::TempDir);

/// A copy whose main file holds the whole state.
pub struct Recovered {
    pub connection: Connection,
    size: u64,
    copies: FileCopies,
}

impl FileCopies {
    pub fn inside(parent: &Path) -> Result<Self> {
        tempfile::tempdir_in(parent).map(FileCopies).doing("create a folder in", parent)
    }

    pub fn path(&self, role: Role) -> PathBuf {
        self.0.path().join(format!("copy{}", role.suffix()))
    }

    pub fn recover(self, halt: &Halt) -> rusqlite::Result<Recovered> {
        let connection = connect(&self.path(Role::Db), halt)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint(TRUNCATE)")?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        let size = u64::from(number("page_count")?) * u64::from(number("page_size")?);
        Ok(Recovered { connection, size, copies: self })
    }
}

impl Recovered {
    pub fn image(&self, earlier: &Image) -> Result<Image> {
        let path = self.copies.path(Role::Db);
        let read = |file: File| Image::read(file.take(self.size), earlier);
        File::open(&path).and_then(read).doing("read", &path)
    }
}

/// An invariant that does not hold. It prints as its SQL, and then what that gave.
pub struct Broken {
    sql: String,
    /// Its first row, or why it could not run.
    pub result: rusqlite::Result<String>,
}

impl Broken {
    pub fn is_damage(&self) -> bool {
        let code = self.result.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        code == Some(rusqlite::ErrorCode::DatabaseCorrupt)
    }
}

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sql = excerpt(&self.sql.split_whitespace().collect::<Vec<_>>().join(" "), 200);
        match &self.result {
            Ok(row) => write!(f, "{sql}\nreturned {}", excerpt(row, 200)),
            Err(error) => write!(f, "{sql}\nfailed: {}", excerpt(&error.to_string(), 200)),
        }
    }
}

pub fn broken_invariants(
    connection: &Connection,
    invariants: &[String],
    redactor: &Redactor,
) -> Vec<Broken> {
    let first_row = |sql: &String| {
        connection.execute_batch("PRAGMA query_only = ON")?;
        let mut statement = connection.prepare(sql)?;
        let names: Vec<String> = statement.column_names().map(Into::into).collect();
        let mut rows = statement.query([])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let cells = names.iter().enumerate().map(|(index, name)| {
            format!("{name} = {}", shown(row.get_ref_unwrap(index), redactor))
        });
        Ok(Some(cells.collect::<Vec<_>>().join(", ")))
    };
    let broken =
        |sql: &String| Some(Broken { sql: sql.clone(), result: first_row(sql).transpose()? });
    invariants.iter().filter_map(broken).collect()
}

fn shown(value: ValueRef, redactor: &Redactor) -> String {
    let hidden =
        |text: String, quote| redactor.stand_in(&text).unwrap_or(format!("{quote}{text}{quote}"));
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => hidden(number.to_string(), ""),
        ValueRef::Real(number) => hidden(number.to_string(), ""),
        ValueRef::Text(text) => hidden(String::from_utf8_lossy(text).into(), "'"),
        ValueRef::Blob(bytes) => format!("a blob of {} bytes", bytes.len()),
    }
}
