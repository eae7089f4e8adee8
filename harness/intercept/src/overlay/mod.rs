//! A private view of the file system, for a program that is not told where its copy is.
//!
//! The program uses its usual paths. Its database's path leads to the case's copy, and any other
//! file is copied into [`PRIVATE_FOLDER`] before it is changed. A file that the program has removed
//! is hidden by a tombstone, an empty file in a tree of its own. No real file is ever changed.

mod census;
mod lookups;
mod prepare;
mod walk;

pub use census::{Census, FoundDatabase};
pub(crate) use lookups::Lookups;
pub(crate) use prepare::Intent;
pub(crate) use walk::Lookup;

use crate::Role;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Beside the case's database, so that what it holds is part of each state.
pub const PRIVATE_FOLDER: &str = ".private";
const TOMBSTONES: &str = "removed";

/// No path holds a link.
#[derive(Clone, Debug)]
pub struct Overlay {
    /// The case's copy of the database.
    pub database: PathBuf,
    /// Where the program believes that database to be. Until this is set, the first file of the
    /// same name that it opens is taken for it.
    pub usual_database: Arc<OnceLock<PathBuf>>,
    /// The database that the cases are copies of.
    pub original: Option<PathBuf>,
    /// The folder in which the program runs.
    pub project: PathBuf,
    pub home: Option<PathBuf>,
    /// Takes what runtimes compile. All cases share it, and it is no part of a state.
    pub caches: PathBuf,
    /// The harness's own folder, whose files need no copy.
    pub scratch: PathBuf,
    pub census: Option<Arc<Census>>,
}

fn is_cache(name: &OsStr) -> bool {
    ["__pycache__", "node-compile-cache", ".npm", "_cacache"].iter().any(|known| name == *known)
        || ["go-build", "v8-compile-cache", "hsperfdata_"]
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Unlike `Path::join`, this adds no slash for an empty rest.
fn joined(base: &Path, rest: &Path) -> PathBuf {
    base.components().chain(rest.components()).collect()
}

impl Overlay {
    fn folder(&self) -> &Path {
        self.database.parent().unwrap_or(&self.database)
    }

    fn private_folder(&self) -> PathBuf {
        self.folder().join(PRIVATE_FOLDER)
    }

    /// Copies are kept by their paths within these, so that a saved state fits another checkout.
    fn areas(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let home = self.home.as_deref().map(|home| ("home", home));
        [("project", &*self.project)].into_iter().chain(home).chain([("root", Path::new("/"))])
    }

    /// The folder that holds this file's copy and tombstone, and the file's path within it.
    fn place(&self, usual: &Path) -> (PathBuf, PathBuf) {
        let store =
            if usual.iter().any(is_cache) { self.caches.clone() } else { self.private_folder() };
        let within = |(name, top): (&str, &Path)| {
            Some(joined(Path::new(name), usual.strip_prefix(top).ok()?))
        };
        (store, self.areas().find_map(within).unwrap_or_default())
    }

    /// For the usual path of the database or of a sidecar.
    fn case_file(&self, usual: &Path) -> Option<PathBuf> {
        with_same_suffix(usual, self.usual_database.get()?, &self.database)
    }

    fn copy_path(&self, usual: &Path) -> PathBuf {
        self.case_file(usual).unwrap_or_else(|| {
            let (store, within) = self.place(usual);
            store.join(within)
        })
    }

    fn tombstone(&self, usual: &Path) -> PathBuf {
        let (store, within) = self.place(usual);
        store.join(TOMBSTONES).join(within)
    }

    /// The path under which the program knows this file.
    pub fn usual_path(&self, actual: &Path) -> PathBuf {
        if let Some(database) = self.usual_database.get()
            && let Some(usual) = with_same_suffix(actual, &self.database, database)
        {
            return usual;
        }
        for store in [&self.private_folder(), &self.caches] {
            let Ok(within) = actual.strip_prefix(store) else { continue };
            for (name, top) in self.areas() {
                if let Ok(rest) = within.strip_prefix(name) {
                    return joined(top, rest);
                }
            }
        }
        actual.into()
    }

    /// A database that is there must be in a folder, which a fresh machine may not have.
    pub(crate) fn make_database_folder(&self) -> std::io::Result<()> {
        match self.usual_database.get().and_then(|usual| usual.parent()) {
            Some(folder) if self.database.exists() && !folder.exists() => {
                self.make_copied_folder(folder)
            }
            _ => Ok(()),
        }
    }

    fn make_copied_folder(&self, usual: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(self.copy_path(usual))
    }
}

/// If `path` is the database `from` or a sidecar of it, the same file of the database `to`.
fn with_same_suffix(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let suffix =
        path.as_os_str().as_encoded_bytes().strip_prefix(from.as_os_str().as_encoded_bytes())?;
    let role = Role::FILES.into_iter().find(|role| role.suffix().as_bytes() == suffix)?;
    Some(role.file_of(to))
}
