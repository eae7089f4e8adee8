//! The values that a drafted row may give a column.

use super::column::Column;
use super::schema::Table;
use rusqlite::Connection;
use std::collections::BTreeSet;

/// The number of the write, for tables that have no place for text.
pub const SERIAL: &str = "CAST(substr(:text, length(:id) + 2) AS INTEGER)";
/// Two, for a span that must end after it begins.
pub const DATES: [&str; 2] = ["'2024-01-02 03:04:05'", "'2024-02-03 04:05:06'"];

/// Beyond every number that the column holds.
pub fn fresh_number(connection: &Connection, table: &Table, column: &str) -> String {
    format!("{} + :number", table.highest(connection, column))
}

/// In order of preference. Only the main table's rows carry the text that changes.
pub fn candidates(
    connection: &Connection,
    table: &Table,
    column: &Column,
    is_main: bool,
) -> Vec<String> {
    let has = |parts: &[&str]| column.type_has(parts);
    let (is_text, is_parsed) = (column.holds_text(), column.is_parsed());
    let wrap = |value: &str| {
        if has(&["BLOB"]) { format!("CAST({value} AS BLOB)") } else { value.into() }
    };
    let own = if is_main && column.key_place == 0 { ":text" } else { "'staleproof-' || :id" };
    let texts = [
        own.into(),
        format!("substr({own}, 1, 8)"),
        format!("json_quote({own})"),
        format!("{own} || '@example.org'"),
    ];
    let mut candidates: Vec<String> = match (is_text || has(&["BLOB"]), column.unique) {
        (true, true) => {
            let padded =
                [8, 16, 32, 36, 40, 64].map(|length| format!("format('%0{length}d', :number)"));
            [&texts[0], &texts[2], &texts[3]]
                .into_iter()
                .cloned()
                .chain([":id".into()])
                .chain(padded)
                .map(|text| wrap(&text))
                .collect()
        }
        (false, true) => vec![fresh_number(connection, table, &column.name)],
        (true, false) if !is_parsed => texts.iter().map(|text| wrap(text)).collect(),
        (false, false) if is_main && !is_parsed && !has_text(table) => vec![SERIAL.into()],
        _ => Vec::new(),
    };
    if column.key_place == 0 {
        let dates =
            if is_parsed && !has(&["JSON"]) { DATES.map(String::from).into() } else { Vec::new() };
        candidates.extend(
            table
                .sample(column)
                .into_iter()
                .chain(dates)
                .chain(column.default.iter().map(|default| format!("({default})"))),
        );
        candidates.extend(["1".into(), "0".into()].into_iter().chain(literals_in(&table.sql)));
        if !column.not_null {
            candidates.push("NULL".into());
        }
    }
    let mut seen = BTreeSet::new();
    candidates.retain(|candidate| seen.insert(candidate.clone()));
    candidates
}

fn has_text(table: &Table) -> bool {
    let is_text =
        |column: &Column| ["TEXT", "CHAR"].iter().any(|part| column.declared_type.contains(part));
    table.columns.iter().any(|column| column.key_place == 0 && is_text(column))
}

/// The strings and numbers in a table's definition, which is where a CHECK lists what it allows.
fn literals_in(sql: &str) -> Vec<String> {
    let literal = regex::Regex::new(r"'(?:[^']|'')*'|\b\d{1,15}\b").expect("a valid pattern");
    let with_neighbour = |text: &str| {
        [Some(text.to_owned()), text.parse::<i64>().ok().map(|number| (number + 1).to_string())]
    };
    literal.find_iter(sql).flat_map(|found| with_neighbour(found.as_str())).flatten().collect()
}
