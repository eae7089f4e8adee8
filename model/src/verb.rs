//! Reads that only one backend offers. The harness knows their shape, and that backend their meaning.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Copy)]
pub struct Verb(pub &'static VerbSyntax);

#[derive(Debug)]
pub struct VerbSyntax {
    pub name: &'static str,
    /// A backend's verbs are listed and tried in this order.
    pub place: usize,
    pub parameters: &'static [Parameter],
    /// The arguments with which it depends on as much of the database as it can.
    pub broad: fn() -> Vec<Argument>,
    /// Arguments for the fuzzer, on a table of so many rows.
    pub generate: fn(usize, &mut Below) -> Vec<Argument>,
}

/// Draws a number under its bound.
pub type Below<'a> = dyn FnMut(usize) -> usize + 'a;

#[derive(Debug)]
pub enum Parameter {
    Keyword(&'static str),
    /// From 0 up to this.
    Number(usize),
    /// From 1, and 1 if left out.
    Count,
    Word,
    /// One or more.
    Vectors,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Word(String),
    Number(usize),
    Vector(Vec<f32>),
}

impl Verb {
    pub fn name(self) -> &'static str {
        self.0.name
    }
}

/// Only the name, since the addresses of its functions differ from one process to the next.
impl fmt::Debug for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Ord for Verb {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.place.cmp(&other.0.place)
    }
}

impl PartialOrd for Verb {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Verb {
    fn eq(&self, other: &Self) -> bool {
        self.0.place == other.0.place
    }
}

impl Eq for Verb {}
