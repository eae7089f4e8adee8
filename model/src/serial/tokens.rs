//! Breaks replies and answers into tokens, each with its place.

use super::{RacedWrite, Visible};
use crate::{Answer, ErrorKind, Outcome};
use regex::Regex;
use serde_json::Value;
use std::ops::Range;
use std::sync::LazyLock;

/// A shorter key with a digit, such as `sha256`, is taken for the name of a field.
const SHORTEST_GENERATED_KEY: usize = 8;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Dates, times of day, and seconds or their fractions since 1970.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        (?-u:\b)\d{4}-\d\d-\d\d([T_\ ]\d\d[:-]\d\d([:-]\d\d(\.\d+)?)?)?
        | (?-u:\b)\d\d?:\d\d(:\d\d(\.\d+)?)?(?-u:\b)
        | (?-u:\b)(1[6-9]|2[0-4])\d{8}(\d{3}){0,3}(\.\d+)?(?-u:\b)",
    )
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s"'`,;|=\#&?()\[\]{}<>\\]+"#));
static PATH_WITH_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"/[a-z_-]{3,}/\d+(/|$)"));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// Of any call of the write with this name.
    Reply(String),
    Read(usize),
}

#[derive(Clone, Debug)]
pub struct Token {
    pub source: Source,
    /// For a reply, the index of its write.
    pub call: Option<usize>,
    /// Tokens with the same one belong together: to an object, a row or a line.
    pub record: String,
    /// The keys that lead to it, with `*` for an index or a generated key.
    pub field: String,
    /// What tells it from others of its field: the word before it, or its column.
    pub context: String,
    /// It is all of its field's value.
    pub is_alone: bool,
    pub text: String,
}

/// How a call ended, as far as a caller can act on it.
#[derive(Debug, PartialEq)]
pub enum Status {
    Succeeded,
    /// With a 4xx, or as a refusal.
    Rejected,
    /// The database's own complaint has reached the caller.
    BrokeConstraint,
    Failed,
}

pub fn status(outcome: &Outcome) -> Status {
    match outcome {
        Outcome::Done | Outcome::Answered(_) => Status::Succeeded,
        Outcome::Failed(error)
            if error.kind == ErrorKind::Refused || matches!(error.status, Some(400..500)) =>
        {
            Status::Rejected
        }
        Outcome::Failed(error) if error.message.contains("constraint failed") => {
            Status::BrokeConstraint
        }
        _ => Status::Failed,
    }
}

/// Of the replies and the reads with these indexes.
pub fn of_run(
    writes: &[RacedWrite],
    run: &Visible,
    replies: &[usize],
    reads: Range<usize>,
) -> Vec<Token> {
    let mut tokens = Vec::new();
    for (index, outcome) in run.replies.iter().filter(|(index, _)| replies.contains(index)) {
        let source = Source::Reply(writes[*index].name.clone());
        Tokeniser { source, call: Some(*index), tokens: &mut tokens }.outcome(outcome);
    }
    for (index, outcome) in run.reads.iter().enumerate().filter(|(index, _)| reads.contains(index))
    {
        Tokeniser { source: Source::Read(index), call: None, tokens: &mut tokens }.outcome(outcome);
    }
    tokens
}

struct Tokeniser<'a> {
    source: Source,
    call: Option<usize>,
    tokens: &'a mut Vec<Token>,
}

impl Tokeniser<'_> {
    fn outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Answered(Answer::Output(text)) => self.output(text),
            Outcome::Answered(Answer::Fields(fields)) => {
                for (pointer, json) in fields {
                    // A mask may have left something that is no longer JSON.
                    let value = serde_json::from_str(json).unwrap_or_else(|_| json.as_str().into());
                    self.value(pointer, &value);
                }
            }
            Outcome::Answered(Answer::Count(count)) => self.value("", &(*count).into()),
            Outcome::Answered(answer) => {
                for (index, row) in answer.rows().enumerate() {
                    self.value(&format!("/{index}/key"), &row.id.as_str().into());
                    self.value(&format!("/{index}/text"), &row.text.as_str().into());
                }
            }
            // A command may use its exit status to say "no rows".
            other if self.call.is_none() => self.value("", &format!("{:?}", status(other)).into()),
            _ => {}
        }
    }

    fn output(&mut self, text: &str) {
        if let Ok(value) = serde_json::from_str(text) {
            return self.value("", &value);
        }
        for (index, line) in text.lines().enumerate() {
            match serde_json::from_str(line) {
                Ok(value @ Value::Object(_)) => self.value(&format!("/{index}"), &value),
                _ => self.words(&index.to_string(), "", "", line),
            }
        }
    }

    fn value(&mut self, pointer: &str, value: &Value) {
        match value {
            Value::Object(all) if !all.is_empty() => {
                for (key, inner) in all {
                    self.value(&format!("{pointer}/{}", key.replace('/', "~1")), inner);
                }
            }
            Value::Array(all) if !all.is_empty() => {
                for (index, inner) in all.iter().enumerate() {
                    self.value(&format!("{pointer}/{index}"), inner);
                }
            }
            Value::String(text) => self.leaf(pointer, text),
            Value::Object(_) | Value::Array(_) => self.leaf(pointer, "empty"),
            other => self.leaf(pointer, &other.to_string()),
        }
    }

    fn leaf(&mut self, pointer: &str, text: &str) {
        let keys: Vec<_> = pointer.split('/').collect();
        let is_element = |key: &&str| is_index(key) || is_generated(key);
        // The items of a list of plain values belong to whatever holds the list.
        let holders = if is_index(keys[keys.len() - 1]) { &keys[..keys.len() - 1] } else { &keys };
        let record =
            holders[..holders.iter().rposition(is_element).map_or(0, |last| last + 1)].join("/");
        let field: Vec<_> =
            keys.iter().map(|key| if is_element(key) { "*" } else { key }).collect();
        let field = field.join("/");
        let column = match keys[..] {
            [.., row, column] if is_index(row) && is_index(column) => column,
            _ => "",
        };
        self.words(&record, &field, column, text);
        for key in keys.into_iter().filter(|key| is_generated(key)) {
            self.words(&record, &format!("{field} key"), "", key);
        }
    }

    fn words(&mut self, record: &str, field: &str, column: &str, text: &str) {
        let text = TIME.replace_all(text, " time ");
        let mut words = Vec::new();
        for word in WORD.find_iter(&text).map(|found| found.as_str().trim_end_matches(['.', ':'])) {
            if PATH_WITH_ID.is_match(word) {
                words.extend(word.split('/'));
            } else {
                words.push(word);
            }
        }
        let mut previous = "";
        for word in &words {
            self.tokens.push(Token {
                source: self.source.clone(),
                call: self.call,
                record: record.into(),
                field: field.into(),
                context: format!("{column} {previous}"),
                is_alone: words.len() == 1 && !field.is_empty(),
                text: (*word).into(),
            });
            previous = if word.chars().all(char::is_alphabetic) { word } else { "" };
        }
    }
}

fn is_index(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_generated(key: &str) -> bool {
    key.len() >= SHORTEST_GENERATED_KEY
        && key.contains(|letter: char| letter.is_ascii_digit())
        && !is_index(key)
}
