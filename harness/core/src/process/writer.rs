//! The harness's own writer: a backend's workload on one connection.

use super::{Callee, CasePaths, Halt, Job, Reply};
use crate::database::Database;
use crate::schedule::Checkpoint;
use crate::sql::connect;
use crate::workload::{Session, Workload, WriterOutcome};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Op, observe_thread, operate};
use staleproof_model::Change;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_BYTES_IN_MEMORY: u64 = 16 << 20;
const LOCK_RETRIES: usize = 10;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(100);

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
    /// A named write, once for each of these numbers, in one transaction. A writer that is not open
    /// opens for it and closes again.
    Named {
        sql: String,
        serials: std::ops::Range<usize>,
        commits: bool,
    },
    Rollback,
    /// It opens and closes for this as for a named write. With `waits`, it gives a program that has
    /// just replied some time to end its transaction.
    Lock {
        waits: bool,
    },
    Checkpoint(Checkpoint),
    Vacuum,
    Close,
}

pub struct LocalWriter {
    database: Database,
    halt: Halt,
    workload: &'static dyn Workload,
    open: Option<Box<dyn Session>>,
}

impl LocalWriter {
    pub fn new(database: Database, workload: &'static dyn Workload, halt: Halt) -> Self {
        LocalWriter { database, workload, halt, open: None }
    }

    pub fn perform(&mut self, job: WriterJob, path: &Path) -> WriterOutcome {
        if let WriterJob::Lock { waits: true } = job {
            return self.lock_patiently(path);
        }
        if self.open.is_none() && matches!(job, WriterJob::Named { .. } | WriterJob::Lock { .. }) {
            let opened = self.perform(WriterJob::Open { exclusive: false }, path);
            let outcome =
                if opened == WriterOutcome::Done { self.perform(job, path) } else { opened };
            self.open = None;
            return outcome;
        }
        let Err(outcome) = self.attempt(job, path) else { return WriterOutcome::Done };
        if let Some(writer) = self.open.as_ref().filter(|open| !open.connection().is_autocommit()) {
            // If this fails too, the next job reports why.
            let _ = writer.connection().execute_batch("ROLLBACK");
        }
        outcome
    }

    fn lock_patiently(&mut self, path: &Path) -> WriterOutcome {
        for _ in 0..LOCK_RETRIES {
            match self.perform(WriterJob::Lock { waits: false }, path) {
                WriterOutcome::Busy => std::thread::sleep(LOCK_RETRY_DELAY),
                outcome => return outcome,
            }
        }
        WriterOutcome::Busy
    }

    fn attempt(&mut self, job: WriterJob, path: &Path) -> Result<(), WriterOutcome> {
        let Some(writer) = &mut self.open else {
            if let WriterJob::Open { exclusive } = job {
                self.open = Some(
                    self.workload.attach(&self.database, attach(path, exclusive, &self.halt)?),
                );
            }
            return Ok(());
        };
        match job {
            WriterJob::Commit { changes, bare, image } => {
                write(&mut **writer, &changes, bare)?;
                if let Some(image) = image {
                    save_image(writer.connection(), &image)?;
                }
                writer.connection().execute_batch("COMMIT")?;
            }
            WriterJob::Spill(changes) => {
                write(&mut **writer, &changes, false)?;
                writer.connection().cache_flush()?;
            }
            WriterJob::Named { sql, serials, commits } => {
                write(&mut **writer, &[], true)?;
                crate::workload::run_named(writer.connection(), &sql, serials)?;
                write(&mut **writer, &[], false)?;
                if commits {
                    writer.connection().execute_batch("COMMIT")?
                } else {
                    writer.connection().cache_flush()?
                }
            }
            WriterJob::Lock { .. } => {
                writer.connection().execute_batch("BEGIN IMMEDIATE")?;
                // It is only a point to pause at, and cannot be made to fail.
                let _ = operate(Op::Sleep, path);
                writer.connection().execute_batch("ROLLBACK")?;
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
    connection.execute_batch("PRAGMA synchronous = FULL")?;
    // VACUUM makes a temporary copy of the whole database.
    if path.metadata().is_ok_and(|file| file.len() <= MAX_BYTES_IN_MEMORY) {
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    }
    connection.execute_batch(if exclusive {
        "BEGIN EXCLUSIVE; COMMIT"
    } else {
        "PRAGMA schema_version"
    })?;
    Ok(connection)
}

fn write(session: &mut dyn Session, changes: &[Change], bare: bool) -> Result<(), WriterOutcome> {
    if session.connection().is_autocommit() {
        session.connection().execute_batch("BEGIN IMMEDIATE")?;
    }
    session.apply(changes, bare)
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

impl Callee for LocalWriter {
    const TRUSTED: bool = true;

    fn call(&mut self, job: Job, paths: &CasePaths) -> Reply {
        let job = if let Job::Writer(job) = job { job } else { WriterJob::Close };
        Reply::Writer(self.perform(job, &paths.path))
    }
}
