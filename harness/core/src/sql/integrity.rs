//! Whether a database file is sound.

use rusqlite::{Connection, ErrorCode, Result};

/// The first fault that `integrity_check` finds. A table that needs a collation, a function or a
/// module of the application's is left out.
pub fn damage(connection: &Connection) -> Option<String> {
    let found = match first_fault(connection, "1") {
        Err(error) if lacks_extension(&error) => by_table(connection),
        found => found,
    };
    found.unwrap_or_else(|error| Some(error.to_string()))
}

fn by_table(connection: &Connection) -> Result<Option<String>> {
    let mut tables =
        connection.prepare("SELECT quote(name) FROM sqlite_schema WHERE type = 'table'")?;
    for name in tables.query_map([], |row| row.get::<_, String>(0))?.flatten() {
        match first_fault(connection, &name) {
            Err(error) if lacks_extension(&error) => {}
            Ok(None) => {}
            found => return found,
        }
    }
    Ok(None)
}

/// `scope` is a limit on the faults, or a table's name.
fn first_fault(connection: &Connection, scope: &str) -> Result<Option<String>> {
    let sql = format!("PRAGMA integrity_check({scope})");
    let text = connection.query_row(&sql, [], |row| {
        Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned())
    })?;
    // A fault in the pages comes below a line that names the database.
    Ok(text.lines().last().map(String::from).filter(|fault| fault != "ok"))
}

/// SQLite gives the plain SQLITE_ERROR for whatever it does not know by name.
fn lacks_extension(error: &rusqlite::Error) -> bool {
    matches!(error, rusqlite::Error::SqlInputError { .. })
        || error.sqlite_error_code() == Some(ErrorCode::Unknown)
}
