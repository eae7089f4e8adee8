//! Starting databases, built once and copied for each case.

use crate::actor::{LocalWriter, WriterJob, WriterOutcome};
use crate::backend::{Database, Subject};
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::run::Temporary;
use crate::schedule::Start;
use crate::schedule::values::Values;
use crate::sql::{connect, connect_read_only};
use rusqlite::Connection;
use staleproof_model::{Change, Table};
use std::path::Path;

/// Every case copies the database, so a larger one would make each too slow to find anything.
const MAX_EXISTING_BYTES: u64 = 256 << 20;
const COPY_ATTEMPTS: usize = 20;

pub struct Template {
    pub bytes: Vec<u8>,
    pub values: Values,
    pub rows: Vec<Change>,
    /// What `rows` make of an empty table.
    pub table: Table,
}

/// The database with its schema, before the harness has written a row.
pub fn base(database: &Database, halt: &Halt) -> Result<Vec<u8>> {
    let folder = Temporary::new(2 * MAX_EXISTING_BYTES)?;
    let path = folder.path().join(&database.file);
    if let Some(existing) = &database.from {
        copy_consistently(existing, &path)?;
    }
    let set_up =
        connect(&path, halt).and_then(|connection| connection.execute_batch(&database.setup));
    set_up.map_err(|error| Error::Usage(format!("the SQL in `setup` failed: {error}")))?;
    std::fs::read(&path).doing("read", &path)
}

pub fn build(subject: &Subject, base: &[u8], start: &Start, halt: &Halt) -> Result<Template> {
    let database = &subject.database;
    let folder = Temporary::new(4 * (base.len() + start.rows * start.width) as u64)?;
    let path = folder.path().join(&database.file);
    std::fs::write(&path, base).doing("write", &path)?;
    let mode = if start.rollback_journal { "DELETE" } else { "WAL" };
    let switch = |connection: Connection| connection.pragma_update(None, "journal_mode", mode);
    connect(&path, halt).and_then(switch).doing("set the journal mode of", &database.file)?;
    let (values, rows) = Values::start(start, database.dimension);
    commit(subject, &path, rows.clone(), halt)?;
    Ok(Template {
        bytes: std::fs::read(&path).doing("read", &path)?,
        values,
        table: Table::default().with(&rows),
        rows,
    })
}

/// One whole write cycle on a database that nothing else has open.
pub fn commit(subject: &Subject, path: &Path, changes: Vec<Change>, halt: &Halt) -> Result<()> {
    let mut writer = LocalWriter::new(subject.database.clone(), subject.workload, halt.clone());
    let commit = WriterJob::Commit { changes, bare: false, image: None };
    for job in [WriterJob::Open { exclusive: false }, commit] {
        match writer.perform(job, path) {
            WriterOutcome::Done => {}
            WriterOutcome::Busy => {
                return Err(Error::Usage("the backend's SQL locks itself out".into()));
            }
            WriterOutcome::Rejected(reason) | WriterOutcome::Failed(reason) => {
                return Err(Error::Usage(reason));
            }
        }
    }
    Ok(())
}

/// Copies a database that an application may be writing to, and neither changes nor creates a
/// file beside it. Any connection could, so the files are copied until a copy meets no change,
/// and SQLite recovers the copy.
pub fn copy_consistently(source: &Path, copy: &Path) -> Result<()> {
    let source = source.canonicalize().doing("read", source)?;
    if source.metadata().doing("read", &source)?.len() > MAX_EXISTING_BYTES {
        return Err(Error::Usage(format!(
            "{} is larger than the limit of 256 MiB; start from a copy with fewer rows",
            source.display()
        )));
    }
    let beside = |path: &Path, suffix: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name
    };
    const PARTS: [&str; 3] = ["", "-wal", "-journal"];
    let read_all = || -> Result<Vec<_>> {
        let read = |suffix| match std::fs::read(beside(&source, suffix)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).doing("read", beside(&source, suffix)),
        };
        PARTS.into_iter().map(read).collect()
    };
    let is_live = || ["-wal", "-shm"].iter().all(|part| Path::new(&beside(&source, part)).exists());
    let mut previous = read_all()?;
    for _ in 0..COPY_ATTEMPTS {
        let current = read_all()?;
        if current == previous {
            for (suffix, bytes) in PARTS.into_iter().zip(current) {
                bytes
                    .map_or(Ok(()), |bytes| std::fs::write(beside(copy, suffix), bytes))
                    .doing("write", copy)?;
            }
            let recover =
                |connection: Connection| connection.execute_batch("PRAGMA journal_mode = DELETE");
            return connect(copy, &Halt::default()).and_then(recover).doing("open", &source);
        }
        previous = current;
    }
    // An application that never rests has its sidecars in place, so attaching creates nothing.
    if !is_live() {
        return Err(Error::Usage(format!(
            "{} changes too often to copy; pause its writer",
            source.display()
        )));
    }
    let live = connect_read_only(&source, "mode=ro");
    let pages = live.and_then(|live| staleproof_intercept::pages(&live)).doing("read", &source)?;
    std::fs::write(copy, pages).doing("write", copy)
}
