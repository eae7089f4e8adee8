//! A change to the rows that are there already, which may be all that a read with a limit or a key
//! shows.

use super::draft::accepted;
use super::schema::{Column, Table, quoted};
use rusqlite::Connection;

pub fn update(table: &str, assignments: &[String]) -> String {
    format!("UPDATE {} SET {}", quoted(table), assignments.join(",\n  "))
}

/// Those that the table's constraints accept.
pub fn assignments(connection: &Connection, table: &Table) -> Vec<String> {
    let is_free = |it: &&Column| {
        it.sample.is_some() && it.key_place == 0 && !it.is_parsed() && !table.is_reference(it)
    };
    let assign = |column: &Column| Some(format!("{} = {}", column.quoted(), next_value(column)?));
    let all: Vec<_> = table.columns.iter().filter(is_free).filter_map(assign).collect();
    accepted(connection, all, |some| update(&table.name, some))
}

/// A text keeps its words and a label becomes the next, so that a search or a filter still finds rows.
fn next_value(column: &Column) -> Option<String> {
    let (name, labels) = (column.quoted(), &column.labels);
    if labels.len() > 1 {
        let next = labels.iter().zip(labels.iter().cycle().skip(1));
        let cases: String = next.map(|(from, to)| format!(" WHEN {from} THEN {to}")).collect();
        Some(format!("CASE {name}{cases} ELSE {name} END"))
    } else if column.holds_text() && !column.is_named_as_key() {
        Some(format!("substr({name}, 1, instr({name} || ' ~', ' ~') - 1) || ' ~' || :text"))
    } else {
        (column.is_amount() && !column.unique).then(|| format!("{name} + 1"))
    }
}
