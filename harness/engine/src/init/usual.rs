//! Writes that a program's filters let through. A drafted row has made-up values, which
//! `WHERE status = 'open'` or `WHERE id = 7` never shows.

use super::column::{Column, quoted};
use super::copies::copies;
use super::draft::{Purpose, draft_with, is_accepted};
use super::schema::{Schema, Table};
use rusqlite::Connection;

/// Rows like those that the table has, and like those that its definition leads one to expect.
pub fn rows(connection: &Connection, schema: &Schema, table: &Table) -> Option<String> {
    let copies = copies(connection, table);
    let is_missing = |column: &Column, label: &String| {
        let sql =
            format!("SELECT 1 FROM {} WHERE {} = {label}", quoted(&table.name), column.quoted());
        copies.is_none() || connection.query_row(&sql, [], |_| Ok(())).is_err()
    };
    let missing: Vec<(_, Vec<_>)> = table
        .columns
        .iter()
        .map(|column| {
            let places =
                (0..column.labels.len()).filter(|nth| is_missing(column, &column.labels[*nth]));
            (column, places.map(|nth| table.label(column, nth)).collect())
        })
        .collect();
    // A program may well fail on NULL, so only a time that has not come is left out.
    let unset = |column: &Column| match &column.default {
        // One that is computed may differ from run to run.
        Some(default) => {
            (!column.is_parsed() && !default.contains('(')).then(|| format!("({default})"))
        }
        None => (!column.not_null && column.is_named_as_time()).then(|| "NULL".into()),
    };
    let optional = table.columns.iter().filter(|column| !column.unique);
    let optional: Vec<_> = optional.filter_map(|it| Some((it.name.clone(), unset(it)?))).collect();
    let count = missing.iter().map(|(_, labels)| labels.len()).max().unwrap_or(0);
    let labelled =
        (0..count.max(usize::from(copies.is_none() && !optional.is_empty()))).map(|nth| {
            let label = |(column, labels): &(&Column, Vec<String>)| {
                Some((column.name.clone(), labels.get(nth)?.clone()))
            };
            missing.iter().filter_map(label).collect::<Vec<_>>()
        });
    // A link between two tables cannot be copied, but each of its ends can have another.
    let ends =
        table.columns.iter().filter(|it| copies.is_none() && it.unique && table.is_reference(it));
    let ends = ends.filter_map(|it| Some(vec![(it.name.clone(), table.sample(it)?)]));
    let plain = labelled.chain(ends).enumerate().filter_map(|(nth, pinned)| {
        let pinned = [pinned, optional.clone()].concat();
        let row = draft_with(connection, schema, &table.name, Purpose::Append, &pinned).ok()?;
        Some(row.as_nth_named(nth)).filter(|sql| is_accepted(connection, sql))
    });
    let all: Vec<_> = copies.iter().cloned().chain(plain).collect();
    Some(all.join(";\n")).filter(|sql| !sql.is_empty() && is_accepted(connection, sql))
}
