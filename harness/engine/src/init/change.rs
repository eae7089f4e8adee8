//! A change to the rows that are there already, which may be all that a read with a limit or a key
//! shows.

use super::draft::{accepted, is_accepted};
use super::labels::SAMPLED_ROWS;
use super::schema::{Column, Table, quoted};
use rusqlite::{Connection, Result};

/// How many JSON documents of a column are looked at, and how many of their values are changed.
const MAX_DOCUMENTS: usize = 20;
const MAX_JSON_VALUES: usize = 8;

#[derive(Clone, PartialEq)]
pub struct Assignment {
    sql: String,
    /// Its column is unique, so the program may know the row by it.
    pub renames: bool,
}

pub fn update(table: &str, assignments: &[Assignment]) -> String {
    let all: Vec<_> = assignments.iter().map(|it| &*it.sql).collect();
    format!("UPDATE {} SET {}", quoted(table), all.join(",\n  "))
}

/// Those that the table's constraints accept.
pub fn assignments(connection: &Connection, table: &Table) -> Vec<Assignment> {
    let is_free = |it: &&Column| it.key_place == 0 && !table.is_reference(it);
    let assign = |column: &Column| {
        let sql = format!("{} = {}", column.quoted(), next_value(connection, table, column)?);
        Some(Assignment { sql, renames: column.unique })
    };
    let all: Vec<_> = table.columns.iter().filter(is_free).filter_map(assign).collect();
    accepted(connection, all, |some| update(&table.name, some))
}

/// A text keeps its words and a label becomes the next, so that a search or a filter still finds rows.
fn next_value(connection: &Connection, table: &Table, column: &Column) -> Option<String> {
    let (name, labels) = (column.quoted(), &column.labels);
    if let Ok(Some(document)) = next_document(connection, table, column) {
        return Some(document);
    }
    let sample = column.sample.as_ref()?;
    if is_mark(connection, table, column) {
        Some(format!("CASE WHEN {name} IS NULL THEN {sample} END"))
    } else if column.is_parsed() {
        None
    } else if labels.len() > 1 {
        let next = labels.iter().zip(labels.iter().cycle().skip(1));
        let cases: String = next.map(|(from, to)| format!(" WHEN {from} THEN {to}")).collect();
        Some(format!("CASE {name}{cases} ELSE {name} END"))
    } else if column.holds_text() && !column.is_named_as_key() {
        Some(marked(&name))
    } else {
        let next = || in_range(connection, table, &name).unwrap_or(format!("{name} + 1"));
        (column.is_amount() && !column.unique).then(next)
    }
}

fn marked(text: &str) -> String {
    format!("substr({text}, 1, instr({text} || ' ~', ' ~') - 1) || ' ~' || :text")
}

/// A time that only some rows have, such as that of their deletion, is a flag in effect.
fn is_mark(connection: &Connection, table: &Table, column: &Column) -> bool {
    let (name, table) = (column.quoted(), quoted(&table.name));
    let unset = format!(
        "SELECT 1 FROM (SELECT {name} FROM {table} LIMIT {SAMPLED_ROWS}) WHERE {name} IS NULL"
    );
    (column.holds_dates() || column.is_named_as_time())
        && connection.query_row(&unset, [], |_| Ok(())).is_ok()
}

/// An amount that a CHECK limits goes round among the values that the rows span.
fn in_range(connection: &Connection, table: &Table, name: &str) -> Option<String> {
    let from = quoted(&table.name);
    let far = format!("UPDATE {from} SET {name} = {name} + 1000000");
    if !table.sql.to_uppercase().contains("CHECK") || is_accepted(connection, &far) {
        return None;
    }
    let span = format!("SELECT quote(min({name})), quote(max({name})) FROM {from}");
    let (least, most): (String, String) =
        connection.query_row(&span, [], |row| row.try_into()).ok()?;
    (least != most).then(|| format!("iif({name} >= {most}, {least}, min({name} + 1, {most}))"))
}

/// For a column of JSON objects or arrays: the same shape, with other values.
fn next_document(
    connection: &Connection,
    table: &Table,
    column: &Column,
) -> Result<Option<String>> {
    let name = column.quoted();
    let leaves = format!(
        "SELECT quote(fullkey), min(type)
         FROM (SELECT {name} AS it FROM {} WHERE typeof({name}) = 'text' LIMIT {MAX_DOCUMENTS}),
           json_tree(iif(json_valid(it), it, 'null'))
         WHERE atom IS NOT NULL AND parent IS NOT NULL AND atom NOT GLOB '????-??-??*'
         GROUP BY fullkey ORDER BY min(id), fullkey LIMIT {MAX_JSON_VALUES}",
        quoted(&table.name)
    );
    let replacement = |row: &rusqlite::Row| {
        let (path, kind): (String, String) = row.try_into()?;
        let value = format!("({name} ->> {path})");
        let next = match &*kind {
            "text" => marked(&value),
            "true" | "false" => format!("json(iif({value}, 'false', 'true'))"),
            _ => format!("{value} + 1"),
        };
        Ok(format!(",\n    {path}, {next}"))
    };
    let all: String =
        connection.prepare(&leaves)?.query_map([], replacement)?.collect::<Result<_>>()?;
    Ok((!all.is_empty())
        .then(|| format!("iif(json_valid({name}), json_replace({name}{all}), {name})")))
}
