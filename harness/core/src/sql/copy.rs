//! Takes a copy of the user's own database.

use super::{connect, connect_read_only};
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use rusqlite::Connection;
use std::path::Path;

/// Every case copies the database, so a larger one would make each too slow to find anything.
pub const MAX_EXISTING_BYTES: u64 = 256 << 20;
const COPY_ATTEMPTS: usize = 20;

/// Copies a database that an application may be writing to, and neither changes nor creates a
/// file beside it. Any connection could, so the files are copied until a copy meets no change,
/// and SQLite recovers the copy.
pub fn copy_consistently(source: &Path, copy: &Path) -> Result<()> {
    let source = source.canonicalize().doing("read", source)?;
    let beside = |path: &Path, suffix: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name
    };
    const PARTS: [&str; 3] = ["", "-wal", "-journal"];
    let size = |suffix| std::fs::metadata(beside(&source, suffix)).map_or(0, |file| file.len());
    if PARTS.into_iter().map(size).sum::<u64>() > MAX_EXISTING_BYTES {
        return Err(Error::Usage(format!(
            "{} is larger than the limit of 256 MiB, counting its WAL; start from a copy with fewer rows",
            source.display()
        )));
    }
    let read_all = || -> Result<Vec<_>> {
        let read = |suffix| match std::fs::read(beside(&source, suffix)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).doing("read", beside(&source, suffix)),
        };
        PARTS.into_iter().map(read).collect()
    };
    let is_live = || ["-wal", "-shm"].iter().all(|part| Path::new(&beside(&source, part)).exists());
    let mut previous = read_all()?;
    for _ in 0..COPY_ATTEMPTS {
        let current = read_all()?;
        if current == previous {
            for (suffix, bytes) in PARTS.into_iter().zip(current) {
                bytes
                    .map_or(Ok(()), |bytes| std::fs::write(beside(copy, suffix), bytes))
                    .doing("write", copy)?;
            }
            let recover =
                |connection: Connection| connection.execute_batch("PRAGMA journal_mode = DELETE");
            return connect(copy, &Halt::default()).and_then(recover).doing("open", &source);
        }
        previous = current;
    }
    // An application that never rests has its sidecars in place, so attaching creates nothing.
    if !is_live() {
        return Err(Error::Usage(format!(
            "{} changes too often to copy; pause its writer",
            source.display()
        )));
    }
    let live = connect_read_only(&source, "mode=ro");
    let pages = live.and_then(|live| staleproof_intercept::pages(&live)).doing("read", &source)?;
    std::fs::write(copy, pages).doing("write", copy)
}
