//! The values that the user's database holds, and where they appear in a text.

use crate::halt::Halt;
use crate::sql::{connect, copy_consistently};
use crate::temporary::Temporary;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

/// A shorter value would match by chance.
const MIN_LETTERS: usize = 4;
/// From this length a word with a digit or an `@` is looked for by itself.
const MIN_TOKEN: usize = 6;
/// A longer value is known by its start, since a message may cut it short.
const PREFIX_LETTERS: usize = 24;
const MAX_REMEMBERED: usize = 10_000;
/// A status in some row must not make SQLite's own errors unreadable.
const SQLITE_WORDS: &str =
    "unable to open database file is locked busy error table readonly exit status failed";

pub struct StoredValues {
    path: PathBuf,
    has_rows: OnceLock<bool>,
    /// `None` if the database cannot be read any more.
    contents: OnceLock<Option<Contents>>,
    /// Each search goes through every value, and the same messages come again and again.
    searches: Mutex<HashMap<String, Vec<Range<usize>>>>,
}

struct Contents {
    /// One on each line, in a file with no name, since they are as large as the database.
    values: Mutex<File>,
    /// The schema is no secret.
    public: String,
}

impl StoredValues {
    pub fn of(path: &Path) -> Self {
        StoredValues {
            path: path.into(),
            has_rows: OnceLock::new(),
            contents: OnceLock::new(),
            searches: Mutex::default(),
        }
    }

    fn contents(&self) -> Option<&Contents> {
        self.contents.get_or_init(|| Contents::read(&self.path).ok()).as_ref()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_rows.get_or_init(|| has_rows(&self.path).unwrap_or(true))
    }

    pub fn contains(&self, word: &str) -> bool {
        let Some(contents) = self.contents() else { return true };
        let mut is_found = false;
        let searched = contents.each_value(|value| is_found |= value.contains(word));
        (is_found || searched.is_err()) && !contents.public.contains(word)
    }

    /// In order, and with no overlap.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let everything = || Vec::from_iter(Some(0..text.len()));
        let Some(contents) = self.contents() else { return everything() };
        let mut searches = self.searches.lock().unwrap_or_else(PoisonError::into_inner);
        if searches.len() > MAX_REMEMBERED {
            searches.clear();
        }
        searches
            .entry(text.into())
            .or_insert_with(|| contents.search(text).unwrap_or_else(|_| everything()))
            .clone()
    }
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Also returns the folder that holds the copy.
fn open_copy(path: &Path) -> Fallible<(Connection, Temporary)> {
    let folder = Temporary::new(2 * path.metadata()?.len())?;
    let copy = folder.path().join("copy");
    copy_consistently(path, &copy)?;
    Ok((connect(&copy, &Halt::default())?, folder))
}

/// A query for the rows of each table.
fn queries(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT format('SELECT * FROM \"%w\"', name) FROM sqlite_schema WHERE type = 'table' AND rootpage";
    connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
}

fn has_rows(path: &Path) -> Fallible<bool> {
    let (connection, _folder) = open_copy(path)?;
    for query in queries(&connection)? {
        if connection.prepare(&query)?.exists([])? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn write_values(connection: &Connection, query: &str, values: &mut impl Write) -> io::Result<()> {
    // A table may need a collation or a function of the application's.
    let Ok(mut statement) = connection.prepare(query) else { return Ok(()) };
    let (columns, mut rows) = (statement.column_count(), statement.raw_query());
    while let Ok(Some(row)) = rows.next() {
        for column in 0..columns {
            let text = match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => number.to_string().into(),
                ValueRef::Real(number) => number.to_string().into(),
                ValueRef::Text(bytes) => String::from_utf8_lossy(bytes),
                ValueRef::Blob(bytes) => std::str::from_utf8(bytes).unwrap_or_default().into(),
                ValueRef::Null => continue,
            };
            write_value(&text, values)?;
        }
    }
    Ok(())
}

/// Splitting at quotes also finds the strings inside JSON.
fn write_value(value: &str, values: &mut impl Write) -> io::Result<()> {
    for part in value.split(['"', '\n']).map(str::trim) {
        let words = part.split(|letter: char| !is_in_word(letter) && !"@.-".contains(letter));
        let tokens = words.filter(|word| {
            (MIN_TOKEN..part.len()).contains(&word.len())
                && word.contains(|letter: char| letter.is_ascii_digit() || letter == '@')
        });
        for text in tokens.chain([part]) {
            if text.chars().filter(|letter| is_in_word(*letter)).nth(MIN_LETTERS - 1).is_some() {
                writeln!(values, "{text}")?;
            }
        }
    }
    Ok(())
}

impl Contents {
    fn read(path: &Path) -> Fallible<Contents> {
        let (connection, _folder) = open_copy(path)?;
        let schema = "SELECT coalesce(group_concat(sql, ''), '') FROM sqlite_schema";
        let public = SQLITE_WORDS.to_owned()
            + &connection.query_row(schema, [], |row| row.get::<_, String>(0))?;
        let mut values = BufWriter::new(tempfile::tempfile()?);
        for query in queries(&connection)? {
            write_values(&connection, &query, &mut values)?;
        }
        Ok(Contents { values: values.into_inner()?.into(), public })
    }

    fn each_value(&self, mut visit: impl FnMut(&str)) -> io::Result<()> {
        let mut file = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        file.rewind()?;
        for value in BufReader::new(&*file).lines() {
            visit(&value?);
        }
        Ok(())
    }

    fn search(&self, text: &str) -> io::Result<Vec<Range<usize>>> {
        let mut found = Vec::new();
        self.each_value(|value| {
            let prefix =
                value.char_indices().nth(PREFIX_LETTERS).map_or(value, |(end, _)| &value[..end]);
            for (start, _) in text.match_indices(prefix) {
                let same = text[start..].chars().zip(value.chars()).take_while(|(a, b)| a == b);
                let end = start + same.map(|(letter, _)| letter.len_utf8()).sum::<usize>();
                let is_whole_word =
                    !text[..start].ends_with(is_in_word) && !text[end..].starts_with(is_in_word);
                if (is_whole_word || prefix.len() < value.len()) && !self.public.contains(value) {
                    found.push(start..end);
                }
            }
        })?;
        found.sort_by_key(|place| place.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for place in found {
            match merged.last_mut() {
                Some(last) if place.start <= last.end => last.end = last.end.max(place.end),
                _ => merged.push(place),
            }
        }
        Ok(merged)
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
