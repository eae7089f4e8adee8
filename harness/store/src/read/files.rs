//! The database and its sidecars, as seen from outside.

use super::lock::{SharedLock, sleep};
use crate::{Error, Result};
use rusqlite::{Connection, OpenFlags};
use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The waits between tries for the lock, in milliseconds. They add up to the busy timeout.
const LOCK_WAITS: [u16; 10] = [1, 4, 15, 30, 100, 250, 600, 1000, 1000, 2000];
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// A writer that is attaching has made `-wal` and will make `-shm` in a moment.
const SIDECAR_WAITS: [u16; 4] = [1, 10, 100, 400];

/// The part of `stat` that goes into a signature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStat {
    /// The device that holds the file.
    pub device: u64,
    /// The file's number on that device.
    pub inode: u64,
    /// In bytes.
    pub size: u64,
    /// When the contents last changed.
    pub modified: i128,
    /// When the inode last changed.
    pub changed: i128,
}

impl FileStat {
    /// Follows symbolic links.
    pub fn of(path: &Path) -> io::Result<Self> {
        let stat = std::fs::metadata(path)?;
        let nanoseconds = |whole, part| i128::from(whole) * 1_000_000_000 + i128::from(part);
        Ok(FileStat {
            device: stat.dev(),
            inode: stat.ino(),
            size: stat.size(),
            modified: nanoseconds(stat.mtime(), stat.mtime_nsec()),
            changed: nanoseconds(stat.ctime(), stat.ctime_nsec()),
        })
    }
}

pub(super) type Probe = fn(&Path) -> io::Result<FileStat>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sidecars {
    Neither,
    One,
    Both,
}

pub(super) struct Files {
    main: PathBuf,
    wal: PathBuf,
    shm: PathBuf,
    probe: Probe,
}

impl Files {
    pub fn at(path: &Path, probe: Probe) -> Result<Self> {
        // Sidecars sit beside a link's target.
        let main = path.canonicalize().map_err(Error::io("find", path))?;
        let beside = |suffix| {
            let mut name = main.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        Ok(Files { wal: beside("-wal"), shm: beside("-shm"), main, probe })
    }

    pub fn stat(&self) -> Result<FileStat> {
        (self.probe)(&self.main).map_err(Error::io("stat", &self.main))
    }

    fn size(&self, path: &Path) -> Result<Option<u64>> {
        match (self.probe)(path) {
            Ok(stat) => Ok(Some(stat.size)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("stat", path)(error)),
        }
    }

    pub fn wal_is_empty(&self) -> Result<bool> {
        Ok(self.size(&self.wal)?.unwrap_or(0) == 0)
    }

    pub fn sidecars(&self) -> Result<Sidecars> {
        Ok(match (self.size(&self.wal)?, self.size(&self.shm)?) {
            (None, None) => Sidecars::Neither,
            (Some(_), Some(_)) => Sidecars::Both,
            _ => Sidecars::One,
        })
    }

    /// Whether both sidecars exist. Under the lock they can appear but not vanish, so a half
    /// set is either about to be completed or really incomplete.
    pub fn has_sidecars(&self, _held: &SharedLock) -> Result<bool> {
        let mut waits = SIDECAR_WAITS.into_iter();
        loop {
            match self.sidecars()? {
                Sidecars::One => sleep(waits.next().ok_or(Error::IncompleteSidecars)?),
                set => return Ok(set == Sidecars::Both),
            }
        }
    }

    pub fn lock(&self) -> Result<SharedLock> {
        let mut waits = LOCK_WAITS.into_iter();
        loop {
            match SharedLock::take(self.connect(true)?).map_err(Error::from) {
                Err(Error::Busy) => sleep(waits.next().ok_or(Error::Busy)?),
                result => return result,
            }
        }
    }

    pub fn connect(&self, immutable: bool) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(read_only_uri(&self.main, immutable), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch("PRAGMA query_only = ON")?;
        Ok(connection)
    }
}

/// The SQLite URI that opens `path` with `mode=ro`, and `immutable=1` if asked.
pub fn read_only_uri(path: &Path, immutable: bool) -> String {
    let mut uri = String::from("file:");
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            uri.push(byte.into());
        } else {
            write!(uri, "%{byte:02X}").expect("a string accepts writes");
        }
    }
    uri + if immutable { "?mode=ro&immutable=1" } else { "?mode=ro" }
}
