use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The SQL with which the harness plays the writer.
///
/// Each value may hold several statements. `put` can use `:id`, `:text`, `:vector` (a
/// little-endian float32 blob) and `:number` (an integer that stands for the id); `delete` can use
/// `:id` and `:number`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub(crate) file: String,
    #[serde(default)]
    pub(crate) setup: String,
    /// An existing database to start from.
    #[serde(default)]
    pub(crate) from: Option<PathBuf>,
    /// Where a program that is told no path keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) path: Option<PathBuf>,
    /// A folder whose contents lie beside it at the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) other_files: Option<PathBuf>,
    /// A command that makes the database, before `setup` runs.
    #[serde(default)]
    pub(crate) create: Option<Vec<String>>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub(crate) invariant: Vec<String>,
    #[serde(default)]
    pub(crate) journal: Journal,
    #[serde(default)]
    pub(crate) put: String,
    #[serde(default)]
    pub(crate) delete: String,
    #[serde(default)]
    pub(crate) on_commit: String,
    #[serde(default = "default_dimension")]
    pub(crate) dimension: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Journal {
    #[default]
    Wal,
    Rollback,
}

fn one_or_more<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected SQL, or a list of SQL")]
    enum Queries {
        One(String),
        More(Vec<String>),
    }
    Ok(match Queries::deserialize(source)? {
        Queries::One(sql) => vec![sql],
        Queries::More(all) => all,
    })
}

fn default_dimension() -> usize {
    2
}

const MAX_DIMENSION: usize = 8192;

impl Database {
    /// `put` must insert a new row and replace an existing one. With an empty `delete` the data is
    /// append-only, and `put` is given only new ids.
    pub fn new(file: &str, setup: &str, put: &str, delete: &str) -> Self {
        Database {
            file: file.into(),
            setup: setup.into(),
            from: None,
            path: None,
            other_files: None,
            create: None,
            invariant: Vec::new(),
            journal: Journal::Wal,
            put: put.into(),
            delete: delete.into(),
            on_commit: String::new(),
            dimension: default_dimension(),
        }
    }

    /// SQL that runs inside every write transaction, such as raising a generation counter.
    pub fn on_commit(self, sql: &str) -> Self {
        Database { on_commit: sql.into(), ..self }
    }

    /// The length of `:vector`, 2 by default.
    pub fn dimension(self, dimension: usize) -> Self {
        Database { dimension, ..self }
    }

    /// Starts each case from a copy of an existing database, on which `setup` then runs.
    pub fn starting_from(self, existing: PathBuf) -> Self {
        Database { from: Some(existing), ..self }
    }

    /// Adds a query that must return no row in any committed state.
    pub fn invariant(mut self, sql: &str) -> Self {
        self.invariant.push(sql.into());
        self
    }

    /// The database is never in WAL mode.
    pub fn rollback_journal(self) -> Self {
        Database { journal: Journal::Rollback, ..self }
    }

    /// There is no database at first.
    pub(crate) fn is_made_by_program(&self) -> bool {
        self.setup.trim().is_empty() && self.from.is_none() && self.create.is_none()
    }

    pub(crate) fn mistake(&self) -> Option<String> {
        if std::path::Path::new(&self.file).file_name() != Some(self.file.as_ref()) {
            Some(format!("`file` must be a file name with no folder, not {:?}", self.file))
        } else if self.other_files.is_some() && self.from.is_none() {
            Some("`other_files` needs `from`".into())
        } else if !(2..=MAX_DIMENSION).contains(&self.dimension) {
            Some(format!("`dimension` must be from 2 to {MAX_DIMENSION}"))
        } else {
            None
        }
    }
}
