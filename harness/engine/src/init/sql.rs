//! Drafts a backend file for a program and its database, by trying the program on copies.

use super::draft::{Purpose, draft};
use super::file::File;
use super::program::Requests;
use super::reads::{status_note, unchanging};
use super::schema::{Schema, Table};
use super::selection::Tried;
use super::trial::Trial;
use super::writes::{Kind, MAX_TABLES};
use super::{program, selection, writes};
use crate::{Error, Result};
use rusqlite::Connection;
use staleproof_core::answers::difference::outline;
use staleproof_core::error::Doing;
use staleproof_core::halt::Halt;
use staleproof_core::preflight;
use staleproof_core::preflight::Survey;
use staleproof_core::redact::Redactor;
use staleproof_core::sql::{connect, copy_consistently};
use staleproof_core::temporary::Temporary;
use staleproof_core::text::suggest;
use staleproof_model::Touch;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The place of the header's byte that is 2 in WAL mode.
const WRITE_VERSION: usize = 18;

pub struct Existing {
    pub database: PathBuf,
    pub words: Vec<String>,
    pub table: Option<String>,
    pub requests: Requests,
}

impl Existing {
    pub fn backend_file(
        &self,
        folder: &Path,
        halt: &Halt,
        shows_values: bool,
        told: &mut Vec<String>,
    ) -> Result<String> {
        let database = &folder.join(&self.database);
        let size = database.metadata().doing("read", database)?.len();
        let scratch = Temporary::new(4 * size)?;
        let copy = scratch.path().join("copy.db");
        copy_consistently(database, &copy)?;
        let connection = connect(&copy, halt).doing("open", database)?;
        let schema = Schema::read(&connection).doing("read the schema of", database)?;
        let redactor = Redactor::for_database(Some(&copy)).showing_values(shows_values);
        let file = self.first_draft(database, copy)?;
        let mut trial = Trial { folder, halt, redactor, file, told };
        self.draft_writes(&connection, &schema, &mut trial)?;
        trial.choose_reads()?;
        let survey = trial.steadied(preflight::survey)?.map_err(Error::from)?;
        trial.keep_what_matters(&connection, &survey)?;
        trial.draft_rows(&connection, &schema)?;
        let Trial { file, told, .. } = trial;
        if file.rollback_journal {
            told.push(
                "the database is not in WAL mode, so it is tested with a rollback journal".into(),
            );
        }
        Ok(file.to_string())
    }

    fn first_draft(&self, database: &Path, copy: PathBuf) -> Result<File> {
        let mut words = program::with_placeholder(&self.words, database)?;
        if let Requests::Http(_) = self.requests {
            program::with_port(&mut words);
        }
        let mut header = Vec::new();
        std::fs::File::open(database)
            .and_then(|file| file.take(100).read_to_end(&mut header))
            .doing("read", database)?;
        Ok(File {
            words,
            requests: self.requests.listed()?,
            from: self.database.clone(),
            copy,
            name: database.file_name().unwrap_or_default().to_string_lossy().into(),
            rollback_journal: header.get(WRITE_VERSION) == Some(&1),
            ..File::default()
        })
    }

    /// Tables that the command or its requests name come first.
    fn draft_writes(
        &self,
        connection: &Connection,
        schema: &Schema,
        trial: &mut Trial,
    ) -> Result<()> {
        let requests = trial.file.requests.iter().flat_map(|(_, all)| all).map(ToString::to_string);
        let text =
            self.words.iter().cloned().chain(requests).collect::<Vec<_>>().join(" ").to_lowercase();
        let words: Vec<_> = text
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let mut tables: Vec<&Table> = schema.tables.iter().collect();
        tables.sort_by_key(|table| {
            words.iter().position(|word| *word == table.name.to_lowercase()).unwrap_or(usize::MAX)
        });
        if let Some(chosen) = &self.table {
            let names: Vec<_> = tables.iter().map(|table| &*table.name).collect();
            let unknown =
                || Error::Usage(format!("there is no table {chosen}; {}", suggest(chosen, &names)));
            tables = vec![schema.table(chosen).ok_or_else(unknown)?];
        } else {
            trial.leave_out_tables(schema, &mut tables);
        }
        let file = &mut trial.file;
        (file.writes, file.gaps) = writes::drafts(connection, schema, &tables, &words);
        match (tables.is_empty(), file.writes.is_empty()) {
            (true, true) => Err(no_writes(
                file,
                Some("the database has no table that a draft may write to".into()),
            )),
            (false, true) => Err(no_writes(file, None)),
            _ => Ok(()),
        }
    }
}

fn no_writes(file: &File, reason: Option<String>) -> Error {
    let reasons: Vec<_> = file.gaps.iter().map(|gap| gap.reason.clone()).chain(reason).collect();
    Error::Usage(format!(
        "no backend was written:\n  {}\nSave this as {}, with a [[write]] that changes the answer:\n\n{}",
        reasons.join("\n  "),
        super::BACKEND_FILE,
        file.to_string().trim_end()
    ))
}

impl Trial<'_> {
    fn leave_out_tables(&mut self, schema: &Schema, tables: &mut Vec<&Table>) {
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, reason) in &schema.unreadable {
            by_reason.entry(reason).or_default().push(name);
        }
        for table in tables.extract_if(.., |table| table.internal.is_some()) {
            by_reason.entry(table.internal.unwrap_or_default()).or_default().push(&table.name);
        }
        let too_many = format!("only {MAX_TABLES} tables are tried; choose another with --table");
        for table in tables.drain(MAX_TABLES.min(tables.len())..) {
            by_reason.entry(&too_many).or_default().push(&table.name);
        }
        for (reason, names) in by_reason {
            self.remark(format!("drafted no write to {}: {reason}", names.join(", ")));
        }
    }

    fn tried(&mut self, survey: &Survey) -> Vec<Tried> {
        self.file.writes.drain(..).zip(survey.reaches.iter().cloned()).collect()
    }

    fn keep_what_matters(&mut self, connection: &Connection, survey: &Survey) -> Result<()> {
        let mut tried = self.tried(survey);
        self.file.writes = tried.iter().flat_map(selection::parts).collect();
        if !self.file.writes.is_empty() {
            let closer = self.steadied(preflight::survey)?.map_err(Error::from)?;
            selection::mend(&mut tried, &self.tried(&closer));
        }
        self.file.writes = selection::keep(connection, &tried, self.file.answers_database);
        if self.file.writes.is_empty() {
            let reason = match tried.iter().find_map(|(_, reach)| reach.spoils.as_ref()) {
                Some(error) => format!(
                    "the program fails on the drafted rows: {}",
                    outline(error, &self.redactor)
                ),
                None => format!(
                    "the answer does not vary with writes to any table; it is {}{}",
                    outline(&survey.first[0], &self.redactor),
                    status_note(&survey.first[0])
                ),
            };
            return Err(no_writes(&self.file, Some(reason)));
        }
        for (write, reach) in tried.iter().filter(|(_, reach)| reach.once.is_empty()) {
            if let Some(error) = &reach.spoils {
                let error = outline(error, &self.redactor);
                self.remark(format!(
                    "dropped the draft {}, since the program fails after it: {error}",
                    write.name()
                ));
            }
        }
        self.tell_tables(&tried);
        self.told.extend(self.file.gaps.iter().map(|gap| {
            format!("warning: {}; mend its write in {}", gap.reason, super::BACKEND_FILE)
        }));
        // A read of a table that could not be written stays, so that `check` cannot pass without it.
        if self.file.gaps.is_empty() {
            let is_still = |read| tried.iter().all(|(_, reach)| !reach.once.contains(&read));
            self.drop_reads(|read| is_still(read).then(|| unchanging(&survey.first[read])));
        }
        let file = &mut self.file;
        // The program turns WAL mode on by itself.
        file.rollback_journal &= !survey.habits.iter().any(|habit| habit.is_sidecar);
        if file.requests.is_some() {
            file.commits =
                survey.habits.iter().any(|habit| habit.is_commit && !habit.is_housekeeping);
            let own = survey.habits.iter().filter(|habit| {
                habit.touch == Touch::Created && !habit.is_sidecar && !habit.is_commit
            });
            file.own_files = own.map(|habit| habit.file.clone()).collect();
        }
        Ok(())
    }

    fn tell_tables(&mut self, tried: &[Tried]) {
        let shown = tried.iter().filter(|(_, reach)| !reach.once.is_empty());
        let shown: BTreeSet<_> = shown.map(|(write, _)| &*write.table).collect();
        let all: BTreeSet<_> = tried.iter().map(|(write, _)| &*write.table).collect();
        let [unseen, shown] = [&all - &shown, shown].map(|it| Vec::from_iter(it).join(", "));
        self.told
            .push(format!("the harness will write to {shown}, in copies of {}", self.file.name));
        if !unseen.is_empty() {
            self.remark(format!(
                "no drafted write to {unseen} changed an answer; add your own if one should"
            ));
        }
    }

    /// `put` and `delete` also update, delete and try large tables, so they take the place of the
    /// first plain insertion. A table that refuses them is append-only.
    fn draft_rows(&mut self, connection: &Connection, schema: &Schema) -> Result<()> {
        let named = self.file.writes.clone();

        if let Some(place) = named.iter().position(|write| write.kind == Kind::Row) {
            let table = self.file.writes.remove(place).table;
            self.file.rows = [Purpose::PutAndDelete, Purpose::Append]
                .into_iter()
                .find_map(|purpose| draft(connection, schema, &table, purpose).ok());
            if self.examine()?.is_none() {
                return Ok(());
            }
            (self.file.rows, self.file.writes) = (None, named);
        }
        // `check` will say this again until the file is edited.
        let warning = self.examine()?.map(|error| format!("warning: {error}"));
        self.told.extend(warning);
        Ok(())
    }

    fn examine(&mut self) -> Result<Option<Error>> {
        let examined = self.steadied(|backend, halt| preflight::examine(backend, None, halt))?;
        Ok(examined.err().map(Error::from))
    }
}
