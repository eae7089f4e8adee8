//! Drafts SQL writes for a program that only reads, and keeps those that change its answers.

use super::draft::{Purpose, draft};
use super::file::File;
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
use staleproof_core::preflight;
use staleproof_core::preflight::Survey;
use staleproof_core::sql::connect;
use staleproof_core::text::suggest;
use staleproof_model::Touch;
use std::collections::{BTreeMap, BTreeSet};

impl Trial<'_> {
    /// For `table`, or else for each that changes an answer.
    pub fn draft_sql(&mut self, table: Option<&str>) -> Result<()> {
        (self.progress)("drafting SQL writes, and trying each");
        let sample = self.sample.clone().expect("the database has been found");
        let connection = connect(&sample, self.halt).doing("open", &self.file.name)?;
        let schema = Schema::read(&connection).doing("read the schema of", &self.file.name)?;
        self.draft_writes(&connection, &schema, table)?;
        let survey = self.steadied(preflight::survey)?.map_err(Error::from)?;
        self.keep_what_matters(&connection, &survey)?;
        self.draft_rows(&connection, &schema)?;
        if self.file.rollback_journal {
            self.told.push(
                "the database is not in WAL mode, so it is tested with a rollback journal".into(),
            );
        }
        Ok(())
    }

    /// Tables that the command or its requests name come first.
    fn draft_writes(
        &mut self,
        connection: &Connection,
        schema: &Schema,
        table: Option<&str>,
    ) -> Result<()> {
        let requests = self.file.requests.iter().flat_map(|(_, all)| all).map(ToString::to_string);
        let text = self
            .file
            .words
            .iter()
            .cloned()
            .chain(requests)
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase();
        let words: Vec<_> = text
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let mut tables: Vec<&Table> = schema.tables.iter().collect();
        tables.sort_by_key(|table| {
            words.iter().position(|word| *word == table.name.to_lowercase()).unwrap_or(usize::MAX)
        });
        if let Some(chosen) = table {
            let names: Vec<_> = tables.iter().map(|table| &*table.name).collect();
            let unknown =
                || Error::Usage(format!("there is no table {chosen}; {}", suggest(chosen, &names)));
            tables = vec![schema.table(chosen).ok_or_else(unknown)?];
        } else {
            self.leave_out_tables(schema, &mut tables);
        }
        let file = &mut self.file;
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
        // A server, or a command as it is usually run, may well migrate its database or keep a log in it.
        if file.requests.is_some() || !program::names_copy(&file.words) {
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
        let warning = self.examine()?.map(|failure| format!("warning: {}", Error::from(failure)));
        self.told.extend(warning);
        Ok(())
    }
}
