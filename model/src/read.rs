//! Questions put to a reader, and what comes back.

use crate::{Argument, Verb};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A question put to a reader. A backend is asked only the kinds it declares.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Read {
    /// The number of rows, as [`Answer::Count`].
    Count,
    /// The rows with these distinct ids, in any order, missing ones left out.
    Get(Vec<String>),
    /// Every row, in any order.
    Scan,
    /// The `k` rows nearest by cosine distance, nearest first, each with its distance.
    Nearest {
        /// What to be near to.
        vector: Vec<f32>,
        /// How many rows to return at most.
        k: usize,
    },
    /// A read that only one built-in backend offers, with its arguments as a scenario gives them.
    Own(Verb, Vec<Argument>),
    /// The output of a command reader's command, counted from 0.
    Run(usize),
    /// One of the queries or requests that a backend file names.
    Query(&'static str),
}

/// A [`Read`] without its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ReadKind {
    /// [`Read::Count`]
    Count,
    /// [`Read::Get`]
    Get,
    /// [`Read::Scan`]
    Scan,
    /// [`Read::Nearest`]
    Nearest,
    /// [`Read::Own`]
    Own(Verb),
    /// [`Read::Run`]
    Run(usize),
    /// [`Read::Query`]
    Query(&'static str),
}

impl Read {
    /// The same read without its arguments.
    pub fn kind(&self) -> ReadKind {
        match self {
            Read::Count => ReadKind::Count,
            Read::Get(_) => ReadKind::Get,
            Read::Scan => ReadKind::Scan,
            Read::Nearest { .. } => ReadKind::Nearest,
            Read::Own(verb, _) => ReadKind::Own(*verb),
            Read::Query(name) => ReadKind::Query(name),
            Read::Run(command) => ReadKind::Run(*command),
        }
    }
}

impl fmt::Display for ReadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ReadKind::Count => "count",
            ReadKind::Get => "get",
            ReadKind::Scan => "scan",
            ReadKind::Nearest => "nearest",
            ReadKind::Own(verb) => verb.name(),
            ReadKind::Query(name) => name,
            ReadKind::Run(0) => "run",
            ReadKind::Run(command) => return write!(f, "run {}", command + 1),
        })
    }
}

/// A row as a reader reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found {
    /// What `:id` was bound to.
    pub id: String,
    /// What `:text` was bound to.
    pub text: String,
    /// From the vector of a [`Read::Nearest`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance: Option<f64>,
}

impl Found {
    /// A row with no distance.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Found { id: id.into(), text: text.into(), distance: None }
    }

    /// Adds the distance that a [`Read::Nearest`] answer needs.
    pub fn at(self, distance: f64) -> Self {
        Found { distance: Some(distance), ..self }
    }
}

/// A reader's answer to a [`Read`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// A number of rows.
    Count(u64),
    /// Rows.
    Rows(Vec<Found>),
    /// A list of rows for each of several questions.
    Lists(Vec<Vec<Found>>),
    /// What a command printed.
    Output(String),
    /// A structured answer: the JSON text of each of its leaves, by JSON pointer.
    Fields(std::collections::BTreeMap<String, String>),
}

impl Answer {
    /// Every row that it holds.
    pub fn rows(&self) -> impl Iterator<Item = &Found> {
        let lists = match self {
            Answer::Rows(rows) => std::slice::from_ref(rows),
            Answer::Lists(lists) => lists,
            Answer::Count(_) | Answer::Output(_) | Answer::Fields(_) => &[],
        };
        lists.iter().flatten()
    }
}

/// Why a reader gave no answer. Each kind is excused in different circumstances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The files are in a state that the reader declines to read.
    Refused,
    /// A lock or a concurrent change was in the way.
    Busy,
    /// The reader was closed.
    Closed,
    /// Anything else.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadError {
    pub kind: ErrorKind,
    pub message: String,
    /// Of an HTTP reply.
    #[serde(default)]
    pub status: Option<u16>,
}

impl ReadError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        ReadError { kind, message: message.into(), status: None }
    }
}
