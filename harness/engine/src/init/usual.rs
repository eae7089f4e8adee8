//! Writes that a program's filters let through. A drafted row has made-up values, which
//! `WHERE status = 'open'` or `WHERE id = 7` never shows.

use super::copies::copies;
use super::draft::{Purpose, draft_with, is_accepted};
use super::schema::{Column, Schema, Table, quoted};
use rusqlite::Connection;

/// At each end of a larger table, so that a write stays quick.
const CHANGED_ROWS: usize = 1000;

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
        .map(|column| (column, column.labels.iter().filter(|it| is_missing(column, it)).collect()))
        .collect();
    // A program may well fail on NULL, so only a time that has not come is left out.
    let unset = |column: &Column| match &column.default {
        // One that is computed may differ from run to run.
        Some(default) => {
            (!column.is_parsed() && !default.contains('(')).then(|| format!("({default})"))
        }
        None => {
            (!column.not_null && column.name.to_lowercase().ends_with("_at")).then(|| "NULL".into())
        }
    };
    let optional = table.columns.iter().filter(|column| !column.unique);
    let optional: Vec<_> = optional.filter_map(|it| Some((it.name.clone(), unset(it)?))).collect();
    let count = missing.iter().map(|(_, labels)| labels.len()).max().unwrap_or(0);
    let labelled =
        (0..count.max(usize::from(copies.is_none() && !optional.is_empty()))).map(|nth| {
            let label = |(column, labels): &(&Column, Vec<&String>)| {
                Some((column.name.clone(), (*labels.get(nth)?).clone()))
            };
            missing.iter().filter_map(label).collect::<Vec<_>>()
        });
    // A link between two tables cannot be copied, but each of its ends can have another.
    let ends =
        table.columns.iter().filter(|it| copies.is_none() && it.unique && table.is_reference(it));
    let ends = ends.filter_map(|it| Some(vec![(it.name.clone(), it.sample.clone()?)]));
    let plain = labelled.chain(ends).enumerate().filter_map(|(nth, pinned)| {
        let pinned = [pinned, optional.clone()].concat();
        let row = draft_with(connection, schema, &table.name, Purpose::Append, &pinned).ok()?;
        Some(row.as_nth_named(nth)).filter(|sql| is_accepted(connection, sql))
    });
    let all: Vec<_> = copies.iter().cloned().chain(plain).collect();
    Some(all.join(";\n")).filter(|sql| !sql.is_empty() && is_accepted(connection, sql))
}

/// Of every row: one text, every amount, and each label to the next, so that no filter is left
/// with nothing to show.
pub fn change(connection: &Connection, table: &Table) -> Option<String> {
    let is_free = |it: &&Column| {
        it.sample.is_some() && !it.unique && !it.is_parsed() && !table.is_reference(it)
    };
    let free: Vec<_> = table.columns.iter().filter(is_free).collect();
    let extent = extent(connection, table);
    let update = |parts: &[String]| {
        format!("UPDATE {} SET {}", quoted(&table.name), parts.join(",\n  ")) + &extent
    };
    let mut parts = Vec::new();
    let mut add = |column: &Column, value: String| {
        parts.push(format!("{} = {value}", column.quoted()));
        is_accepted(connection, &update(&parts)) || parts.pop().is_none()
    };
    let (texts, others): (Vec<&Column>, _) = free.into_iter().partition(|it| it.holds_text());
    let mut changed = texts.iter().any(|it| it.labels.is_empty() && add(it, ":text".into()));
    for column in texts.iter().chain(&others) {
        let labels = &column.labels;
        if labels.len() > 1 {
            let next = labels.iter().zip(labels.iter().cycle().skip(1));
            let cases: String = next.map(|(from, to)| format!(" WHEN {from} THEN {to}")).collect();
            changed |= add(column, format!("CASE {0}{cases} ELSE {0} END", column.quoted()));
        } else if column.is_amount() {
            changed |= add(column, format!("{} + 1", column.quoted()));
        }
    }
    (changed || texts.iter().any(|it| add(it, ":text".into()))).then(|| update(&parts))
}

fn extent(connection: &Connection, table: &Table) -> String {
    let (name, key) = (quoted(&table.name), table.row_key());
    let beyond = format!("SELECT 1 FROM {name} LIMIT 1 OFFSET {}", 2 * CHANGED_ROWS);
    if connection.query_row(&beyond, [], |_| Ok(())).is_err() {
        return String::new();
    }
    let end = |order: &str| {
        let (list, sorted) = (key.join(", "), key.join(&format!(" {order}, ")));
        format!(
            "({list}) IN (SELECT {list} FROM {name} ORDER BY {sorted} {order} LIMIT {CHANGED_ROWS})"
        )
    };
    format!("\n  WHERE {}\n  OR {}", end("ASC"), end("DESC"))
}
