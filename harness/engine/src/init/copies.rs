//! New rows made from those that a table has, which pass whatever filter those pass.

use super::column::{Column, quoted};
use super::draft::is_accepted;
use super::labels::SAMPLED_ROWS;
use super::schema::Table;
use rusqlite::Connection;

/// A write may be repeated thousands of times to make a large table.
const MAX_ROWS: usize = 8;
const MAX_BYTES: u32 = 8192;
/// From this length a key is taken for a UUID or a hash, and keeps its form.
const LONG_KEY: usize = 32;
/// A greater one is an id that means something, such as an account's number.
const MAX_PLAIN_ROWID: u64 = 100_000;
/// The serial numbers of the two insertions in one write.
const ALIKE: &str = "(2 * :n)";
const GREATEST: &str = "(2 * :n + 1)";
/// Above the numbers of other drafts, which are skipped if their key is taken.
const FIRST_ROWID: i64 = 50_000_000;

/// A copy of each sort of row, and one that is the latest and the greatest of all.
pub fn copies(connection: &Connection, table: &Table) -> Option<String> {
    let key = table.primary_key();
    let is_rowid = |column: &&Column| {
        key.len() == 1
            && column.key_place > 0
            && column.declared_type == "INTEGER"
            && !table.is_reference(column)
    };
    let columns: Vec<_> = table.columns.iter().filter(|column| !is_rowid(column)).collect();
    let rowid = if key.is_empty() {
        Some("rowid")
    } else {
        key.iter().find(|it| is_rowid(it)).map(|it| &*it.name)
    };
    let models = models(connection, table).ok().filter(|models| !models.is_empty())?;
    let insertion = |values: &[String], models: &[String], serial: &str| {
        let names = rowid.map(quoted).into_iter().chain(columns.iter().map(|it| it.quoted()));
        let id = rowid.map(|it| {
            format!("{} + {}", table.highest(connection, it) + FIRST_ROWID, place(serial))
        });
        let (name, names) = (quoted(&table.name), names.collect::<Vec<_>>());
        let values: Vec<_> = id.into_iter().chain(values.iter().cloned()).collect();
        format!(
            "INSERT INTO {name} ({})\n  SELECT {}\n  FROM {name} WHERE {}",
            names.join(", "),
            values.join(", "),
            is_model(table, models)
        )
    };
    let needs_change = |column: &Column| column.unique && !table.is_reference(column);
    let mut values: Vec<_> = columns
        .iter()
        .map(|it| if needs_change(it) { fresh(it, ALIKE) } else { it.quoted() })
        .collect();
    // One new part makes a whole key new.
    for (at, column) in columns.iter().enumerate().filter(|(_, it)| needs_change(it)) {
        let changed = std::mem::replace(&mut values[at], column.quoted());
        if !is_accepted(connection, &insertion(&values, &models, ALIKE)) {
            values[at] = changed;
        }
    }
    let alike = insertion(&values, &models, ALIKE);
    let beyond = columns.iter().map(|it| beyond(connection, table, it)).collect::<Vec<_>>();
    let greatest = columns.iter().zip(values).zip(&beyond).map(|((column, value), beyond)| {
        if value == column.quoted() {
            beyond.clone().unwrap_or(value)
        } else {
            fresh(column, GREATEST)
        }
    });
    let both =
        format!("{alike};\n{}", insertion(&greatest.collect::<Vec<_>>(), &models[..1], GREATEST));
    let drafts = [beyond.iter().any(Option::is_some).then_some(both), Some(alike)];
    drafts.into_iter().flatten().find(|sql| is_accepted(connection, sql))
}

/// Text first, since that is what a status usually is.
fn labelled(table: &Table) -> Vec<&Column> {
    let mut labelled: Vec<_> = table.columns.iter().filter(|it| it.labels.len() > 1).collect();
    labelled.sort_by_key(|column| !column.holds_text());
    labelled
}

/// As SQL: whether a row is one of the `models`. A row's key may be a secret, so none is named.
fn is_model(table: &Table, models: &[String]) -> String {
    if table.has_rowid {
        return format!("rowid IN ({})", models.join(", "));
    }
    let key = table.row_key();
    let sort = labelled(table).first().map_or(key[0].clone(), |column| column.quoted());
    let (key, name, count) = (key.join(", "), quoted(&table.name), models.len());
    format!("({key}) IN (SELECT {key} FROM {name} GROUP BY {sort} LIMIT {count})")
}

/// As SQL: the rowids of the rows to copy. The first with each label come before those that add nothing.
fn models(connection: &Connection, table: &Table) -> rusqlite::Result<Vec<String>> {
    let firsts = labelled(table)
        .into_iter()
        .map(|it| format!("row_number() OVER (PARTITION BY {}) > 1, ", it.quoted()));
    let lengths: Vec<_> =
        table.columns.iter().map(|it| format!("ifnull(length({}), 0)", it.quoted())).collect();
    let sql = format!(
        "SELECT \"staleproof rowid\", \"staleproof place\", {} FROM
           (SELECT {} AS \"staleproof rowid\", row_number() OVER () - 1 AS \"staleproof place\", * FROM {} LIMIT {SAMPLED_ROWS})
         ORDER BY {}2 LIMIT {MAX_ROWS}",
        lengths.join(" + "),
        if table.has_rowid { "rowid" } else { "0" },
        table.in_order(),
        firsts.collect::<String>()
    );
    let model = |row: &rusqlite::Row| {
        let (rowid, place, bytes): (i64, i64, u32) = row.try_into()?;
        let by_place = format!("(SELECT rowid FROM {} LIMIT 1 OFFSET {place})", table.in_order());
        Ok((
            if rowid.unsigned_abs() <= MAX_PLAIN_ROWID { rowid.to_string() } else { by_place },
            bytes,
        ))
    };
    let rows: Vec<(String, u32)> =
        connection.prepare(&sql)?.query_map([], model)?.collect::<Result<_, _>>()?;
    let mut room = MAX_BYTES;
    let fits =
        |(_, bytes): &(String, u32)| room.checked_sub(*bytes).map(|left| room = left).is_some();
    Ok(rows.into_iter().filter(fits).map(|(key, _)| key).collect())
}

/// A number that no other copied row has.
fn place(serial: &str) -> String {
    format!("{MAX_ROWS} * {serial} + row_number() OVER ()")
}

fn fresh(column: &Column, serial: &str) -> String {
    let name = column.quoted();
    match &column.sample {
        _ if column.holds_dates() => {
            format!("date('2100-01-01', ({}) || ' days') || substr({name}, 11)", place(serial))
        }
        Some(sample) if column.holds_text() && sample.len() >= LONG_KEY + 2 => {
            format!("substr({name}, 1, 9) || format('%04x', {serial}) || substr({name}, 14)")
        }
        Some(sample) if sample.starts_with("X'") => {
            format!("unhex(format('%04x', {serial}) || substr(hex({name}), 5))")
        }
        // A change of every row replaces the end of such a text.
        _ if column.holds_text() && column.key_place == 0 => format!("{serial} || '-' || {name}"),
        _ if column.holds_text() => format!("{name} || '-' || {serial}"),
        _ => format!("{name} + 1000000 * {serial}"),
    }
}

/// Past every value of a date or an amount.
fn beyond(connection: &Connection, table: &Table, column: &Column) -> Option<String> {
    let name = column.quoted();
    if column.holds_dates() {
        return Some(format!("(2100 + :n % 7000) || '-01-02' || substr({name}, 11)"));
    }
    let is_free = column.is_amount() && column.labels.is_empty() && !table.is_reference(column);
    is_free.then(|| format!("{} + :n", table.highest(connection, &column.name)))
}
