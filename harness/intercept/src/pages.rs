use rusqlite::{Connection, ffi};

/// Every page of the main database, as the connection's transaction sees it.
pub fn pages(connection: &Connection) -> rusqlite::Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the handle is live. With no flags SQLite returns null, or `size` bytes that are
    // ours to free.
    unsafe {
        let bytes = ffi::sqlite3_serialize(connection.handle(), c"main".as_ptr(), &raw mut size, 0);
        if bytes.is_null() {
            return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOMEM), None));
        }
        let pages = std::slice::from_raw_parts(bytes, size as usize).to_vec();
        ffi::sqlite3_free(bytes.cast());
        Ok(pages)
    }
}
