//! File access for in-process readers that look at the database outside SQLite.
//!
//! Under the harness each call is a pause point and file times are virtual. Anywhere else these
//! functions are plain file access.

use staleproof_intercept::{Op, Role, operate, thread_observer};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// What [`stat`] shows of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// The device that holds it.
    pub device: u64,
    /// Its number on that device.
    pub inode: u64,
    /// In bytes.
    pub size: u64,
    /// When it was last written.
    pub modified: SystemTime,
}

/// Looks at a file, following links.
pub fn stat(path: impl AsRef<Path>) -> io::Result<Stat> {
    let role = operate(Op::Stat, path.as_ref())?.filter(|role| *role != Role::Other);
    let time = role.zip(thread_observer()).map(|(role, observer)| observer.time(role));
    let real = std::fs::metadata(path)?;
    let modified = time.map_or_else(|| real.modified(), |time| Ok(UNIX_EPOCH + time))?;
    Ok(Stat { device: real.dev(), inode: real.ino(), size: real.size(), modified })
}

/// Reads a whole file. Like any plain access, it drops this process's locks on that file.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    operate(Op::Read, path.as_ref())?;
    std::fs::read(path)
}
