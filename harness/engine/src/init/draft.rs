//! Drafts the SQL that writes a table, by trying values until its constraints accept them.

use super::schema::{Column, ForeignKey, Schema, Table, quoted};
use rusqlite::Connection;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const MAX_TRIES: usize = 3000;
const MAX_ANCESTORS: usize = 8;
const MAX_FAMILY: usize = 8;
/// The number of the write, for tables that have no place for text.
const SERIAL: &str = "CAST(substr(:text, length(:id) + 2) AS INTEGER)";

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
        self.put.replace(SERIAL, ":n").replace(":id", ":text").replace(":number", "100000 + :n")
    }
}

/// Which of its candidate values each column of each table takes. The first is the default.
type Choices = BTreeMap<(String, String), usize>;

/// The error is the constraint that no draft satisfied.
pub fn draft(
    connection: &Connection,
    schema: &Schema,
    name: &str,
    purpose: Purpose,
) -> Result<Statements, String> {
    let table = schema.table(name).expect("the name comes from the schema");
    let (mut queue, mut seen) = (VecDeque::from([Choices::new()]), BTreeSet::new());
    let mut objections: BTreeMap<String, usize> = BTreeMap::new();
    while let Some(choices) = queue.pop_front().filter(|_| seen.len() < MAX_TRIES) {
        let mut drafter = Drafter {
            connection,
            schema,
            choices: &choices,
            open_choices: Vec::new(),
            parents: Vec::new(),
            family: Vec::new(),
        };
        let statements = drafter.statements(table, purpose)?;
        let Err(objection) = attempt(connection, &statements) else { return Ok(statements) };
        let suspects = suspects(schema, &objection, drafter.open_choices);
        let times = objections.entry(objection).or_default();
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
    Err(objections
        .into_iter()
        .max_by_key(|(_, times)| *times)
        .map(|(objection, _)| objection)
        .unwrap_or_default())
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
        sql.replace(":id", &format!("'{id}'"))
            .replace(":number", &number.to_string())
            .replace(":text", &format!("'{text}'"))
    };
    let result = connection.execute_batch(&format!("BEGIN; {}", writes.map(bound).join(";")));
    let _ = connection.execute_batch("ROLLBACK");
    result.map_err(|error| error.to_string())
}

struct Drafter<'a> {
    connection: &'a Connection,
    schema: &'a Schema,
    choices: &'a Choices,
    /// The columns that have further candidates.
    open_choices: Vec<(String, String)>,
    /// Statements that create the rows which ours refers to.
    parents: Vec<String>,
    /// The new rows so far, by table.
    family: Vec<(String, Values)>,
}

/// A row's columns, each with its SQL expression.
type Values = Vec<(String, String)>;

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
        let varying = values.iter().filter(|(_, value)| value.contains(":text"));
        let assignments = varying
            .map(|(column, value)| format!("{} = {value}", quoted(column)))
            .collect::<Vec<_>>()
            .join(", ");
        let mut put = std::mem::take(&mut self.parents);
        put.extend(
            (!assignments.is_empty())
                .then(|| format!("UPDATE {name} SET {assignments} WHERE {is_ours}")),
        );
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
                self.member(&table.name).is_none()
                    && table.foreign_keys.iter().any(|key| self.member(&key.parent).is_some())
            };
            next = self
                .schema
                .tables
                .iter()
                .find(is_child)
                .filter(|_| purpose == Purpose::AppendFamily && self.family.len() < MAX_FAMILY);
        }
        Ok(statements)
    }

    fn member(&self, table: &str) -> Option<&Values> {
        self.family
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(table))
            .map(|(_, values)| values)
    }

    fn choice(&self, table: &Table, column: &Column) -> usize {
        self.choices.get(&(table.name.clone(), column.name.clone())).copied().unwrap_or(0)
    }

    fn row(&mut self, table: &Table, depth: usize) -> Result<Values, String> {
        if depth > MAX_ANCESTORS {
            return Err(format!(
                "the FOREIGN KEY constraints of {} form a cycle of required rows",
                table.name
            ));
        }
        let mut values = Values::new();
        for key in &table.foreign_keys {
            let referred = self.reference(table, key, depth)?;
            values.extend(
                referred
                    .into_iter()
                    .filter(|(column, _)| values.iter().all(|(known, _)| known != column))
                    .collect::<Vec<_>>(),
            );
        }
        for column in &table.columns {
            if values.iter().all(|(name, _)| !name.eq_ignore_ascii_case(&column.name)) {
                let candidates = self.candidates(table, column, depth == 0);
                let choice = self.choice(table, column).min(candidates.len() - 1);
                self.open_choices.extend(
                    (choice + 1 < candidates.len())
                        .then(|| (table.name.clone(), column.name.clone())),
                );
                values.push((column.name.clone(), candidates[choice].clone()));
            }
        }
        values.extend(
            table
                .primary_key()
                .is_empty()
                .then(|| ("rowid".into(), self.fresh_number(table, "rowid"))),
        );
        Ok(values)
    }

    /// Points at a row that exists, unless there is none or each of our rows needs its own.
    fn reference(
        &mut self,
        table: &Table,
        key: &ForeignKey,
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
        if let Some(values) = self.member(&parent.name) {
            return referring_to(values);
        }
        let literals = targets
            .iter()
            .map(|target| format!("quote({})", quoted(target)))
            .collect::<Vec<_>>()
            .join(", ");
        let first = format!("SELECT {literals} FROM {} LIMIT 1", quoted(&parent.name));
        let existing = self
            .connection
            .query_row(&first, [], |row| (0..targets.len()).map(|index| row.get(index)).collect());
        let required = ours.iter().any(|column| column.not_null || column.key_place > 0);
        match existing.ok().filter(|_| ours.iter().all(|column| !column.unique)) {
            Some(values) => Ok(paired(values)),
            None if !required && (depth > 0 || parent.name == table.name) => {
                Ok(paired(vec!["NULL".into(); ours.len()]))
            }
            None => {
                let values = self.row(parent, depth + 1)?;
                self.parents.push(insertion(parent, &values));
                referring_to(&values)
            }
        }
    }

    /// Beyond every number that the column holds.
    fn fresh_number(&self, table: &Table, column: &str) -> String {
        let sql =
            format!("SELECT max(CAST({} AS INTEGER)) FROM {}", quoted(column), quoted(&table.name));
        let highest = self.connection.query_row(&sql, [], |row| row.get::<_, i64>(0));
        format!("{} + :number", highest.unwrap_or(0).clamp(0, 1 << 62))
    }

    /// In order of preference. Only the main table's rows carry the text that changes.
    fn candidates(&self, table: &Table, column: &Column, is_main: bool) -> Vec<String> {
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
            (false, true) => vec![self.fresh_number(table, &column.name)],
            (true, false) if !is_parsed => texts.iter().map(|text| wrap(text)).collect(),
            (false, false) if is_main && !is_parsed && !has_text(table) => vec![SERIAL.into()],
            _ => Vec::new(),
        };
        if column.key_place == 0 {
            let date = (is_parsed && !has(&["JSON"])).then(|| "'2024-01-02 03:04:05'".into());
            candidates.extend(
                column
                    .sample
                    .clone()
                    .into_iter()
                    .chain(date)
                    .chain(column.default.iter().map(|default| format!("({default})"))),
            );
            candidates.extend(["1".into(), "0".into()].into_iter().chain(literals_in(&table.sql)));
            candidates.extend((!column.not_null).then(|| "NULL".into()));
        }
        let mut seen = BTreeSet::new();
        candidates.retain(|candidate| seen.insert(candidate.clone()));
        candidates
    }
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
