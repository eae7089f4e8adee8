//! Questions put to a reader, and what comes back.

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
    Nearest { vector: Vec<f32>, k: usize },
    /// One page of the rows on a shelf, in insertion order.
    #[doc(hidden)]
    Page { shelf: u8, offset: usize, limit: usize },
    /// For each vector, the `k` nearest rows on a shelf.
    #[doc(hidden)]
    Rank { shelf: u8, vectors: Vec<Vec<f32>>, k: usize },
    /// Every row whose text holds this word.
    #[doc(hidden)]
    Search(String),
    /// The number of rows according to the list of collections.
    #[doc(hidden)]
    List,
    /// The output of a command reader's command, counted from 0.
    #[doc(hidden)]
    Run(usize),
}

/// A [`Read`] without its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ReadKind {
    Count,
    Get,
    Scan,
    Nearest,
    #[doc(hidden)]
    Page,
    #[doc(hidden)]
    Rank,
    #[doc(hidden)]
    Search,
    #[doc(hidden)]
    List,
    #[doc(hidden)]
    Run(usize),
}

impl Read {
    pub fn kind(&self) -> ReadKind {
        match self {
            Read::Count => ReadKind::Count,
            Read::Get(_) => ReadKind::Get,
            Read::Scan => ReadKind::Scan,
            Read::Nearest { .. } => ReadKind::Nearest,
            Read::Page { .. } => ReadKind::Page,
            Read::Rank { .. } => ReadKind::Rank,
            Read::Search(_) => ReadKind::Search,
            Read::List => ReadKind::List,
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
            ReadKind::Page => "page",
            ReadKind::Rank => "rank",
            ReadKind::Search => "search",
            ReadKind::List => "list",
            ReadKind::Run(0) => "run",
            ReadKind::Run(command) => return write!(f, "run {}", command + 1),
        })
    }
}

/// A row as a reader reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found {
    pub id: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance: Option<f64>,
}

impl Found {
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
    Count(u64),
    Rows(Vec<Found>),
    #[doc(hidden)]
    Lists(Vec<Vec<Found>>),
    #[doc(hidden)]
    Output(String),
}

impl Answer {
    #[doc(hidden)]
    pub fn rows(&self) -> impl Iterator<Item = &Found> {
        let lists = match self {
            Answer::Rows(rows) => std::slice::from_ref(rows),
            Answer::Lists(lists) => lists,
            Answer::Count(_) | Answer::Output(_) => &[],
        };
        lists.iter().flatten()
    }
}

/// Why a reader gave no answer. Each kind is excused in different circumstances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The files are in a state that the reader declines to read.
    Refused,
    /// A lock or a concurrent change was in the way.
    Busy,
    /// The reader was closed.
    Closed,
    Other,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ErrorKind::Refused => "refused",
            ErrorKind::Busy => "busy",
            ErrorKind::Closed => "closed",
            ErrorKind::Other => "other",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadError {
    pub kind: ErrorKind,
    pub message: String,
}
