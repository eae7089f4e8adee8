//! The few things that SQLite offers only through its C interface.
#![allow(unsafe_code)]

use rusqlite::{Connection, ffi};
use std::ffi::c_int;

const FORMAT_VERSION_OFFSET: i64 = 18;
const WAL_FORMAT: u8 = 2;

/// SQLite's SHARED lock on a database, held through an immutable connection until dropped.
/// While it is held, writers can commit and checkpoint but cannot remove their sidecars.
///
/// That connection is never queried: it noted the file's size before the lock was taken.
pub struct SharedLock(Connection);

impl SharedLock {
    /// Fails as busy while a writer holds or awaits the exclusive lock.
    pub fn take(immutable: Connection) -> rusqlite::Result<Self> {
        let (file, methods) = main_file(&immutable)?;
        // SAFETY: the file is open while its connection lives, and no other thread uses it. An
        // immutable pager takes no locks, so this one cannot confuse it. Closing releases it.
        check(methods.xLock.map(|lock| unsafe { lock(file, ffi::SQLITE_LOCK_SHARED) }))?;
        Ok(SharedLock(immutable))
    }

    /// Asks the header, because `PRAGMA journal_mode` never says WAL on an immutable connection.
    pub fn in_wal_mode(&self) -> rusqlite::Result<bool> {
        Ok(read_bytes(&self.0, FORMAT_VERSION_OFFSET, 1)? == [WAL_FORMAT])
    }
}

/// From the file as it is now, whatever the connection has cached. The read goes through SQLite:
/// closing a descriptor of our own would drop the process's locks.
pub(super) fn read_bytes(
    connection: &Connection,
    offset: i64,
    length: c_int,
) -> rusqlite::Result<Vec<u8>> {
    let (file, methods) = main_file(connection)?;
    let mut bytes = vec![0u8; usize::try_from(length).map_err(|_| failure(ffi::SQLITE_MISUSE))?];
    let buffer = bytes.as_mut_ptr().cast();
    // SAFETY: the file is open while its connection lives, and the buffer holds `length` bytes.
    check(methods.xRead.map(|read| unsafe { read(file, buffer, length, offset) }))?;
    Ok(bytes)
}

/// Whether the path no longer leads to the file that `connection` has open.
pub fn has_moved(connection: &Connection) -> rusqlite::Result<bool> {
    let mut moved: c_int = 0;
    // SAFETY: the handle is live, and this control writes one int.
    check(Some(unsafe {
        let control = ffi::SQLITE_FCNTL_HAS_MOVED;
        ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            control,
            (&raw mut moved).cast(),
        )
    }))?;
    Ok(moved != 0)
}

/// Sleeps through SQLite's VFS, where a test harness can turn the wait into a yield.
pub(super) fn sleep(milliseconds: u16) {
    // SAFETY: takes no pointer and may be called from any thread.
    unsafe { ffi::sqlite3_sleep(milliseconds.into()) };
}

fn main_file(
    connection: &Connection,
) -> rusqlite::Result<(*mut ffi::sqlite3_file, &ffi::sqlite3_io_methods)> {
    let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: the handle is live, and this control writes one pointer. That pointer and its
    // method table stay valid until the connection closes; both are checked for null.
    unsafe {
        let control = ffi::SQLITE_FCNTL_FILE_POINTER;
        let place = (&raw mut file).cast();
        check(Some(ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            control,
            place,
        )))?;
        let methods = file.as_ref().and_then(|file| file.pMethods.as_ref());
        Ok((file, methods.ok_or_else(|| failure(ffi::SQLITE_CANTOPEN))?))
    }
}

fn check(status: Option<c_int>) -> rusqlite::Result<()> {
    match status.unwrap_or(ffi::SQLITE_MISUSE) {
        ffi::SQLITE_OK => Ok(()),
        status => Err(failure(status)),
    }
}

fn failure(status: c_int) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(status), None)
}
