//! Drafts named writes from a schema.

use super::change::Assignment;
use super::column::quoted;
use super::draft::{Purpose, Refusal, draft};
use super::schema::{Schema, Table};
use super::{change, usual};
use rusqlite::Connection;

/// Each costs a start of the reader.
pub const MAX_TABLES: usize = 30;
const MAX_TERMS: usize = 20;

#[derive(Clone, PartialEq)]
pub enum Kind {
    Row,
    Family,
    /// Rows with the values that the table usually has.
    Usual,
    /// With its assignments.
    Change(Vec<Assignment>),
    /// A change that leaves the unique columns alone.
    Edit,
    Search,
    /// To every table that an answer depends on, in one transaction.
    Together,
}

#[derive(Clone)]
pub struct Write {
    pub kind: Kind,
    pub table: String,
    pub sql: String,
}

/// A write that the user must mend.
pub struct Gap {
    pub reason: String,
    pub write: Write,
}

impl Write {
    pub fn change(table: &str, assignments: Vec<Assignment>) -> Option<Write> {
        let sql = (!assignments.is_empty()).then(|| change::update(table, &assignments))?;
        Some(Write { kind: Kind::Change(assignments), table: table.into(), sql })
    }

    /// A cache that knows rows by a unique column never misses a change that renames them too.
    pub fn without_renaming(&self) -> Option<Write> {
        let Kind::Change(all) = &self.kind else { return None };
        let rest: Vec<_> = all.iter().filter(|it| !it.renames).cloned().collect();
        let edit = (rest.len() < all.len()).then(|| Write::change(&self.table, rest))??;
        Some(Write { kind: Kind::Edit, ..edit })
    }

    pub fn name(&self) -> String {
        let table =
            self.table.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-");
        match self.kind {
            Kind::Row => format!("add-{table}"),
            Kind::Family => format!("add-{table}-with-children"),
            Kind::Usual => format!("add-usual-{table}"),
            Kind::Change(_) => format!("change-{table}"),
            Kind::Edit => format!("edit-{table}"),
            Kind::Search => format!("index-{table}"),
            Kind::Together => "change-all-at-once".into(),
        }
    }
}

/// For `tables`, in their order, and for full-text indexes. `words` are those of the reader's
/// requests. Also returns the tables that take no drafted row.
pub fn drafts(
    connection: &Connection,
    schema: &Schema,
    tables: &[&Table],
    words: &[&str],
) -> (Vec<Write>, Vec<Gap>) {
    let (mut writes, mut gaps) = (Vec::new(), Vec::new());
    for table in tables {
        let mut add = |kind, sql: Option<String>| {
            writes.extend(sql.map(|sql| Write { kind, table: table.name.clone(), sql }))
        };
        let named =
            |purpose| draft(connection, schema, &table.name, purpose).map(|it| it.as_named());
        let row = named(Purpose::Append);
        let usual = usual::rows(connection, schema, table);
        let change = Write::change(&table.name, change::assignments(connection, table));
        // A table of one row, such as settings, takes no other but can be changed.
        if let (Err(Refusal { reason, sql }), None, None) = (&row, &usual, &change) {
            let write = Write { kind: Kind::Row, table: table.name.clone(), sql: sql.clone() };
            gaps.push(Gap {
                reason: format!("cannot write a row of {}: {reason}", table.name),
                write,
            });
        }
        let row = row.ok();
        add(Kind::Row, row.clone());
        add(
            Kind::Family,
            named(Purpose::AppendFamily).ok().filter(|family| Some(family) != row.as_ref()),
        );
        add(Kind::Usual, usual);
        writes.extend(change);
    }
    for index in &schema.indexes {
        let sql = search(connection, schema, index, words);
        writes.extend(sql.map(|sql| Write { kind: Kind::Search, table: index.name.clone(), sql }));
    }
    let mut names = std::collections::BTreeSet::new();
    writes.retain(|write| names.insert(write.name()));
    (writes, gaps)
}

/// The new text holds what the reader searches for, or else it would never be found.
fn search(
    connection: &Connection,
    schema: &Schema,
    index: &Table,
    words: &[&str],
) -> Option<String> {
    let name = quoted(&index.name);
    let matches = |word: &&str| {
        connection
            .query_row(
                &format!("SELECT 1 FROM {name} WHERE {name} MATCH ?"),
                [quoted(word)],
                |_| Ok(()),
            )
            .is_ok()
    };
    let known: Vec<_> = words.iter().copied().filter(matches).collect();
    let terms = if known.is_empty() { words } else { &known };
    let text =
        format!("(:text || ' {}')", terms[terms.len().saturating_sub(MAX_TERMS)..].join(" "));
    let columns =
        index.columns.iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ");
    let Some(content) = index.option("content").and_then(|table| schema.table(&table)) else {
        return Some(format!(
            "INSERT INTO {name} ({columns}) VALUES ({})",
            vec![&*text; index.columns.len()].join(", ")
        ));
    };
    let row = draft(connection, schema, &content.name, Purpose::Append).ok()?.with_text(&text);
    let triggers =
        "SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? AND instr(sql, ?)";
    if connection.query_row(triggers, [&content.name, &index.name], |_| Ok(())).is_ok() {
        return Some(row);
    }
    let key = index.option("content_rowid").map_or("rowid".into(), |key| quoted(&key));
    Some(format!(
        "{row};\nINSERT INTO {name} (rowid, {columns})\n  SELECT {key}, {columns} FROM {} WHERE rowid = last_insert_rowid()",
        quoted(&content.name)
    ))
}
