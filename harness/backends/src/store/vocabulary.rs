//! The words that the store adds to the scenario format.

use staleproof_core::scenario::Vocabulary;
use staleproof_core::schedule::values::{self, QUERY_VECTORS};
use staleproof_model::Parameter::{self, Keyword};
use staleproof_model::{Argument, Verb, VerbSyntax};

pub const VOCABULARY: Vocabulary = Vocabulary { reads: &[PAGE, RANK, SEARCH, LIST], facts: &FACTS };

pub const SHELVES: usize = 3;
const ROWS: Parameter = Parameter::Number(100_000);
const SHELF: Parameter = Parameter::Number(SHELVES - 1);

const PAGE: Verb = Verb(&VerbSyntax {
    name: "page",
    place: 0,
    parameters: &[Keyword("shelf"), SHELF, Keyword("skip"), ROWS, Keyword("take"), ROWS],
    broad: || page(1, 0, 20),
    generate: |_, below| page(below(SHELVES), below(4), 1 + below(3)),
});
const RANK: Verb = Verb(&VerbSyntax {
    name: "rank",
    place: 1,
    parameters: &[Keyword("shelf"), SHELF, Parameter::Vectors, Parameter::Count],
    broad: || rank(0, &[[0.0, 1.0], [1.0, 0.0]], 3),
    generate: |_, below| {
        rank(below(SHELVES), &[QUERY_VECTORS[below(QUERY_VECTORS.len())]], 1 + below(3))
    },
});
const SEARCH: Verb = Verb(&VerbSyntax {
    name: "search",
    place: 2,
    parameters: &[Parameter::Word],
    broad: || vec![word("av001")],
    generate: |rows, below| vec![word(&values::text(&values::id(below(rows + 1)), below(3), 0))],
});
const LIST: Verb = Verb(&VerbSyntax {
    name: "list",
    place: 3,
    parameters: &[],
    broad: Vec::new,
    generate: |_, _| Vec::new(),
});

const FACTS: [&str; 14] = [
    "mode",
    "handle",
    "matrix",
    "device",
    "inode",
    "size",
    "mtime",
    "ctime",
    "schema_version",
    "page_count",
    "freelist_count",
    "user_version",
    "application_id",
    "generation",
];

fn word(text: &str) -> Argument {
    Argument::Word(text.into())
}

fn page(shelf: usize, skip: usize, take: usize) -> Vec<Argument> {
    let [shelf, skip, take] = [shelf, skip, take].map(Argument::Number);
    vec![word("shelf"), shelf, word("skip"), skip, word("take"), take]
}

fn rank(shelf: usize, vectors: &[[f32; 2]], count: usize) -> Vec<Argument> {
    let mut arguments = vec![word("shelf"), Argument::Number(shelf)];
    arguments.extend(vectors.iter().map(|vector| Argument::Vector(vector.into())));
    arguments.push(Argument::Number(count));
    arguments
}
