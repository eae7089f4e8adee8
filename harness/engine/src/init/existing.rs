//! A backend file for a command that reads an existing database.

use super::draft::{Statements, draft};
use super::schema::Schema;
use crate::{Error, Result};
use staleproof_core::backend::describe;
use staleproof_core::error::Doing;
use staleproof_core::halt::Halt;
use staleproof_core::setup::{Objection, Setup, copy_consistently};
use staleproof_core::sql::connect;
use staleproof_core::text::suggest;
use std::path::Path;
use toml::Value;

/// Where the command is tried.
pub struct Trial<'a> {
    pub folder: &'a Path,
    pub halt: &'a Halt,
}

impl Trial<'_> {
    /// Adds what the user should know to `told`.
    pub fn backend_file(
        &self,
        database: &Path,
        table: Option<&str>,
        command: &[String],
        told: &mut Vec<String>,
    ) -> Result<String> {
        let (halt, named) = (self.halt, database);
        let database = &self.folder.join(database);
        let scratch = tempfile::tempdir().doing("create", "a temporary folder")?;
        let copy = scratch.path().join("copy.db");
        copy_consistently(database, &copy)?;
        let connection = connect(&copy, halt).doing("open", database)?;
        let schema = Schema::read(&connection).doing("read the schema of", database)?;
        let words = with_placeholder(command, database)?;
        let file = database.file_name().unwrap_or_default().to_string_lossy();

        let mut objections = Vec::new();
        for name in candidates(&schema, table, command)? {
            let statements = match draft(&connection, &schema, name) {
                Ok(statements) => statements,
                Err(constraint) => {
                    objections.push(format!("cannot write a row of {name}: {constraint}"));
                    continue;
                }
            };
            let subject = describe(
                &render(&words, &file, &copy, &statements),
                &self.folder.join(super::BACKEND_FILE),
            )?;
            match Setup::examine(subject, None, halt.clone()) {
                Ok(_) => {}
                Err(Objection::Insensitive(_)) => {
                    objections
                        .push(format!("the command's output does not vary with writes to {name}"));
                    continue;
                }
                Err(Objection::Other(error @ Error::Usage(_))) => {
                    objections.push(format!("cannot write a row of {name}: {error}"));
                    continue;
                }
                // The statements work, and `check` will say this again until the file is edited.
                Err(Objection::Varies(_, reason)) => told.push(format!("warning: {reason}")),
                Err(Objection::Other(error)) => told.push(format!("warning: {error}")),
            }
            told.push(format!(
                "the harness will write to the table {name}, in copies of {}",
                named.display()
            ));
            return Ok(render(&words, &file, named, &statements));
        }
        Err(Error::Usage(format!(
            "no backend was written:\n  {}\nChoose a table with --table, or write `put` and `delete` yourself.",
            objections.join("\n  ")
        )))
    }
}

/// Tables that the command names come first.
fn candidates<'a>(
    schema: &'a Schema,
    chosen: Option<&str>,
    command: &[String],
) -> Result<Vec<&'a str>> {
    let mut names: Vec<_> = schema.tables.iter().map(|table| table.name.as_str()).collect();
    match chosen {
        _ if names.is_empty() => Err(Error::Usage("the database has no ordinary table; for a virtual one, write `put` and `delete` yourself".into())),
        Some(chosen) => schema.table(chosen).map(|table| vec![&*table.name]).ok_or_else(|| {
            Error::Usage(format!("there is no table {chosen}; {}", suggest(chosen, &names)))
        }),
        None => {
            let text = command.join(" ").to_lowercase();
            let words: Vec<_> =
                text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
            names.sort_by_key(|name| {
                words.iter().position(|word| *word == name.to_lowercase()).unwrap_or(usize::MAX)
            });
            Ok(names)
        }
    }
}

/// The command must never be pointed at the user's own file.
fn with_placeholder(command: &[String], database: &Path) -> Result<Vec<String>> {
    let real = database.canonicalize().doing("read", database)?;
    let is_it = |path: &str| Path::new(path).canonicalize().is_ok_and(|path| path == real);
    let in_word = regex::Regex::new(r#"[^\s=:?'"]+"#).expect("a valid pattern");
    let replace = |word: &String| match is_it(word) {
        true => "{db}".into(),
        false => in_word
            .replace_all(
                word,
                |part: &regex::Captures| {
                    if is_it(&part[0]) { "{db}".into() } else { part[0].to_owned() }
                },
            )
            .into_owned(),
    };
    let words: Vec<String> = command.iter().map(replace).collect();
    if !words.iter().any(|word| word.contains("{db}") || word.contains("{dir}")) {
        return Err(Error::Usage(
            "the command does not name the database; write {db} for its path, or {dir} for its folder".into(),
        ));
    }
    Ok(words)
}

fn render(words: &[String], file: &str, database: &Path, statements: &Statements) -> String {
    format!(
        "[reader]\nrun = {}\n\n[database]\nfile = {}\nfrom = {}\nput = {}\ndelete = {}\n",
        Value::from(words.to_vec()),
        Value::from(file),
        Value::from(&*database.to_string_lossy()),
        Value::from(&*statements.put),
        Value::from(&*statements.delete),
    )
}
