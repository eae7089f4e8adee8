//! The vocabulary that the shim and the tracer share.

use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Op {
    Open,
    Close,
    /// By path.
    Stat,
    /// By descriptor.
    Size,
    Read,
    Write,
    Truncate,
    Sync,
    Lock,
    Unlock,
    Map,
    Barrier,
    /// Also a rename.
    Remove,
}

impl Op {
    pub const COUNT: usize = Op::Remove as usize + 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Db,
    Wal,
    Shm,
    Journal,
    /// The folder that holds the database.
    Folder,
    /// Any other file in that folder.
    Other,
}

impl Role {
    pub const FILES: [Role; 4] = [Role::Db, Role::Wal, Role::Shm, Role::Journal];

    /// What follows the database's name in the names of [`Role::FILES`].
    pub fn suffix(self) -> &'static str {
        match self {
            Role::Wal => "-wal",
            Role::Shm => "-shm",
            Role::Journal => "-journal",
            _ => "",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    pub op: Op,
    pub role: Role,
}

/// What an operation turned out to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    LockRefused,
    Wrote(Role),
    Removed(PathBuf),
}

/// Where a database really is, with no link in the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub database: PathBuf,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.database.parent().unwrap_or(&self.database)
    }

    pub fn file(&self, role: Role) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(role.suffix());
        path.into()
    }

    /// For a path that holds no link.
    pub fn role(&self, path: &Path) -> Option<Role> {
        let rest = path.as_os_str().as_bytes().strip_prefix(self.database.as_os_str().as_bytes());
        let file = Role::FILES.into_iter().find(|role| rest == Some(role.suffix().as_bytes()));
        file.or_else(|| (path == self.path()).then_some(Role::Folder))
            .or_else(|| (path.parent() == Some(self.path())).then_some(Role::Other))
    }

    /// Resolves the links in `path`, in its last part only if `follow`. The file need not exist.
    pub fn resolve(&self, path: &Path, follow: bool) -> Option<(Role, PathBuf)> {
        if let Some(role) = self.role(path) {
            return Some((role, path.into()));
        }
        let target = follow.then(|| path.canonicalize().ok()).flatten();
        let real =
            target.or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))?;
        Some((self.role(&real)?, real))
    }
}

pub trait Observer: Send + Sync {
    /// The database to watch at present.
    fn folder(&self) -> Option<std::sync::Arc<Folder>>;
    /// The operation waits until this returns.
    fn before(&self, event: Event);
    fn after(&self, effect: Effect);
    /// Whether a lock was refused during the present call.
    fn was_refused(&self) -> bool;
    /// The subject is waiting for a lock. Its sleep ends when this returns.
    fn sleep(&self);
    /// The modification time to show for a file, since the Unix epoch.
    fn time(&self, role: Role) -> Duration;
}
