//! Rows written through the backend's `put` and `delete`.

use super::{Session, Workload, WriterOutcome};
use crate::database::Database;
use crate::schedule::values;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, Statement};
use staleproof_model::Change;

pub struct Statements;

impl Workload for Statements {
    fn name(&self) -> &'static str {
        "statements"
    }

    fn has_rows(&self, database: &Database) -> bool {
        !database.put.trim().is_empty()
    }

    fn deletes(&self, database: &Database) -> bool {
        !database.delete.trim().is_empty()
    }

    fn attach(&self, database: &Database, connection: Connection) -> Box<dyn Session> {
        Box::new(Attached { database: database.clone(), connection })
    }
}

struct Attached {
    database: Database,
    connection: Connection,
}

impl Session for Attached {
    fn connection(&self) -> &Connection {
        &self.connection
    }

    fn apply(&mut self, changes: &[Change], bare: bool) -> Result<(), WriterOutcome> {
        let Attached { database, connection } = &*self;
        let (mut put, mut delete) = (None, None);
        for change in changes {
            let (prepared, name, sql) = match change {
                Change::Put(_) => (&mut put, "put", &database.put),
                Change::Delete(_) => (&mut delete, "delete", &database.delete),
            };
            execute(connection, prepared, sql, Some(change)).map_err(|error| blame(name, error))?;
        }
        let on_commit = if bare { "" } else { &database.on_commit };
        execute(connection, &mut None, on_commit, changes.last())
            .map_err(|error| blame("on_commit", error))
    }
}

fn execute<'c>(
    connection: &'c Connection,
    prepared: &mut Option<Vec<Statement<'c>>>,
    sql: &str,
    change: Option<&Change>,
) -> rusqlite::Result<()> {
    if let Some(statements) = prepared {
        return statements.iter_mut().try_for_each(|statement| run(statement, change));
    }
    // A statement may need what the one before it creates.
    let (mut batch, statements) = (Batch::new(connection, sql), prepared.insert(Vec::new()));
    while let Some(mut statement) = batch.next()? {
        run(&mut statement, change)?;
        statements.push(statement);
    }
    Ok(())
}

fn run(statement: &mut Statement, change: Option<&Change>) -> rusqlite::Result<()> {
    let row =
        change.and_then(|change| if let Change::Put(row) = change { Some(row) } else { None });
    let id = change.map(|change| &**change.id());
    for index in 1..=statement.parameter_count() {
        match statement.parameter_name(index).unwrap_or("?") {
            ":id" => statement.raw_bind_parameter(index, id)?,
            ":number" => statement.raw_bind_parameter(index, id.map(values::number))?,
            ":text" => statement.raw_bind_parameter(index, row.map(|row| &row.text))?,
            ":vector" => {
                let numbers = row.iter().flat_map(|row| &row.vector);
                let blob: Vec<u8> = numbers.flat_map(|number| number.to_le_bytes()).collect();
                statement.raw_bind_parameter(index, blob)?;
            }
            other => {
                let hint = format!("{other}; use :id, :text, :vector or :number");
                return Err(rusqlite::Error::InvalidParameterName(hint));
            }
        }
    }
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
}

fn blame(key: &str, error: rusqlite::Error) -> WriterOutcome {
    match WriterOutcome::from(error) {
        WriterOutcome::Rejected(reason) => {
            WriterOutcome::Rejected(format!("the SQL in `{key}` failed: {reason}"))
        }
        other => other,
    }
}
