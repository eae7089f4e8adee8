//! Takes a copy of the user's own database.

use super::{connect, connect_read_only};
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use rusqlite::Connection;
use staleproof_intercept::Role;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

/// Every case copies the database, so a larger one would make each too slow to find anything.
pub const MAX_EXISTING_BYTES: u64 = 256 << 20;
const COPY_ATTEMPTS: usize = 20;
const PARTS: [Role; 3] = [Role::Db, Role::Wal, Role::Journal];
const BUFFER_BYTES: usize = 128 << 10;

/// Copies a database that an application may be writing to, and neither changes nor creates a
/// file beside it. Any connection could, so the files are copied until a copy meets no change,
/// and SQLite recovers the copy.
pub fn copy_consistently(source: &Path, copy: &Path) -> Result<()> {
    let source = source.canonicalize().doing("read", source)?;
    let size = |role: Role| role.file_of(&source).metadata().map_or(0, |file| file.len());
    if PARTS.into_iter().map(size).sum::<u64>() > MAX_EXISTING_BYTES {
        return Err(Error::Usage(format!(
            "{} is larger than the limit of 256 MiB, counting its WAL; start from a copy with fewer rows",
            source.display()
        )));
    }
    for _ in 0..COPY_ATTEMPTS {
        let parts = PARTS.map(|role| (role.file_of(&source), role.file_of(copy)));
        for (original, copy) in &parts {
            copy_if_there(original, copy)?;
        }
        let mut is_unchanged = true;
        for (original, copy) in &parts {
            is_unchanged &= are_alike(original, copy).doing("read", original)?;
        }
        if is_unchanged {
            let recover =
                |connection: Connection| connection.execute_batch("PRAGMA journal_mode = DELETE");
            return connect(copy, &Halt::default()).and_then(recover).doing("open", &source);
        }
    }
    for role in [Role::Wal, Role::Journal] {
        // The last attempt may have left none.
        let _ = std::fs::remove_file(role.file_of(copy));
    }
    // An application that never rests has its sidecars in place, so attaching creates nothing.
    if ![Role::Wal, Role::Shm].iter().all(|role| role.file_of(&source).exists()) {
        return Err(Error::Usage(format!(
            "{} changes too often to copy; pause its writer",
            source.display()
        )));
    }
    let live = connect_read_only(&source, "mode=ro");
    let pages = live.and_then(|live| staleproof_intercept::pages(&live)).doing("read", &source)?;
    std::fs::write(copy, pages).doing("write", copy)
}

fn open_if_there(path: &Path) -> io::Result<Option<BufReader<File>>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => Ok(Some(BufReader::with_capacity(BUFFER_BYTES, file?))),
    }
}

/// The copy is writable, whatever the original's mode.
fn copy_if_there(original: &Path, copy: &Path) -> Result<()> {
    // An earlier attempt may have left one.
    let _ = std::fs::remove_file(copy);
    if let Some(mut original) = open_if_there(original).doing("read", original)? {
        File::create(copy)
            .and_then(|mut file| io::copy(&mut original, &mut file))
            .doing("write", copy)?;
    }
    Ok(())
}

/// Two files that are both missing are alike too.
fn are_alike(left: &Path, right: &Path) -> io::Result<bool> {
    let (mut left, mut right) = match (open_if_there(left)?, open_if_there(right)?) {
        (Some(left), Some(right)) => (left, right),
        (left, right) => return Ok(left.is_none() && right.is_none()),
    };
    loop {
        let (ours, theirs) = (left.fill_buf()?, right.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        left.consume(length);
        right.consume(length);
    }
}
