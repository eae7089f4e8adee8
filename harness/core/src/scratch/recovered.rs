//! What a database's files hold, as far as SQLite would recover it. Where the harness cannot know
//! what a commit wrote, this is how it learns the state.

use super::Spare;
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
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Copies of a database's files, in a folder of their own.
pub struct FileCopies(tempfile::TempDir);

impl FileCopies {
    pub fn inside(parent: &Path) -> Result<Self> {
        tempfile::tempdir_in(parent).map(FileCopies).doing("create a folder in", parent)
    }

    pub fn path(&self, role: Role) -> PathBuf {
        self.0.path().join(format!("copy{}", role.suffix()))
    }
}

/// Copies of a case's files, as they are.
pub struct Recoverable {
    pub copies: FileCopies,
    /// What the copy of the main file holds.
    main: Image,
    spare: Arc<Spare>,
}

/// A copy whose main file holds the whole state.
pub struct Recovered {
    pub connection: Connection,
    /// With the other files of the state before.
    pub image: Image,
    /// Last, so that its file is kept only once the connection is closed.
    _files: KeptCopy,
}

struct KeptCopy(Recoverable);

impl Drop for KeptCopy {
    fn drop(&mut self) {
        let Recoverable { copies, main, spare } = &mut self.0;
        spare.keep(&copies.path(Role::Db), std::mem::take(main));
    }
}

impl Recoverable {
    /// Holds the main file alone.
    pub fn new(parent: &Path, main: Image, spare: Arc<Spare>) -> Result<Self> {
        let copies = FileCopies::inside(parent)?;
        let path = copies.path(Role::Db);
        match spare.take(&path) {
            Some(holds) => {
                let file = File::options().write(true).open(&path);
                file.and_then(|file| main.write_over(&file, &holds)).doing("write", &path)?;
            }
            None => main.save(&path)?,
        }
        Ok(Recoverable { copies, main, spare })
    }

    /// The inner error is SQLite's.
    pub fn recover(mut self, earlier: &Image, halt: &Halt) -> Result<rusqlite::Result<Recovered>> {
        let (path, wal) = (self.copies.path(Role::Db), self.copies.path(Role::Wal));
        let mut changed = pages_in_wal(&wal).doing("read", &wal)?;
        if self.copies.path(Role::Journal).exists() {
            changed.push(0..self.main.size() as u64);
        }
        let (connection, size) = match checkpoint(&path, halt) {
            Ok(recovered) => recovered,
            Err(error) => return Ok(Err(error)),
        };
        let reread = |file| self.main.reread(&file, &changed, earlier);
        self.main = File::open(&path).and_then(reread).doing("read", &path)?;
        let image = self.main.truncated(size);
        Ok(Ok(Recovered { connection, image, _files: KeptCopy(self) }))
    }
}

/// Also returns the database's size in bytes.
fn checkpoint(path: &Path, halt: &Halt) -> rusqlite::Result<(Connection, usize)> {
    let connection = connect(path, halt)?;
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint(TRUNCATE)")?;
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let size = number("page_count")? as usize * number("page_size")? as usize;
    Ok((connection, size))
}

/// The places in the main file of the pages that any frame names, whether or not it is valid.
fn pages_in_wal(path: &Path) -> io::Result<Vec<Range<u64>>> {
    const HEADER_BYTES: u64 = 32;
    const FRAME_HEADER_BYTES: u64 = 24;
    const PAGE_SIZE_AT: u64 = 8;
    let length = path.metadata().map_or(0, |file| file.len());
    if length <= HEADER_BYTES {
        return Ok(Vec::new());
    }
    let wal = File::open(path)?;
    let number_at = |offset| {
        let mut bytes = [0; 4];
        wal.read_exact_at(&mut bytes, offset).map(|()| u64::from(u32::from_be_bytes(bytes)))
    };
    let (page_size, mut pages) = (number_at(PAGE_SIZE_AT)?, Vec::new());
    let frame_bytes = FRAME_HEADER_BYTES + page_size;
    for frame in 0..(length - HEADER_BYTES) / frame_bytes {
        let end = number_at(HEADER_BYTES + frame * frame_bytes)? * page_size;
        pages.push(end.saturating_sub(page_size)..end);
    }
    Ok(pages)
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
