//! Starting databases, built once and copied for each case.

use super::Setup;
use crate::backend::{BackendSpec, How};
use crate::database::Journal;
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::image::Image;
use crate::process::{LocalWriter, WriterJob};
use crate::schedule::Start;
use crate::schedule::values::Values;
use crate::sql::connect;
use crate::temporary::Temporary;
use crate::workload::WriterOutcome;
use rusqlite::Connection;
use staleproof_model::{Change, Table};
use std::path::Path;

pub struct Template {
    pub image: Image,
    pub values: Values,
    /// How many named writes it holds.
    pub writes: usize,
    pub rows: Vec<Change>,
    /// What `rows` make of an empty table.
    pub table: Table,
}

impl Template {
    /// One to which the harness has added nothing.
    pub fn of(image: Image, setup: &Setup) -> Self {
        let (values, rows) = Values::start(
            &Start::sized(0, Start::default().width),
            setup.backend.database.dimension,
        );
        Template { image, values, writes: 0, rows, table: Table::default() }
    }
}

fn save_base(setup: &Setup, path: &Path, rollback_journal: bool) -> Result<()> {
    setup.base.save(path)?;
    let journal = if rollback_journal { Journal::Rollback } else { Journal::Wal };
    set_journal_mode(path, journal, &setup.halt)
}

pub(crate) fn set_journal_mode(path: &Path, journal: Journal, halt: &Halt) -> Result<()> {
    let mode = if journal == Journal::Rollback { "DELETE" } else { "WAL" };
    let switch = |connection: Connection| connection.pragma_update(None, "journal_mode", mode);
    let name = path.file_name().unwrap_or_default();
    connect(path, halt).and_then(switch).doing("set the journal mode of", name)
}

/// The base in the backend's journal mode.
pub fn bare(setup: &Setup) -> Result<Image> {
    if setup.base.is_missing() {
        return Ok(setup.base.clone());
    }
    let folder = Temporary::new(2 * setup.base.size() as u64)?;
    let path = folder.path().join(setup.file());
    save_base(setup, &path, !setup.uses_wal())?;
    Image::load(&path, &setup.base)
}

/// Without `put`, the start's rows beyond the first are so many of each write that adds data.
pub fn build(setup: &Setup, start: &Start) -> Result<Template> {
    let Setup { backend, base, halt, .. } = setup;
    let database = &backend.database;
    let folder = Temporary::new(4 * (base.size() + start.rows * start.width) as u64)?;
    let path = folder.path().join(&database.file);
    save_base(setup, &path, start.rollback_journal)?;
    let (values, rows) = Values::start(
        &Start { rows: if setup.has_rows() { start.rows } else { 0 }, ..*start },
        database.dimension,
    );
    let mut writes = 0;
    if setup.has_rows() {
        commit(backend, &path, rows.clone(), halt)?;
    }
    for name in &setup.effects.growers {
        let Some(How::Sql(sql)) = setup.write(name) else { continue };
        let times = start.rows.saturating_sub(1);
        let job = WriterJob::Named { sql: sql.clone(), serials: 1..times + 1, commits: true };
        let mut writer = LocalWriter::new(database.clone(), backend.workload, halt.clone());
        // If the database rejects so many, the case starts without them.
        if writer.perform(job, &path) == WriterOutcome::Done {
            writes = times;
        }
    }
    Ok(Template {
        writes,
        image: Image::load(&path, base)?,
        values,
        table: Table::default().with(&rows),
        rows,
    })
}

/// One whole write cycle on a database that nothing else has open.
pub fn commit(backend: &BackendSpec, path: &Path, changes: Vec<Change>, halt: &Halt) -> Result<()> {
    let mut writer = LocalWriter::new(backend.database.clone(), backend.workload, halt.clone());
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
