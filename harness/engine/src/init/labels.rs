//! Finds the columns by which a program is likely to filter rows, and their values.

use super::column::{Column, is_flag, quoted};
use regex::Regex;
use rusqlite::{Connection, Result};

const MAX_LABELS: usize = 8;
/// How many rows stand for a table.
pub const SAMPLED_ROWS: usize = 100_000;
const MAX_LENGTH: usize = 40;
/// Two or three rows cannot show that a column has few values, but its name can.
const USUAL_NAMES: [&str; 6] = ["status", "state", "kind", "type", "role", "category"];

/// Those that a CHECK lists, or else those that the rows repeat. Also returns whether a draft may
/// spell them out.
pub fn of(
    connection: &Connection,
    table: &str,
    sql: &str,
    column: &Column,
) -> Result<(Vec<String>, bool)> {
    let mut labels = listed(sql, &column.name);
    let mut are_public = !labels.is_empty();
    if labels.is_empty() {
        let values = format!(
            "(SELECT {} AS it FROM {} LIMIT {SAMPLED_ROWS}) WHERE typeof(it) IN ('text', 'integer')",
            column.quoted(),
            quoted(table)
        );
        let query = format!(
            "SELECT quote(it) FROM (SELECT DISTINCT it FROM {values} LIMIT {MAX_LABELS} + 1)"
        );
        let found: Vec<String> =
            connection.prepare(&query)?.query_map([], |row| row.get(0))?.collect::<Result<_>>()?;
        let one_more = format!("SELECT 1 FROM {values} LIMIT 1 OFFSET {}", found.len());
        let name = column.name.to_lowercase();
        let is_likely = USUAL_NAMES.iter().any(|usual| name.ends_with(usual))
            || column.default.as_ref().is_some_and(|it| it.starts_with('\'') && it != "''")
            || connection.prepare(&one_more)?.exists([])?;
        if is_likely && found.len() <= MAX_LABELS && found.iter().all(|it| it.len() <= MAX_LENGTH) {
            are_public = found.iter().all(|it| is_flag(it));
            labels = found;
        }
    }
    labels.truncate(MAX_LABELS);
    Ok((labels, are_public))
}

fn listed(sql: &str, column: &str) -> Vec<String> {
    const LITERAL: &str = r"'(?:[^']|'')*'|-?\d+";
    let pattern = |text: &str| Regex::new(text).ok();
    let list = format!(
        r#"(?i)\b{}["`\]]?\s+IN\s*\(((?:\s*(?:{LITERAL})\s*,?)+)\)"#,
        regex::escape(column)
    );
    let found = pattern(&list).and_then(|list| list.captures(sql)).zip(pattern(LITERAL));
    found.map_or(Vec::new(), |(found, literal)| {
        literal.find_iter(&found[1]).map(|it| it.as_str().into()).collect()
    })
}
