//! Which files a traced program must not change: the SQLite databases that were there before it.

use crate::Role;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const HEADER: &[u8; 16] = b"SQLite format 3\0";

/// The paths hold no link.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// Any database below this folder may be changed, except the original.
    pub scratch: PathBuf,
    /// The database that the cases are copies of. Not even a sidecar may appear beside it.
    pub original: Option<PathBuf>,
}

/// What a system call is about to do to a file.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Access {
    /// Opens it, and creates it if it is missing.
    Create,
    Write,
    /// Takes its name away, or gives it a second one.
    Unlink,
}

/// The files outside the scratch folders that traced programs have made, such as a temporary copy.
fn made() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static MADE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    MADE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Closing the file drops this process's locks on it, so it must not be one of a case's.
pub fn is_database(path: &Path) -> bool {
    let mut start = [0; HEADER.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *HEADER
}

/// The database that a file would belong to, going by its name.
pub(crate) fn database_of(path: &Path) -> (&Path, Role) {
    for role in [Role::Wal, Role::Shm, Role::Journal] {
        if let Some(name) = path.as_os_str().as_bytes().strip_suffix(role.suffix().as_bytes()) {
            return (Path::new(std::ffi::OsStr::from_bytes(name)), role);
        }
    }
    (path, Role::Db)
}

fn is_empty(path: &Path) -> bool {
    !path.metadata().is_ok_and(|file| file.len() > 0)
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl Guard {
    /// The database that this access would harm, if any.
    pub(crate) fn endangered(&self, path: &Path, access: Access) -> Option<PathBuf> {
        let (database, role) = database_of(path);
        if role == Role::Db && access == Access::Create {
            return None;
        }
        if let Some(original) = &self.original {
            let moves_its_folder = access == Access::Unlink && original.starts_with(path);
            if database == original || moves_its_folder {
                return Some(original.clone());
            }
        }
        // A connection that only reads a database in WAL mode does all of these.
        let is_part_of_reading = match (role, access) {
            (Role::Shm, _) | (Role::Wal, Access::Create) => true,
            (Role::Wal, Access::Unlink) => is_empty(path),
            _ => false,
        };
        if is_part_of_reading || path.starts_with(&self.scratch) || made().contains(database) {
            return None;
        }
        is_database(database).then(|| database.into())
    }

    /// The program is about to open this file to create or to replace it.
    pub(crate) fn note_creation(&self, path: &Path, truncates: bool) {
        if !path.starts_with(&self.scratch) && (truncates || is_empty(path)) {
            made().insert(path.into());
        }
    }

    pub(crate) fn note_removal(&self, path: &Path) {
        made().remove(path);
    }
}
