//! The vocabulary that the shim and the tracer share.

use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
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
    /// No file operation: the process has nothing to do until its virtual clock moves.
    Sleep,
    /// No file operation: the task has released a lock in memory, and is about to wake a task that waits for it.
    Wake,
}

impl Op {
    pub const COUNT: usize = Op::Wake as usize + 1;

    pub fn has_file(self) -> bool {
        !matches!(self, Op::Sleep | Op::Wake)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Db,
    Wal,
    Shm,
    Journal,
    /// The folder that holds the database.
    Folder,
    /// Any other file in that folder or below it.
    Other,
}

impl Role {
    pub const COUNT: usize = Role::Other as usize + 1;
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

    /// This file of that database.
    pub fn file_of(self, database: &Path) -> PathBuf {
        let mut path = database.as_os_str().to_owned();
        path.push(self.suffix());
        path.into()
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
    /// That lock was the main file's shared one, without which nothing can be read.
    SharedLockRefused,
    WriteLock(LockStage),
    /// The task sleeps this long for a lock, in real time.
    Sleeps(Duration),
    /// The next operation reads the main file at this offset.
    ReadsAt(u64),
    /// The operation took a lock under which this file's contents hold still for the reader: a
    /// read mark in the WAL's index, or the shared lock on the main file.
    Guarded(Role),
    /// The next operation gives that lock up.
    Releasing(Role),
    /// The file could not be created or opened for writing.
    Denied(Role),
    Wrote(Role),
    Removed(PathBuf),
    /// The process started a program that the tracer cannot follow, and was killed.
    Untraceable(String),
    /// It was about to change this database, which its [`Guard`](crate::Guard) forbids, and was killed.
    Endangered(PathBuf),
    /// The process has asked to be told of changes to files.
    Watches,
    /// It has set a timer with this call, which no virtual clock controls.
    RealTimer(String),
}

/// What becomes of the database's write lock: that of the WAL, or the main file's RESERVED.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockStage {
    /// The next operation asks for it.
    Asking,
    Taken,
    Refused,
    /// It was taken to rebuild the WAL's index, and not for a transaction.
    Recovering,
    /// The next operation gives it up, if it is held.
    Releasing,
}

/// A thread or process of the backend, by the kernel's id. In process there is only [`Task::OWN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task(pub i32);

impl Task {
    pub const OWN: Task = Task(0);
}

/// What a task is to do about the operation that it has announced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Proceed,
    /// Stand still. The process's other tasks go on.
    Park,
    /// Leave the operation out, and report this errno.
    Fail(i32),
}

/// Where a database really is, with no link in the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub database: PathBuf,
    /// SQLite reads a page at a time, and such a read is never split.
    pub page_size: u64,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.database.parent().unwrap_or(&self.database)
    }

    pub fn file(&self, role: Role) -> PathBuf {
        role.file_of(&self.database)
    }

    /// For a path that holds no link.
    pub fn role(&self, path: &Path) -> Option<Role> {
        self.role_by_name(path).or_else(|| path.starts_with(self.path()).then_some(Role::Other))
    }

    /// For the folder and what lies directly in it.
    fn role_by_name(&self, path: &Path) -> Option<Role> {
        let rest = path.as_os_str().as_bytes().strip_prefix(self.database.as_os_str().as_bytes());
        let file = Role::FILES.into_iter().find(|role| rest == Some(role.suffix().as_bytes()));
        file.or_else(|| (path == self.path()).then_some(Role::Folder))
            .or_else(|| (path.parent() == Some(self.path())).then_some(Role::Other))
    }

    /// Resolves the links in `path`, in its last part only if `follow`. The file need not exist.
    pub fn resolve(&self, path: &Path, follow: bool) -> Option<(Role, PathBuf)> {
        if let Some(role) = self.role_by_name(path) {
            return Some((role, path.into()));
        }
        // Most paths that a program looks at are elsewhere, and one `stat` shows that.
        let device = |path: &Path| path.metadata().ok().map(|file| file.dev());
        let name = |path: &'_ Path| path.file_name().unwrap_or_default().as_bytes().to_owned();
        if !name(path).starts_with(&name(&self.database))
            && !path.starts_with(self.path())
            && device(path).is_none_or(|theirs| Some(theirs) != device(self.path()))
        {
            return None;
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
    fn before(&self, task: Task, event: Event) -> Order;
    /// The task is about to create, write, shorten, rename or remove a file of [`Role::Other`].
    fn changes_other_file(&self, task: Task, op: Op) -> Order;
    fn after(&self, effect: Effect);
    /// Whether a lock was refused during the present call.
    fn was_refused(&self) -> bool;
    /// Whether to look for SQLite's busy handler even where no lock was seen to be refused. Two
    /// connections of one process settle their locks in memory.
    fn counts_every_wait(&self) -> bool;
    /// Whether a sleep for a lock is to take no real time.
    fn shortens_waits(&self) -> bool;
    /// The task is about to wait for a lock: in a sleep of this length, or with zero until it is
    /// free. `Park` lets the lock's holder run.
    fn waits(&self, task: Task, sleep: Duration) -> Order;
    /// Whether to announce [`Op::Wake`], which costs a stop at every system call.
    fn awaits_wake(&self) -> bool;
    /// The task waits for another of its process, and has been recalled.
    fn is_blocked(&self, task: Task) -> Order;
    /// The task is about to read which files have changed.
    fn listens(&self, task: Task) -> Order;
    /// The signal that a task which has just been let go is to get once its operation has returned.
    fn signal(&self, task: Task) -> Option<i32>;
    /// The order for a parked task as it stands now.
    fn reconsider(&self, task: Task) -> Order;
    /// Blocks until a parked task's order is no longer `Park`.
    fn await_release(&self, task: Task) -> Order;
    /// The modification time to show for a file, since the Unix epoch.
    fn time(&self, role: Role) -> Duration;
}
