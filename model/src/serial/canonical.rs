//! A form of a run's tokens that is the same for two runs which differ only in harmless ways: in
//! the order of items, in what varies by itself, and in which ids and tokens were handed out.

use super::Noise;
use super::tokens::{Source, Token};
use regex::Regex;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

/// Two shorter random values may be equal by chance.
const SHORTEST_UNIQUE_TOKEN: usize = 8;

static ID_FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[/_-](?i:id|pk|rowid)$|[a-z](Id|ID)$").expect("a valid pattern"));

/// Each part is sorted.
#[derive(Default, PartialEq)]
pub struct Form {
    /// The digest of each record's tokens.
    records: Vec<u64>,
    /// An integer belongs to its field and to no record, since two calls may take each other's row numbers.
    integers: Vec<(Source, String, String)>,
    /// For each id or token that stands in several places, their fields and records.
    links: Vec<Vec<(String, u64)>>,
}

/// What a token stands for.
enum Role {
    Itself,
    Integer,
    /// An integer that means something only within its field.
    Id,
    /// A random value, which is the same thing wherever it stands.
    Unique,
    Nothing,
}

fn role(token: &Token, noise: &Noise) -> Role {
    let is_integer = token.text.parse::<i64>().is_ok();
    if is_integer && ID_FIELD.is_match(&token.field) {
        Role::Id
    } else if noise.covers(token) {
        let is_unique =
            token.text.len() >= SHORTEST_UNIQUE_TOKEN && token.text.parse::<f64>().is_err();
        if is_unique { Role::Unique } else { Role::Nothing }
    } else if is_integer {
        Role::Integer
    } else {
        Role::Itself
    }
}

/// A sum depends on the order of its terms in its last digits.
fn rounded(text: &str) -> String {
    match text.parse::<f64>() {
        Ok(number) if text.contains('.') => format!("{number:.12e}"),
        _ => text.into(),
    }
}

fn record(token: &Token) -> (&Source, Option<usize>, &str) {
    (&token.source, token.call, &token.record)
}

pub fn form(tokens: &[Token], noise: &Noise) -> Form {
    let mut form = Form::default();
    let mut contents: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut links: BTreeMap<_, Vec<&Token>> = BTreeMap::new();
    for token in tokens {
        let Token { source, field, text, .. } = token;
        let mut kept = String::new();
        match role(token, noise) {
            Role::Itself => kept = rounded(text),
            Role::Integer => form.integers.push((source.clone(), field.clone(), text.clone())),
            Role::Id => links.entry((Some((source, field)), text)).or_default().push(token),
            Role::Unique => links.entry((None, text)).or_default().push(token),
            Role::Nothing => {}
        }
        contents.entry(record(token)).or_default().push((field, kept));
    }
    let mut digests = BTreeMap::new();
    for ((source, call, name), mut tokens) in contents {
        tokens.sort();
        let digest =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((source, call, tokens));
        digests.insert((source, call, name), digest);
        form.records.push(digest);
    }
    for holders in links.into_values().filter(|holders| holders.len() > 1) {
        let place = |token: &Token| (token.field.clone(), digests[&record(token)]);
        let mut places: Vec<_> = holders.into_iter().map(place).collect();
        places.sort();
        form.links.push(places);
    }
    form.records.sort_unstable();
    form.integers.sort();
    form.links.sort();
    form
}
