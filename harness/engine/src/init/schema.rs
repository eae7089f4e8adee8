//! What an existing database demands of a new row.

use super::column::{Column, is_flag, quoted};
use rusqlite::{Connection, OptionalExtension, Result, Row};
use std::cell::RefCell;
use std::collections::BTreeMap;

const MAX_SAMPLE: usize = 500;

pub struct Schema {
    pub tables: Vec<Table>,
    /// The full-text ones.
    pub indexes: Vec<Table>,
    /// The names of the other tables, each with why it cannot be read.
    pub unreadable: Vec<(String, String)>,
}

pub struct Table {
    pub name: String,
    pub sql: String,
    pub columns: Vec<Column>,
    pub foreign_keys: Vec<ForeignKey>,
    pub has_rowid: bool,
    /// Why it is not the application's to write, if it is not.
    pub internal: Option<&'static str>,
    /// By column. Each costs a scan.
    highest: RefCell<BTreeMap<String, i64>>,
}

pub struct ForeignKey {
    pub parent: String,
    /// Our column, and the parent's unless that is its primary key.
    pub columns: Vec<(String, Option<String>)>,
}

/// SQLite stores whatever bytes it is given as text.
fn text(row: &Row, column: usize) -> Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes()?).into())
}

fn rows<T>(
    connection: &Connection,
    sql: &str,
    name: &str,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(sql)?.query_map([name], read)?.collect()
}

impl Schema {
    pub fn read(connection: &Connection) -> Result<Schema> {
        let sql = "SELECT s.name, s.sql FROM sqlite_schema s JOIN pragma_table_list t USING (name)
                   WHERE t.type = ? AND s.type = 'table' AND s.name NOT GLOB 'sqlite_*' ORDER BY s.rowid";
        let listed = |kind| rows(connection, sql, kind, |row| Ok((text(row, 0)?, text(row, 1)?)));
        let mut virtuals = listed("virtual")?;
        let can_open =
            |name: &str| connection.prepare(&format!("SELECT * FROM {}", quoted(name))).is_ok();
        let unknown: Vec<_> =
            virtuals.iter().map(|(name, _)| &**name).filter(|name| !can_open(name)).collect();
        let (mut tables, mut unreadable) = (Vec::new(), Vec::new());
        unreadable.extend(
            unknown
                .iter()
                .map(|name| (name.to_string(), "the harness lacks its module".to_owned())),
        );
        for (name, sql) in listed("table")? {
            let internal = super::internal::reason(&name, &unknown);
            // It may need a collation or a function of the application's.
            match Table::read(connection, name.clone(), sql) {
                Ok(table) => tables.push(Table { internal, ..table }),
                Err(error) => {
                    unreadable.push((name, format!("the harness cannot read it ({error})")))
                }
            }
        }
        virtuals.retain(|(_, sql)| {
            sql.to_lowercase().split_whitespace().collect::<String>().contains("usingfts")
        });
        // One with a tokenizer of the application's cannot be opened here.
        let indexes = virtuals
            .into_iter()
            .flat_map(|(name, sql)| Table::read(connection, name, sql))
            .collect();
        Ok(Schema { tables, indexes, unreadable })
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name.eq_ignore_ascii_case(name))
    }
}

impl Table {
    fn read(connection: &Connection, name: String, sql: String) -> Result<Table> {
        // An index on an expression names no column, so its text is searched instead.
        let unique = "SELECT coalesce(c.name, (SELECT substr(sql, instr(sql, '(')) FROM sqlite_schema WHERE name = i.name)), c.name IS NULL
                      FROM pragma_index_list(?) i, pragma_index_info(i.name) c WHERE i.\"unique\"";
        let unique: Vec<(String, bool)> = rows(connection, unique, &name, |row| row.try_into())?;
        let listed =
            "SELECT name, upper(type), \"notnull\", dflt_value, pk FROM pragma_table_info(?)";
        let mut columns = rows(connection, listed, &name, |row| {
            let (column, key_place): (String, u32) = (row.get(0)?, row.get(4)?);
            let sample = format!(
                "SELECT quote({0}) FROM {1} WHERE length({0}) < {MAX_SAMPLE} LIMIT 1",
                quoted(&column),
                quoted(&name)
            );
            Ok(Column {
                declared_type: row.get(1)?,
                not_null: row.get(2)?,
                default: row.get(3)?,
                key_place,
                unique: key_place > 0
                    || unique.iter().any(|(text, is_sql)| {
                        *text == column || (*is_sql && text.contains(&column))
                    }),
                sample: connection.query_row(&sample, [], |row| text(row, 0)).optional()?,
                labels: Vec::new(),
                labels_are_public: false,
                name: column,
            })
        })?;
        for column in columns.iter_mut().filter(|column| !column.unique) {
            // A column with a collation of the application's cannot be compared here.
            (column.labels, column.labels_are_public) =
                super::labels::of(connection, &name, &sql, column).unwrap_or_default();
        }
        let listed = "SELECT id, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?) ORDER BY id, seq";
        let parts: Vec<(i64, String, String, Option<String>)> =
            rows(connection, listed, &name, |row| row.try_into())?;
        let foreign_keys = parts.chunk_by(|a, b| a.0 == b.0).map(|parts| ForeignKey {
            parent: parts[0].1.clone(),
            columns: parts.iter().map(|(_, _, from, to)| (from.clone(), to.clone())).collect(),
        });
        let has_rowid =
            connection
                .query_row("SELECT NOT wr FROM pragma_table_list(?)", [&name], |row| row.get(0))?;
        Ok(Table {
            has_rowid,
            internal: None,
            foreign_keys: foreign_keys.collect(),
            name,
            sql,
            columns,
            highest: RefCell::default(),
        })
    }

    /// The value of a virtual table's option.
    pub fn option(&self, name: &str) -> Option<String> {
        let pattern = regex::Regex::new(&format!(r#"(?i)\b{name}\s*=\s*['"\[`]?([^'"\]`,)]*)"#))
            .expect("a valid pattern");
        Some(pattern.captures(&self.sql)?[1].trim().into())
    }

    /// A round number that no value of the column exceeds, with room left above it. The greatest
    /// value itself must not go into a draft.
    pub fn highest(&self, connection: &Connection, column: &str) -> i64 {
        *self.highest.borrow_mut().entry(column.into()).or_insert_with(|| {
            let sql = format!(
                "SELECT max(CAST({} AS INTEGER)) FROM {}",
                quoted(column),
                quoted(&self.name)
            );
            let greatest: i64 = connection.query_row(&sql, [], |row| row.get(0)).unwrap_or(0);
            let mut round = [0].into_iter().chain((1..=18).map(|power| 10_i64.pow(power)));
            round.find(|round| *round >= greatest).unwrap_or(1 << 62)
        })
    }

    /// As SQL: the table, read in the order of its rows, in which the harness's own come last.
    pub fn in_order(&self) -> String {
        format!("{}{}", quoted(&self.name), if self.has_rowid { " NOT INDEXED" } else { "" })
    }

    /// As SQL: a value that the column holds, if it holds any.
    pub fn sample(&self, column: &Column) -> Option<String> {
        let (sample, name) = (column.sample.as_ref()?, column.quoted());
        if is_flag(sample) {
            return Some(sample.clone());
        }
        Some(format!(
            "(SELECT {name} FROM {} WHERE length({name}) < {MAX_SAMPLE} LIMIT 1)",
            self.in_order()
        ))
    }

    /// As SQL, with no `LIMIT`: the column's labels, and then any other values.
    pub fn stored_labels(&self, column: &Column) -> String {
        let name = column.quoted();
        format!(
            "SELECT DISTINCT {name} FROM {} WHERE typeof({name}) IN ('text', 'integer')",
            self.in_order()
        )
    }

    /// As SQL: one of the column's labels.
    pub fn label(&self, column: &Column, nth: usize) -> String {
        if column.labels_are_public {
            column.labels[nth].clone()
        } else {
            format!("({} LIMIT 1 OFFSET {nth})", self.stored_labels(column))
        }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub fn is_reference(&self, column: &Column) -> bool {
        let mut ours = self.foreign_keys.iter().flat_map(|key| &key.columns);
        ours.any(|(name, _)| name.eq_ignore_ascii_case(&column.name))
    }

    /// As SQL: the columns that tell its rows apart.
    pub fn row_key(&self) -> Vec<String> {
        let key = self.primary_key();
        if key.is_empty() {
            vec!["rowid".into()]
        } else {
            key.iter().map(|it| it.quoted()).collect()
        }
    }

    pub fn primary_key(&self) -> Vec<&Column> {
        let mut key: Vec<_> = self.columns.iter().filter(|column| column.key_place > 0).collect();
        key.sort_by_key(|column| column.key_place);
        key
    }
}
