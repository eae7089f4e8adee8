//! Named writes that are SQL.

use crate::schedule::values::write_text;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, Error, Result};

/// Each statement is prepared only once those before it have run, since they may change the schema.
pub fn run_named(
    connection: &Connection,
    sql: &str,
    serials: std::ops::Range<usize>,
) -> Result<()> {
    for serial in serials {
        let mut batch = Batch::new(connection, sql);
        while let Some(mut statement) = batch.next()? {
            for index in 1..=statement.parameter_count() {
                match statement.parameter_name(index).unwrap_or("?") {
                    ":n" => statement.raw_bind_parameter(index, serial as i64)?,
                    ":text" => statement.raw_bind_parameter(index, write_text(serial))?,
                    other => {
                        return Err(Error::InvalidParameterName(format!(
                            "{other}; use :n or :text"
                        )));
                    }
                }
            }
            let mut rows = statement.raw_query();
            while rows.next()?.is_some() {}
        }
    }
    Ok(())
}
