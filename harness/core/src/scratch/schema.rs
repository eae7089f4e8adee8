//! A database's schema, by which a migration is told from other commits.

use super::tables::open;
use crate::error::Result;
use crate::image::Image;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// The SQL of each table, index, view and trigger, by its name.
    pub objects: BTreeMap<String, String>,
    pub user_version: i64,
}

/// It is empty for a database that is missing or cannot be read.
pub fn schema(image: &Image, scratch: &Path) -> Result<Schema> {
    let (connection, _copies) = open(image, scratch)?;
    let read = || -> rusqlite::Result<Schema> {
        let query =
            "SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL AND name NOT GLOB 'sqlite_*'";
        let mut statement = connection.prepare(query)?;
        let objects = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Schema {
            objects: objects.collect::<rusqlite::Result<_>>()?,
            user_version: connection.pragma_query_value(None, "user_version", |row| row.get(0))?,
        })
    };
    Ok(read().unwrap_or_default())
}
