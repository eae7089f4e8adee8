//! Drafts the SQL that writes a table, by trying values until its constraints accept them.

use super::candidates::{SERIAL, candidates, fresh_number};
use super::column::{Column, quoted};
use super::parameters::{filled, uses};
use super::schema::{ForeignKey, Schema, Table};
use rusqlite::Connection;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const MAX_TRIES: usize = 3000;
const MAX_ANCESTORS: usize = 8;
const MAX_FAMILY: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    PutAndDelete,
    /// `put` only inserts, and there is no `delete`.
    Append,
    /// As `Append`, with a row in each table that refers to the new one.
    AppendFamily,
}

pub struct Statements {
    pub put: String,
    pub delete: String,
}

impl Statements {
    /// `put` in the parameters of a named write. Its numbers lie where no id's number does.
    pub fn as_named(&self) -> String {
        self.named(":text", "100000 + :n")
    }

    /// The same with other keys and texts, for several rows in one write.
    pub fn as_nth_named(&self, nth: usize) -> String {
        self.named(&format!("(:text || '-{nth}')"), &format!("{}00000 + :n", nth + 2))
    }

    pub fn with_text(&self, text: &str) -> String {
        filled(&self.as_named(), &[(":text", text)])
    }

    fn named(&self, text: &str, number: &str) -> String {
        let values = [(":id", text), (":text", text), (":number", number)];
        filled(&self.put.replace(SERIAL, ":n"), &values)
    }
}

/// Which of its candidate values each column of each table takes. The first is the default.
type Choices = BTreeMap<(String, String), usize>;

pub struct Refusal {
    /// The constraint that no draft satisfied.
    pub reason: String,
    /// A draft that it refused, as a named write.
    pub sql: String,
}

pub fn draft(
    connection: &Connection,
    schema: &Schema,
    name: &str,
    purpose: Purpose,
) -> Result<Statements, Refusal> {
    draft_with(connection, schema, name, purpose, &[])
}

/// `pinned` are values that some of the table's columns must have.
pub fn draft_with(
    connection: &Connection,
    schema: &Schema,
    name: &str,
    purpose: Purpose,
    pinned: &[(String, String)],
) -> Result<Statements, Refusal> {
    let table = schema.table(name).expect("the name comes from the schema");
    let (mut queue, mut seen) = (VecDeque::from([Choices::new()]), BTreeSet::new());
    let mut objections: BTreeMap<String, (usize, String)> = BTreeMap::new();
    while seen.len() < MAX_TRIES
        && let Some(choices) = queue.pop_front()
    {
        let mut drafter = Drafter {
            connection,
            schema,
            choices: &choices,
            pinned,
            open_choices: Vec::new(),
            parents: Vec::new(),
            family: Vec::new(),
        };
        let statements = match drafter.statements(table, purpose) {
            Ok(statements) => statements,
            Err(reason) => {
                objections.entry(reason).or_default();
                continue;
            }
        };
        let Err(objection) = attempt(connection, &statements) else { return Ok(statements) };
        let suspects = suspects(schema, &objection, drafter.open_choices);
        let (times, _) = objections.entry(objection).or_insert_with(|| (0, statements.as_named()));
        *times += 1;
        for key in suspects {
            let mut next = choices.clone();
            *next.entry(key).or_default() += 1;
            // Getting past one constraint to a new one is progress, which is followed up first.
            match seen.insert(next.clone()) {
                true if *times == 1 => queue.push_front(next),
                true => queue.push_back(next),
                false => {}
            }
        }
    }
    let commonest = objections.into_iter().max_by_key(|(_, (times, _))| *times);
    let (reason, (_, sql)) = commonest.unwrap_or_default();
    Err(Refusal { reason, sql })
}

/// The columns that an error names, itself or through the name of its constraint; else all.
fn suspects(
    schema: &Schema,
    objection: &str,
    open: Vec<(String, String)>,
) -> Vec<(String, String)> {
    let named = objection.rsplit(": ").next().unwrap_or_default();
    let definition = schema.tables.iter().find_map(|table| Some(table.sql.split_once(named)?.1));
    let definition = definition
        .filter(|rest| rest.trim_start_matches(['"', ' ']).to_uppercase().starts_with("CHECK"));
    let text = format!(
        "{named} {}",
        definition.and_then(|rest| rest.split(['\n', ',']).next()).unwrap_or_default()
    );
    let words: Vec<_> =
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let blamed: Vec<_> = open
        .iter()
        .filter(|(_, column)| words.iter().any(|word| word.eq_ignore_ascii_case(column)))
        .cloned()
        .collect();
    if blamed.is_empty() { open } else { blamed }
}

/// Inserts, updates with a short and a long text, deletes and inserts again; then undoes it all.
fn attempt(connection: &Connection, statements: &Statements) -> Result<(), String> {
    let (put, delete, long) =
        (&statements.put, &statements.delete, format!("k1999v002 {}", "c".repeat(6000)));
    let writes = [
        (put, "a", 11, "av000"),
        (put, "b", 12, "bv000"),
        (put, "a", 11, "av001"),
        (put, "k1999", 40_000_000, &long),
        (delete, "a", 11, ""),
        (put, "a", 11, "av103"),
    ];
    let bound = |(sql, id, number, text): (&String, &str, i64, &str)| {
        let (id, text) = (format!("'{id}'"), format!("'{text}'"));
        filled(sql, &[(":id", &id), (":number", &number.to_string()), (":text", &text)])
    };
    let result = connection.execute_batch(&format!("BEGIN; {}", writes.map(bound).join(";")));
    let _ = connection.execute_batch("ROLLBACK");
    result.map_err(|error| error.to_string())
}

/// Whether a named write succeeds twice over. It is undone.
pub fn is_accepted(connection: &Connection, sql: &str) -> bool {
    let run = |()| staleproof_core::workload::run_named(connection, sql, 1..3);
    let result = connection.execute_batch("BEGIN").and_then(run);
    let _ = connection.execute_batch("ROLLBACK");
    result.is_ok()
}

/// As many of the parts as make a write that succeeds.
pub fn accepted<T>(
    connection: &Connection,
    parts: Vec<T>,
    write: impl Fn(&[T]) -> String,
) -> Vec<T> {
    if is_accepted(connection, &write(&parts)) {
        return parts;
    }
    let mut accepted = Vec::new();
    for part in parts {
        accepted.push(part);
        if !is_accepted(connection, &write(&accepted)) {
            accepted.pop();
        }
    }
    accepted
}

struct Drafter<'a> {
    connection: &'a Connection,
    schema: &'a Schema,
    choices: &'a Choices,
    pinned: &'a [(String, String)],
    /// The columns that have further candidates.
    open_choices: Vec<(String, String)>,
    /// Statements that create the rows which ours refers to.
    parents: Vec<String>,
    /// The new rows so far, by table.
    family: Vec<(String, Values)>,
}

/// A row's columns, each with its SQL expression.
type Values = Vec<(String, String)>;

enum Parent {
    Known(Values),
    New(usize),
}

impl Drafter<'_> {
    fn statements(&mut self, table: &Table, purpose: Purpose) -> Result<Statements, String> {
        if purpose != Purpose::PutAndDelete {
            return Ok(Statements {
                put: self.insertions(table, purpose)?.join(";\n"),
                delete: String::new(),
            });
        }
        let values = self.row(table, 0)?;
        let (name, is_ours) = (quoted(&table.name), identity(table, &values));
        let varying = values.iter().filter(|(_, value)| uses(value, ":text"));
        let assignments = varying
            .map(|(column, value)| format!("{} = {value}", quoted(column)))
            .collect::<Vec<_>>()
            .join(", ");
        let mut put = std::mem::take(&mut self.parents);
        if !assignments.is_empty() {
            put.push(format!("UPDATE {name} SET {assignments} WHERE {is_ours}"));
        }
        put.push(insertion(table, &values));
        Ok(Statements {
            put: put.join(";\n"),
            delete: format!("DELETE FROM {name} WHERE {is_ours}"),
        })
    }

    fn insertions(&mut self, first: &Table, purpose: Purpose) -> Result<Vec<String>, String> {
        let (mut statements, mut next) = (Vec::new(), Some(first));
        while let Some(table) = next {
            let values = self.row(table, 0)?;
            statements.append(&mut self.parents);
            statements.push(insertion(table, &values));
            self.family.push((table.name.clone(), values));
            let is_child = |table: &&Table| {
                table.internal.is_none()
                    && self.member(&table.name).is_none()
                    && table.foreign_keys.iter().any(|key| self.member(&key.parent).is_some())
            };
            next = if purpose == Purpose::AppendFamily && self.family.len() < MAX_FAMILY {
                self.schema.tables.iter().find(is_child)
            } else {
                None
            };
        }
        Ok(statements)
    }

    fn member(&self, table: &str) -> Option<&Values> {
        self.family
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(table))
            .map(|(_, values)| values)
    }

    fn choose(&mut self, table: &Table, column: &Column, among: usize) -> usize {
        let key = (table.name.clone(), column.name.clone());
        let choice = self.choices.get(&key).copied().unwrap_or(0).min(among - 1);
        if choice + 1 < among {
            self.open_choices.push(key);
        }
        choice
    }

    fn row(&mut self, table: &Table, depth: usize) -> Result<Values, String> {
        if depth > MAX_ANCESTORS {
            return Err(format!(
                "the FOREIGN KEY constraints of {} form a cycle of required rows",
                table.name
            ));
        }
        let mut values = Values::new();
        let pinned = if depth == 0 { self.pinned } else { &[] };
        let pinned =
            |column: &str| pinned.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
        for (place, key) in table.foreign_keys.iter().enumerate() {
            if key.columns.iter().all(|(column, _)| pinned(column).is_some()) {
                continue;
            }
            let referred = self.reference(table, key, place, depth)?;
            values.extend(
                referred
                    .into_iter()
                    .filter(|(column, _)| values.iter().all(|(known, _)| known != column))
                    .collect::<Vec<_>>(),
            );
        }
        for column in &table.columns {
            if values.iter().all(|(name, _)| !name.eq_ignore_ascii_case(&column.name)) {
                let candidates = match pinned(&column.name) {
                    Some((_, value)) => vec![value.clone()],
                    None => candidates(self.connection, table, column, depth == 0),
                };
                let choice = self.choose(table, column, candidates.len());
                values.push((column.name.clone(), candidates[choice].clone()));
            }
        }
        if table.primary_key().is_empty() {
            values.push(("rowid".into(), fresh_number(self.connection, table, "rowid")));
        }
        Ok(values)
    }

    /// Points at a row that exists, unless there is none, each of our rows needs its own, or a
    /// constraint compares this key with another.
    fn reference(
        &mut self,
        table: &Table,
        key: &ForeignKey,
        place: usize,
        depth: usize,
    ) -> Result<Values, String> {
        let missing = || {
            format!(
                "a FOREIGN KEY of {} refers to a table or key that does not exist: {}",
                table.name, key.parent
            )
        };
        let parent = self.schema.table(&key.parent).ok_or_else(missing)?;
        let primary = parent.primary_key();
        let target = |(index, (_, to)): (usize, &(String, Option<String>))| {
            to.clone().or_else(|| Some(primary.get(index)?.name.clone()))
        };
        let targets: Vec<_> = key
            .columns
            .iter()
            .enumerate()
            .map(target)
            .collect::<Option<_>>()
            .ok_or_else(missing)?;
        let ours: Vec<_> = key.columns.iter().filter_map(|(from, _)| table.column(from)).collect();
        let paired = |values: Vec<String>| {
            ours.iter().map(|column| column.name.clone()).zip(values).collect()
        };

        let referring_to = |values: &Values| {
            let value = |target: &String| {
                Some(values.iter().find(|(name, _)| name.eq_ignore_ascii_case(target))?.1.clone())
            };
            targets.iter().map(value).collect::<Option<_>>().map(paired).ok_or_else(missing)
        };
        let count =
            format!("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT 2)", quoted(&parent.name));
        let parents: u8 = self.connection.query_row(&count, [], |row| row.get(0)).unwrap_or(0);
        let may_share = ours.iter().all(|column| !column.unique);
        let existing = (0..if may_share { parents } else { 0 }).map(|nth| {
            let value = |target: &String| {
                format!(
                    "(SELECT {} FROM {} LIMIT 1 OFFSET {nth})",
                    quoted(target),
                    parent.in_order()
                )
            };
            targets.iter().map(value).collect()
        });
        let required = ours.iter().any(|column| column.not_null || column.key_place > 0);
        let null = (!required).then(|| Parent::Known(paired(vec!["NULL".into(); ours.len()])));
        let member = self.member(&parent.name).map(referring_to).transpose()?;
        let mut options: Vec<_> =
            member.into_iter().chain(existing.map(paired)).map(Parent::Known).collect();
        // A parent that need not be there would only lead to more of them.
        if parent.internal.is_none() && (required || (depth == 0 && parent.name != table.name)) {
            options.extend([Parent::New(0), Parent::New(place + 1)]);
        }
        options.extend(null);
        if options.is_empty() {
            return Err(format!("it needs a new row in {}, which no draft writes to", parent.name));
        }
        let choice = self.choose(table, ours.first().ok_or_else(missing)?, options.len());
        match options.swap_remove(choice) {
            Parent::Known(values) => Ok(values),
            Parent::New(nth) => referring_to(&self.new_parent(parent, nth, depth + 1)?),
        }
    }

    /// Parents with the same `nth` are one row.
    fn new_parent(&mut self, parent: &Table, nth: usize, depth: usize) -> Result<Values, String> {
        let apart = |sql: &mut String| {
            if nth > 0 {
                let (id, number) =
                    (format!("(:id || '-{nth}')"), format!("{nth}00000000 + :number"));
                *sql = filled(sql, &[(":id", &id), (":number", &number)]);
            }
        };
        let earlier = self.parents.len();
        let mut values = self.row(parent, depth)?;
        self.parents.push(insertion(parent, &values));
        self.parents[earlier..].iter_mut().for_each(apart);
        values.iter_mut().map(|(_, value)| value).for_each(apart);
        Ok(values)
    }
}

fn identity(table: &Table, values: &Values) -> String {
    let is_key = |(name, _): &&(String, String)| {
        table.column(name).is_none_or(|column| column.key_place > 0)
    };
    values
        .iter()
        .filter(is_key)
        .map(|(name, value)| format!("{} = {value}", quoted(name)))
        .collect::<Vec<_>>()
        .join(" AND ")
}

fn insertion(table: &Table, values: &Values) -> String {
    let (columns, expressions): (Vec<_>, Vec<_>) =
        values.iter().map(|(name, value)| (quoted(name), value.as_str())).unzip();
    let (name, is_ours) = (quoted(&table.name), identity(table, values));
    format!(
        "INSERT INTO {name} ({})\n  SELECT {}\n  WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {is_ours})",
        columns.join(", "),
        expressions.join(", ")
    )
}
