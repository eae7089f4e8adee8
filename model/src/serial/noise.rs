//! What differs between identical serial runs, such as durations and random tokens.

use super::tokens::{Source, Token, of_run};
use super::{RacedWrite, Visible};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

const SHORTEST_LONG_WORD: usize = 6;

/// With a unit, as a duration may have.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-?\d+(?<fraction>\.\d+(e-?\d+)?|e-\d+)?[a-zµ]{0,2}$").expect("a valid pattern")
});

#[derive(Debug, Default)]
pub struct Noise {
    /// Each place at which something varies, with the words that were there in every run all the same.
    places: BTreeMap<Place, BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    source: Source,
    field: String,
    context: String,
    shape: Shape,
}

/// In running text, one kind of token may vary while others beside it do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    WholeValue,
    Fraction,
    Long,
    Integer,
    Short,
}

impl Place {
    fn of(token: &Token) -> Place {
        let number = NUMBER.captures(&token.text);
        let shape = if token.is_alone {
            Shape::WholeValue
        } else if number.as_ref().is_some_and(|number| number.name("fraction").is_some()) {
            Shape::Fraction
        } else if token.text.len() >= SHORTEST_LONG_WORD {
            Shape::Long
        } else if number.is_some() {
            Shape::Integer
        } else {
            Shape::Short
        };
        Place {
            source: token.source.clone(),
            field: token.field.clone(),
            context: token.context.clone(),
            shape,
        }
    }
}

impl Noise {
    /// Takes in the runs of one order.
    pub fn learn(&mut self, writes: &[RacedWrite], runs: &[&Visible]) {
        let replies = Vec::from_iter(0..writes.len());
        let mut texts: BTreeMap<Place, Vec<Vec<String>>> = BTreeMap::new();
        for (index, run) in runs.iter().enumerate() {
            for token in of_run(writes, run, &replies, 0..run.reads.len()) {
                let by_run =
                    texts.entry(Place::of(&token)).or_insert_with(|| vec![Vec::new(); runs.len()]);
                by_run[index].push(token.text);
            }
        }
        for (place, mut by_run) in texts {
            for texts in &mut by_run {
                texts.sort();
            }
            if by_run.iter().all(|texts| *texts == by_run[0]) {
                continue;
            }
            // A duration may be the same by chance, so no number counts as steady.
            let is_steady = |text: &&String| {
                !NUMBER.is_match(text)
                    && by_run.iter().all(|texts| texts.binary_search(text).is_ok())
            };
            self.places
                .entry(place)
                .or_default()
                .extend(by_run[0].iter().filter(is_steady).cloned());
        }
    }

    pub(super) fn covers(&self, token: &Token) -> bool {
        if self.places.is_empty() || token.text == "null" {
            return false;
        }
        self.places.get(&Place::of(token)).is_some_and(|steady| !steady.contains(&token.text))
    }

    /// Each place in words, given the names of the reads.
    pub fn describe(&self, reads: &[String]) -> BTreeSet<String> {
        let describe = |place: &Place| {
            let part = if place.field.is_empty() { "a part" } else { &place.field };
            match &place.source {
                Source::Reply(name) => format!("{part} of the reply to write {name}"),
                Source::Read(index) => format!("{part} of the answer to {}", reads[*index]),
            }
        };
        self.places.keys().map(describe).collect()
    }
}
