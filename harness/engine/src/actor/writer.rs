//! The harness's own writer: the backend's SQL, or the store's writer, on one connection.

use super::{Callee, Halt, Job, Reply, Site};
use crate::backend::{Database, store};
use crate::schedule::{Checkpoint, values};
use crate::sql::connect;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, ErrorCode, Statement};
use serde::{Deserialize, Serialize};
use staleproof_intercept::observe_thread;
use staleproof_model::Change;
use staleproof_store::Record;
use std::path::{Path, PathBuf};

#[derive(Debug, Serialize, Deserialize)]
pub enum WriterJob {
    Open {
        exclusive: bool,
    },
    /// `image` receives a page-level copy of the state being committed.
    Commit {
        changes: Vec<Change>,
        bare: bool,
        image: Option<PathBuf>,
    },
    Spill(Vec<Change>),
    Rollback,
    Checkpoint(Checkpoint),
    Vacuum,
    Close,
}

/// After anything but `Done`, the writer has no open transaction.
#[derive(Debug, Serialize, Deserialize)]
pub enum WriterOutcome {
    Done,
    Busy,
    /// The backend's SQL is at fault, or the disk is full.
    Rejected(String),
    Failed(String),
}

pub struct LocalWriter {
    database: Database,
    halt: Halt,
    /// It only holds the connection, unless the database is a store.
    open: Option<staleproof_store::Writer>,
}

impl LocalWriter {
    pub fn new(database: Database, halt: Halt) -> Self {
        LocalWriter { database, halt, open: None }
    }

    pub fn perform(&mut self, job: WriterJob, path: &Path) -> WriterOutcome {
        let Err(outcome) = self.attempt(job, path) else { return WriterOutcome::Done };
        if let Some(writer) = self.open.as_ref().filter(|open| !open.connection().is_autocommit()) {
            // If this fails too, the next job reports why.
            let _ = writer.connection().execute_batch("ROLLBACK");
        }
        outcome
    }

    fn attempt(&mut self, job: WriterJob, path: &Path) -> Result<(), WriterOutcome> {
        let Some(writer) = &mut self.open else {
            if let WriterJob::Open { exclusive } = job {
                self.open =
                    Some(staleproof_store::Writer::on(attach(path, exclusive, &self.halt)?));
            }
            return Ok(());
        };
        match job {
            WriterJob::Commit { changes, bare, image } => {
                write(writer, &self.database, &changes, bare)?;
                if let Some(image) = image {
                    save_image(writer.connection(), &image)?;
                }
                writer.connection().execute_batch("COMMIT")?;
            }
            WriterJob::Spill(changes) => {
                write(writer, &self.database, &changes, false)?;
                writer.connection().cache_flush()?;
            }
            WriterJob::Rollback => writer.connection().execute_batch("ROLLBACK")?,
            WriterJob::Checkpoint(mode) => {
                let sql = format!("PRAGMA wal_checkpoint({mode})");
                if writer.connection().query_row(&sql, [], |row| row.get(0))? {
                    return Err(WriterOutcome::Busy);
                }
            }
            WriterJob::Vacuum => writer.connection().execute_batch("VACUUM")?,
            WriterJob::Open { .. } | WriterJob::Close => self.open = None,
        }
        Ok(())
    }
}

/// Opens and does the first read, which is what creates the sidecars.
fn attach(path: &Path, exclusive: bool, halt: &Halt) -> rusqlite::Result<Connection> {
    let connection = connect(path, halt)?;
    if exclusive {
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    // The sync is the one pause point at which a commit is all in the WAL and not yet visible.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
    connection.execute_batch(if exclusive {
        "BEGIN EXCLUSIVE; COMMIT"
    } else {
        "PRAGMA schema_version"
    })?;
    Ok(connection)
}

fn write(
    writer: &mut staleproof_store::Writer,
    database: &Database,
    changes: &[Change],
    bare: bool,
) -> Result<(), WriterOutcome> {
    if writer.connection().is_autocommit() {
        writer.connection().execute_batch("BEGIN IMMEDIATE")?;
    }
    if database.is_store {
        return write_store(writer, changes, bare);
    }
    let connection = writer.connection();
    let (mut put, mut delete) = (None, None);
    for change in changes {
        let (prepared, name, sql) = match change {
            Change::Put(_) => (&mut put, "put", &database.put),
            Change::Delete(_) => (&mut delete, "delete", &database.delete),
        };
        execute(connection, prepared, sql, Some(change)).map_err(|error| blame(name, error))?;
    }
    let on_commit = if bare { "" } else { &database.on_commit };
    execute(connection, &mut None, on_commit, changes.last())
        .map_err(|error| blame("on_commit", error))
}

fn execute<'c>(
    connection: &'c Connection,
    prepared: &mut Option<Vec<Statement<'c>>>,
    sql: &str,
    change: Option<&Change>,
) -> rusqlite::Result<()> {
    if let Some(statements) = prepared {
        return statements.iter_mut().try_for_each(|statement| run(statement, change));
    }
    // A statement may need what the one before it creates.
    let (mut batch, statements) = (Batch::new(connection, sql), prepared.insert(Vec::new()));
    while let Some(mut statement) = batch.next()? {
        run(&mut statement, change)?;
        statements.push(statement);
    }
    Ok(())
}

fn run(statement: &mut Statement, change: Option<&Change>) -> rusqlite::Result<()> {
    let row =
        change.and_then(|change| if let Change::Put(row) = change { Some(row) } else { None });
    let id = change.map(|change| &**change.id());
    for index in 1..=statement.parameter_count() {
        match statement.parameter_name(index).unwrap_or("?") {
            ":id" => statement.raw_bind_parameter(index, id)?,
            ":number" => statement.raw_bind_parameter(index, id.map(values::number))?,
            ":text" => statement.raw_bind_parameter(index, row.map(|row| &row.text))?,
            ":vector" => {
                let numbers = row.iter().flat_map(|row| &row.vector);
                let blob: Vec<u8> = numbers.flat_map(|number| number.to_le_bytes()).collect();
                statement.raw_bind_parameter(index, blob)?;
            }
            other => {
                let hint = format!("{other}; use :id, :text, :vector or :number");
                return Err(rusqlite::Error::InvalidParameterName(hint));
            }
        }
    }
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
}

fn blame(key: &str, error: rusqlite::Error) -> WriterOutcome {
    match WriterOutcome::from(error) {
        WriterOutcome::Rejected(reason) => {
            WriterOutcome::Rejected(format!("the SQL in `{key}` failed: {reason}"))
        }
        other => other,
    }
}

fn write_store(
    writer: &mut staleproof_store::Writer,
    changes: &[Change],
    bare: bool,
) -> Result<(), WriterOutcome> {
    let translate = |change: &Change| match change {
        Change::Put(row) => staleproof_store::Change::Upsert(
            Record::new(&*row.id, &row.text, &*row.vector).with(store::SHELF, row.shelf()),
        ),
        Change::Delete(id) => staleproof_store::Change::Delete(id.to_string()),
    };
    // The store's writer always raises the generation, so a bare commit puts the old one back.
    if bare {
        writer.connection().execute_batch("CREATE TEMP TABLE kept AS SELECT * FROM meta")?;
    }
    match writer.apply(store::COLLECTION, &changes.iter().map(translate).collect::<Vec<_>>()) {
        Ok(()) => {}
        Err(staleproof_store::Error::Busy) => return Err(WriterOutcome::Busy),
        Err(staleproof_store::Error::Sqlite(error)) => return Err(error.into()),
        Err(error) => return Err(WriterOutcome::Failed(error.to_string())),
    }
    if bare {
        writer
            .connection()
            .execute_batch("REPLACE INTO meta SELECT * FROM kept; DROP TABLE kept")?;
    }
    Ok(())
}

/// Copies the pages as the open transaction sees them, so that a commit in doubt has an image too.
fn save_image(connection: &Connection, image: &Path) -> Result<(), WriterOutcome> {
    // A savepoint makes virtual tables write out what they hold in memory.
    connection.execute_batch("SAVEPOINT image; RELEASE image")?;
    let pages = observe_thread(None, || staleproof_intercept::pages(connection))?;
    std::fs::write(image, pages).map_err(|error| {
        WriterOutcome::Rejected(format!("cannot write {}: {error}", image.display()))
    })
}

impl From<rusqlite::Error> for WriterOutcome {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | FileLockingProtocolFailed) => WriterOutcome::Busy,
            // A faulty reader can cause these, and other invariants then name it.
            Some(DatabaseCorrupt | NotADatabase | SystemIoFailure | ReadOnly | CannotOpen) => {
                WriterOutcome::Failed(error.to_string())
            }
            _ => WriterOutcome::Rejected(error.to_string()),
        }
    }
}

impl Callee for LocalWriter {
    const TRUSTED: bool = true;

    fn call(&mut self, job: Job, site: &Site) -> Reply {
        let job = if let Job::Writer(job) = job { job } else { WriterJob::Close };
        Reply::Writer(self.perform(job, &site.path))
    }
}
