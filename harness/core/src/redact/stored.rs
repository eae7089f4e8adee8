//! The values that the user's database holds, and where they appear in a text.

use crate::halt::Halt;
use crate::sql::{connect, copy_consistently};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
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
    /// `None` if the database cannot be read any more.
    contents: OnceLock<Option<Contents>>,
    /// Each search goes through every value, and the same messages come again and again.
    searches: Mutex<HashMap<String, Vec<Range<usize>>>>,
}

#[derive(Default)]
struct Contents {
    has_rows: bool,
    /// One on each line.
    values: String,
    /// The schema is no secret.
    public: String,
}

impl StoredValues {
    pub fn of(path: &Path) -> Self {
        StoredValues { path: path.into(), contents: OnceLock::new(), searches: Mutex::default() }
    }

    fn contents(&self) -> Option<&Contents> {
        self.contents.get_or_init(|| Contents::read(&self.path).ok()).as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.contents().is_some_and(|contents| !contents.has_rows)
    }

    pub fn contains(&self, word: &str) -> bool {
        self.contents().is_none_or(|contents| {
            contents.values.contains(word) && !contents.public.contains(word)
        })
    }

    /// In order, and with no overlap.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let Some(contents) = self.contents() else { return Vec::from_iter(Some(0..text.len())) };
        let mut searches = self.searches.lock().unwrap_or_else(PoisonError::into_inner);
        if searches.len() > MAX_REMEMBERED {
            searches.clear();
        }
        searches.entry(text.into()).or_insert_with(|| contents.search(text)).clone()
    }
}

impl Contents {
    fn read(path: &Path) -> Result<Contents, Box<dyn std::error::Error>> {
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir()?;
        let copy = folder.path().join("copy");
        copy_consistently(path, &copy)?;
        let connection = connect(&copy, &Halt::default())?;
        let mut contents = Contents { public: SQLITE_WORDS.into(), ..Contents::default() };
        let mut schema = connection
            .prepare("SELECT name, sql, type = 'table' AND rootpage FROM sqlite_schema")?;
        for entry in schema.query_map([], |row| <(String, String, bool)>::try_from(row))?.flatten()
        {
            let (name, sql, has_rows) = entry;
            contents.public += &sql;
            if has_rows && contents.add_table(&connection, &name).is_err() {
                // It needs a collation or a function of the application's.
                contents.has_rows = true;
            }
        }
        Ok(contents)
    }

    fn add_table(&mut self, connection: &Connection, name: &str) -> rusqlite::Result<()> {
        let mut statement =
            connection.prepare(&format!("SELECT * FROM \"{}\"", name.replace('"', "\"\"")))?;
        let columns = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            self.has_rows = true;
            for column in 0..columns {
                match row.get_ref(column)? {
                    ValueRef::Integer(number) => self.add(&number.to_string()),
                    ValueRef::Real(number) => self.add(&number.to_string()),
                    ValueRef::Text(bytes) => self.add(&String::from_utf8_lossy(bytes)),
                    ValueRef::Blob(bytes) => {
                        self.add(std::str::from_utf8(bytes).unwrap_or_default())
                    }
                    ValueRef::Null => {}
                }
            }
        }
        Ok(())
    }

    /// Splitting at quotes also finds the strings inside JSON.
    fn add(&mut self, value: &str) {
        for part in value.split(['"', '\n']).map(str::trim) {
            let words = part.split(|letter: char| !is_in_word(letter) && !"@.-".contains(letter));
            let tokens = words.filter(|word| {
                (MIN_TOKEN..part.len()).contains(&word.len())
                    && word.contains(|letter: char| letter.is_ascii_digit() || letter == '@')
            });
            for text in tokens.chain([part]) {
                if text.chars().filter(|letter| is_in_word(*letter)).nth(MIN_LETTERS - 1).is_some()
                {
                    self.values.extend([text, "\n"]);
                }
            }
        }
    }

    fn search(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for value in self.values.lines() {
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
        }
        found.sort_by_key(|place| place.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for place in found {
            match merged.last_mut() {
                Some(last) if place.start <= last.end => last.end = last.end.max(place.end),
                _ => merged.push(place),
            }
        }
        merged
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
