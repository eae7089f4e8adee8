//! The harness's own connections.

mod copy;
mod integrity;
mod math;

pub use copy::{MAX_EXISTING_BYTES, copy_consistently};
pub use integrity::damage;

use crate::halt::Halt;
use rusqlite::{Connection, OpenFlags};
use std::path::Path;
use std::time::Duration;

/// How many instructions of SQLite's machine run between two looks at the halt.
const HALT_INTERVAL: i32 = 20_000;

/// A connection that never waits or checkpoints of its own accord, and stops when the run does.
pub fn connect(path: &Path, halt: &Halt) -> rusqlite::Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.execute_batch("PRAGMA wal_autocheckpoint = 0")?;
    math::register(&connection)?;
    let halt = halt.clone();
    connection.progress_handler(HALT_INTERVAL, Some(move || halt.is_set()))?;
    Ok(connection)
}

/// Opens for reading only. An immutable connection takes no lock, and drops none of this process's.
pub fn connect_read_only(path: &Path, option: &str) -> rusqlite::Result<Connection> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let escaped = percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(format!("file:{escaped}?{option}"), flags)
}
