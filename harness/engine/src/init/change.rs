//! A change to the rows that are there already, which may be all that a read with a limit or a key
//! shows.

use super::candidates::DATES;
use super::column::{Column, quoted};
use super::draft::{accepted, is_accepted};
use super::labels::SAMPLED_ROWS;
use super::schema::Table;
use rusqlite::Connection;

/// How many JSON documents of a column are looked at, and how many of their values are changed.
const MAX_DOCUMENTS: usize = 20;
const MAX_JSON_VALUES: usize = 8;
/// Chooses from `json_tree` the values to change. A program is likely to parse dates.
const IS_FREE_LEAF: &str = "atom NOT NULL AND parent NOT NULL AND atom NOT GLOB '????-??-??*'";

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
    if holds_documents(connection, table, column) {
        return Some(next_document(table, column));
    }
    let sample = column.sample.as_ref()?;
    if is_mark(connection, table, column) {
        Some(format!("CASE WHEN {name} IS NULL THEN {} END", made_up_time(column, sample)))
    } else if column.is_parsed() {
        None
    } else if labels.len() > 1 && !column.labels_are_public {
        // MATERIALIZED has the labels read once, before any row has changed.
        let (stored, own) = (table.stored_labels(column), qualified(table, column));
        Some(format!(
            "coalesce((WITH \"the labels\" (it) AS MATERIALIZED ({stored} LIMIT {})\n    \
             SELECT coalesce(min(it) FILTER (WHERE it > {own}), min(it)) FROM \"the labels\" WHERE {own} IN \"the labels\"), {name})",
            labels.len()
        ))
    } else if labels.len() > 1 {
        let next = labels.iter().zip(labels.iter().cycle().skip(1));
        let cases: String = next.map(|(from, to)| format!(" WHEN {from} THEN {to}")).collect();
        Some(format!("CASE {name}{cases} ELSE {name} END"))
    } else if column.holds_text() && !column.is_named_as_key() {
        Some(marked(&name))
    } else {
        let next = || in_range(connection, table, column).unwrap_or(format!("{name} + 1"));
        (column.is_amount() && !column.unique).then(next)
    }
}

/// For use inside a subquery.
fn qualified(table: &Table, column: &Column) -> String {
    format!("{}.{}", quoted(&table.name), column.quoted())
}

/// In the form of the column's own times.
fn made_up_time(column: &Column, sample: &str) -> String {
    if let Ok(number) = sample.parse::<f64>() {
        return format!("{:.0}", 10_f64.powf(number.max(1.0).log10().floor()));
    }
    let is_only_a_time =
        sample.chars().all(|letter| letter.is_ascii_digit() || "' TZ:.+-".contains(letter));
    if !column.holds_dates() || !is_only_a_time {
        return DATES[0].into();
    }
    let mut digits = DATES[0].chars().filter(char::is_ascii_digit);
    let replace =
        |letter: char| if letter.is_ascii_digit() { digits.next().unwrap_or('0') } else { letter };
    sample.chars().map(replace).collect()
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
fn in_range(connection: &Connection, table: &Table, column: &Column) -> Option<String> {
    let (from, name, own) = (quoted(&table.name), column.quoted(), qualified(table, column));
    let far = format!("UPDATE {from} SET {name} = {name} + 1000000");
    if !table.sql.to_uppercase().contains("CHECK") || is_accepted(connection, &far) {
        return None;
    }
    let differ = format!("SELECT min({name}) < max({name}) FROM {from}");
    let values_differ: bool = connection.query_row(&differ, [], |row| row.get(0)).ok()?;
    values_differ.then(|| format!(
        "(WITH \"the span\" (least, most) AS MATERIALIZED (SELECT min({name}), max({name}) FROM {from})\n    \
         SELECT iif({own} >= most, least, min({own} + 1, most)) FROM \"the span\")"
    ))
}

/// Whether it holds JSON objects or arrays with a value that can be changed.
fn holds_documents(connection: &Connection, table: &Table, column: &Column) -> bool {
    let name = column.quoted();
    let leaves = format!(
        "SELECT 1 FROM (SELECT {name} AS it FROM {} WHERE typeof({name}) = 'text' LIMIT {MAX_DOCUMENTS}),
           json_tree(iif(json_valid(it), it, 'null')) WHERE {IS_FREE_LEAF}",
        quoted(&table.name)
    );
    connection.query_row(&leaves, [], |_| Ok(())).is_ok()
}

/// The same shape, with other values. Even a document's keys may be data, so none is spelled out.
fn next_document(table: &Table, column: &Column) -> String {
    let (own, text) = (qualified(table, column), marked("atom"));
    format!(
        "iif(json_valid({own}), (WITH RECURSIVE
    \"the leaves\" AS (SELECT row_number() OVER () AS nth, fullkey, type, atom FROM json_tree({own})
      WHERE {IS_FREE_LEAF} LIMIT {MAX_JSON_VALUES}),
    \"the versions\" (done, it) AS (SELECT 0, {own} UNION ALL
      SELECT nth, json_replace(it, fullkey, CASE type WHEN 'text' THEN {text}
        WHEN 'true' THEN json('false') WHEN 'false' THEN json('true') ELSE atom + 1 END)
      FROM \"the versions\" JOIN \"the leaves\" ON nth = done + 1)
    SELECT it FROM \"the versions\" ORDER BY done DESC LIMIT 1), {own})"
    )
}
