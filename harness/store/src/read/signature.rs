//! What tells one quiet state of the main file from another.

use super::files::{FileStat, Files};
use crate::Result;
use crate::tables::meta;
use rusqlite::Connection;

const PRAGMAS: [&str; 5] =
    ["schema_version", "page_count", "freelist_count", "user_version", "application_id"];

/// There is no value for a failed read, so a failure can never compare equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    stat: FileStat,
    pragmas: [i64; 5],
    /// The counter, and a random token that differs even when a restore brings the counter back.
    generation: [Option<String>; 2],
}

impl Signature {
    /// `fresh` must be an immutable connection that has cached no page yet.
    pub(super) fn read(files: &Files, fresh: &Connection) -> Result<Self> {
        let stat = files.stat()?;
        let mut pragmas = [0; 5];
        for (value, name) in pragmas.iter_mut().zip(PRAGMAS) {
            *value = fresh.pragma_query_value(None, name, |row| row.get(0))?;
        }
        let generation = [meta(fresh, "write_generation")?, meta(fresh, "write_token")?];
        Ok(Signature { stat, pragmas, generation })
    }

    pub(super) fn stat(&self) -> FileStat {
        self.stat
    }

    /// Each component's name, and whether it differs in `other`.
    pub fn compare(&self, other: &Signature) -> Vec<(&'static str, bool)> {
        let (ours, theirs) = (self.stat, other.stat);
        let mut components = vec![
            ("device", ours.device != theirs.device),
            ("inode", ours.inode != theirs.inode),
            ("size", ours.size != theirs.size),
            ("mtime", ours.modified != theirs.modified),
            ("ctime", ours.changed != theirs.changed),
        ];
        let pragmas = self.pragmas.iter().zip(other.pragmas).map(|(ours, theirs)| *ours != theirs);
        components.extend(PRAGMAS.into_iter().zip(pragmas));
        components.push(("generation", self.generation != other.generation));
        components
    }
}
