//! Which tables a write has read, and how it has changed them.

use super::FileCopies;
use crate::error::{Doing, Result};
use crate::image::Image;
use crate::sql::connect_read_only;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::Value;
use staleproof_intercept::Role;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

const MAX_ROWS: usize = 1000;

/// By the table's name.
pub type TableChanges = BTreeMap<String, TableChange>;

#[derive(Clone, Debug, Default)]
pub struct TableChange {
    /// Those that are new or changed, each as a JSON object.
    pub rows: Vec<Value>,
    /// How many more rows it has.
    pub growth: i64,
}

impl TableChange {
    /// How many of its former rows were changed or deleted.
    pub fn replaced(&self) -> i64 {
        (self.rows.len() as i64 - self.growth).max(0)
    }
}

pub(super) fn open(image: &Image, scratch: &Path) -> Result<(Connection, FileCopies)> {
    let copies = FileCopies::inside(scratch)?;
    let path = copies.path(Role::Db);
    // A missing database reads as an empty one.
    File::create(&path).and_then(|file| image.write(file)).doing("write", &path)?;
    Ok((connect_read_only(&path, "immutable=1").doing("open", &path)?, copies))
}

/// `query` selects page numbers and their tables' names. SQLite's own tables are left out.
fn owners(
    connection: &Connection,
    query: &str,
    pages: &BTreeSet<u64>,
) -> rusqlite::Result<BTreeSet<String>> {
    let mut statement = connection.prepare(query)?;
    let mut names = BTreeSet::new();
    for row in
        statement.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))?
    {
        let (page, name) = row?;
        if pages.contains(&page.unsigned_abs()) && !name.starts_with("sqlite_") {
            names.insert(name);
        }
    }
    Ok(names)
}

/// Any use of a table begins at its root page, or at that of one of its indexes.
pub fn tables_read(image: &Image, offsets: &[u64], scratch: &Path) -> Result<BTreeSet<String>> {
    let (connection, _copies) = open(image, scratch)?;
    let pages = offsets.iter().map(|offset| offset / image.page_size() + 1).collect();
    let query = "SELECT rootpage, tbl_name FROM sqlite_schema WHERE rootpage > 0";
    Ok(owners(&connection, query, &pages).unwrap_or_default())
}

/// A table that the harness cannot read, for want of a collation say, counts as changed in no row.
pub fn table_changes(before: &Image, after: &Image, scratch: &Path) -> Result<TableChanges> {
    if before.digest() == after.digest() {
        return Ok(TableChanges::new());
    }
    let ((old, _old_copies), (new, _new_copies)) = (open(before, scratch)?, open(after, scratch)?);
    let query = "SELECT pageno, tbl_name FROM dbstat JOIN sqlite_schema USING (name)";
    let mut changes = TableChanges::new();
    for table in owners(&new, query, &after.changed_pages(before)).unwrap_or_default() {
        let change = compare(&old, &new, &table).unwrap_or_default();
        changes.insert(table, change);
    }
    Ok(changes)
}

/// The first rows of a table, or none if it cannot be read.
pub fn first_rows(image: &Image, table: &str, scratch: &Path) -> Result<Vec<Value>> {
    let (connection, _copies) = open(image, scratch)?;
    let query = format!("{} LIMIT {MAX_ROWS}", select_all(table));
    let read = || {
        connection
            .prepare(&query)?
            .query_map([], |row| Ok(json(row)))?
            .collect::<rusqlite::Result<_>>()
    };
    Ok(read().unwrap_or_default())
}

fn select_all(table: &str) -> String {
    format!("SELECT * FROM \"{}\"", table.replace('"', "\"\""))
}

fn compare(old: &Connection, new: &Connection, table: &str) -> rusqlite::Result<TableChange> {
    let query = select_all(table);
    let (mut change, mut former) = (TableChange::default(), HashMap::<u64, usize>::new());
    let hasher = RandomState::new();
    // The table itself may be new.
    if let Ok(mut statement) = old.prepare(&query) {
        for row in statement.query_map([], |row| Ok(json(row)))? {
            *former.entry(hasher.hash_one(row?)).or_default() += 1;
            change.growth -= 1;
        }
    }
    for row in new.prepare(&query)?.query_map([], |row| Ok(json(row)))? {
        let row = row?;
        change.growth += 1;
        match former.get_mut(&hasher.hash_one(&row)) {
            Some(count @ 1..) => *count -= 1,
            _ if change.rows.len() < MAX_ROWS => change.rows.push(row),
            _ => {}
        }
    }
    Ok(change)
}

fn json(row: &Row) -> Value {
    let cell = |(index, name): (usize, &str)| {
        let value = match row.get_ref_unwrap(index) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Blob(bytes) => crate::text::sha256(bytes).into(),
        };
        (name.to_owned(), value)
    };
    row.as_ref().column_names().enumerate().map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_told_by_table_and_a_read_by_any_root_page() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.db");
        let after = |sql: &str| {
            Connection::open(&path).unwrap().execute_batch(sql).unwrap();
            Image::load(&path, &Image::default()).unwrap()
        };
        let first = after(
            "CREATE TABLE a (x); CREATE TABLE b (x UNIQUE); CREATE TABLE c (x);
             INSERT INTO a VALUES (1), (2), (2); INSERT INTO b VALUES (1), (2);",
        );
        let second =
            after("UPDATE a SET x = 2 WHERE x = 1; INSERT INTO a VALUES (5); DELETE FROM b");
        let changes = table_changes(&first, &second, folder.path()).unwrap();
        let counts: Vec<_> =
            changes.iter().map(|(name, it)| (&**name, it.growth, it.replaced())).collect();
        assert_eq!(counts, [("a", 1, 1), ("b", -2, 2)]);
        let index_of_b = 3 * first.page_size();
        assert_eq!(
            Vec::from_iter(tables_read(&first, &[0, index_of_b], folder.path()).unwrap()),
            ["b"]
        );
    }
}
