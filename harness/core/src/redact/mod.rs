//! Keeps values from the user's own database out of everything that the harness prints or saves.
//!
//! Any part of an answer may derive from such a value, so it is shown by type and length. An error
//! message must stay readable, so there only what the database is known to hold is replaced.

pub mod query;
pub mod secrets;
mod stored;

use crate::text::pattern;
use crate::text::plural;
use regex::{Captures, Regex};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use stored::StoredValues;

pub const HINT: &str =
    "Values from your database are shown by type and length; --show-values shows them.";

/// The default hides nothing.
#[derive(Clone, Default)]
pub struct Redactor {
    stored: Option<Arc<StoredValues>>,
    shows_values: bool,
}

/// The ids and texts of `schedule/values.rs`, what the drivers add to an answer, and a lone digit.
/// That identifies nothing, and a count that is off by one is often the whole finding.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let fillers: Vec<_> = ('a'..='z').map(|letter| format!("{letter}*")).collect();
    let text = format!(r"(alpha|([a-z]|k\d+)v\d{{3,}})(\.| ({}))?", fillers.join("|"));
    pattern(&format!(r"^([0-9]|{text}|text\d{{6}}|status \d{{3}}|\{{masked\}}|)$"))
});
static SQL_LITERAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"'(?:[^']|'')*(?:'|$)|\b\d{2,}(?:\.\d+)?\b"));

/// A text or a number, by its type and length.
fn description(value: &str) -> String {
    let digits = value.chars().filter(char::is_ascii_digit).count();
    if digits > 0 && value.parse::<f64>().is_ok() {
        format!("<number of {}>", plural(digits, "digit"))
    } else {
        format!("<text of {}>", plural(value.chars().count(), "character"))
    }
}

impl Redactor {
    /// The database is read only once something is to be shown.
    pub fn for_database(path: Option<&Path>) -> Self {
        Redactor { stored: path.map(|path| Arc::new(StoredValues::of(path))), shows_values: false }
    }

    pub fn showing_values(&self, shows_values: bool) -> Self {
        Redactor { stored: self.stored.clone(), shows_values }
    }

    pub fn is_active(&self) -> bool {
        !self.shows_values && self.stored.as_ref().is_some_and(|stored| !stored.is_empty())
    }

    /// What to show in the place of a value or a line of an answer, if it must be hidden.
    pub fn stand_in(&self, value: &str) -> Option<String> {
        (self.is_active() && !HARMLESS.is_match(value)).then(|| description(value))
    }

    /// The same for a leaf of a structured answer, where only strings and numbers hold data.
    pub fn stand_in_for_json(&self, leaf: &str) -> Option<String> {
        match serde_json::from_str(leaf) {
            Ok(serde_json::Value::String(text)) => self.stand_in(&text),
            Ok(serde_json::Value::Number(_)) => self.stand_in(leaf),
            _ => None,
        }
    }

    /// For an error, a log or a key of an answer.
    pub fn message(&self, text: &str) -> String {
        let text = &secrets::hide_all(text.into());
        let (Some(stored), true) = (&self.stored, !text.is_empty() && self.is_active()) else {
            return text.into();
        };
        let (mut shown, mut end) = (String::new(), 0);
        for place in stored.places_in(text) {
            shown += &text[end..place.start];
            shown += &description(&text[place.clone()]);
            end = place.end;
        }
        shown + &text[end..]
    }

    /// A statement may have its parameters filled in.
    pub fn sql(&self, statement: &str) -> String {
        let hide = |literal: &Captures| {
            self.stand_in(literal[0].trim_matches('\'')).unwrap_or_else(|| literal[0].into())
        };
        secrets::hide_all(SQL_LITERAL.replace_all(statement, hide).into())
    }

    /// Whether the word is part of a stored value, and so must not go into a backend file.
    pub fn is_stored(&self, word: &str) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_rows(rows: &str) -> (tempfile::TempDir, Redactor) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.db");
        let sql = format!("CREATE TABLE users (name, card, profile); {rows}");
        rusqlite::Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
        (folder, Redactor::for_database(Some(&path)))
    }

    const ROWS: &str = r#"INSERT INTO users VALUES ('swordfish', 41111111, '{"key": "sk_live_77"}'),
        ('users', 7, 'open'), ('A long note about token ab12cd34 and some more', 0, NULL)"#;

    #[test]
    fn a_message_loses_what_the_database_holds_and_keeps_the_rest() {
        let (_folder, redactor) = with_rows(ROWS);
        for (message, shown) in [
            ("KeyError: 'swordfish'", "KeyError: '<text of 9 characters>'"),
            ("card 41111111, line 7", "card <number of 8 digits>, line 7"),
            ("bad sk_live_77 or ab12cd34", "bad <text of 10 characters> or <text of 8 characters>"),
            ("in `A long note about token ab12cd34 a...`", "in `<text of 34 characters>...`"),
            ("swordfishes: unable to open users", "swordfishes: unable to open users"),
        ] {
            assert_eq!(redactor.message(message), shown);
            assert_eq!(redactor.showing_values(true).message(message), message);
        }
    }

    #[test]
    fn every_value_of_an_answer_is_hidden_unless_the_harness_made_it() {
        let (_folder, redactor) = with_rows(ROWS);
        assert_eq!(redactor.stand_in_for_json("\"HSIFDROWS\"").unwrap(), "<text of 9 characters>");
        assert_eq!(redactor.stand_in_for_json("-2.5").unwrap(), "<number of 2 digits>");
        for ours in ["null", "[]", "3", "\"text000003\"", "\"k30v002 ccc\""] {
            assert_eq!(redactor.stand_in_for_json(ours), None);
        }
        assert!(redactor.stand_in("av001 secret").is_some());
        let sql = redactor.sql("SELECT 1 FROM t2 WHERE a = 'it''s' AND b = 123");
        assert_eq!(
            sql,
            "SELECT 1 FROM t2 WHERE a = <text of 5 characters> AND b = <number of 3 digits>"
        );
    }

    #[test]
    fn a_database_with_no_row_has_nothing_to_hide() {
        assert_eq!(with_rows("").1.stand_in("tea"), None);
    }
}
