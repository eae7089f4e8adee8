//! Drafts a `mask` that hides what varied between two texts, and nothing that did not.

use super::patterns::hidden_parts;
use crate::redact::Redactor;
use regex::{Regex, escape};
use std::ops::Range;
use std::sync::LazyLock;

const MAX_LABEL_WORDS: usize = 4;
const TIME: &str = r"\d\d?:\d\d:\d\d(?:\.\d+)?";

/// What a varying token may be, the most particular first. A time is hidden with its date, which
/// will vary too.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let shapes = [
        format!(r"\d{{4}}-\d\d-\d\d[ T]{TIME}(?:[+-]\d\d:?\d\d)?"),
        format!(r"\w{{3}}, \d+ \w{{3}} \d{{4}} {TIME}"),
        format!(r"\w{{3}} \w{{3}} +\d+ {TIME}"),
        TIME.into(),
        r"[A-Za-z0-9_+/=-]{16,}".into(),
        r"\d+(?:\.\d+)?(?:e-?\d+)?".into(),
        r"\w+".into(),
    ];
    shapes.iter().map(|shape| Regex::new(shape).expect("a valid pattern")).collect()
});

/// The first token of a line that differs from another line.
pub struct Token {
    pub place: Range<usize>,
    shape: &'static str,
}

impl Token {
    pub fn between(once: &str, then: &str) -> Option<Token> {
        let shared = once.bytes().zip(then.bytes()).take_while(|(a, b)| a == b).count();
        let unit = |rest: &str| {
            rest.chars().take_while(|letter| letter.is_alphanumeric()).collect::<String>()
        };
        SHAPES.iter().find_map(|shape| {
            let at_difference = |line| shape.find_iter(line).find(|found| found.end() >= shared);
            let (ours, theirs) = (at_difference(once)?, at_difference(then)?);
            let is_token = ours.start() == theirs.start()
                && ours.as_str() != theirs.as_str()
                && ours.start() <= shared
                && !once[..ours.start()].ends_with(char::is_alphanumeric)
                && unit(&once[ours.end()..]) == unit(&then[theirs.end()..]);
            is_token.then(|| Token { place: ours.range(), shape: shape.as_str() })
        })
    }
}

/// Two forms of one text, and the other texts of the same answer, which must stay whole.
pub struct Texts<'a> {
    pub once: &'a str,
    pub then: &'a str,
    pub steady: &'a [String],
}

impl Texts<'_> {
    /// One for the first token that differs in each of the first `limit` lines that do.
    pub fn masks(&self, limit: usize, redactor: &Redactor) -> Vec<String> {
        let pairs = self.once.lines().zip(self.then.lines()).enumerate();
        let differing: Vec<_> = pairs.filter(|(_, (once, then))| once != then).collect();
        let mask = |(index, (once, then)): &(usize, (&str, &str))| {
            let token = Token::between(once, then)?;
            let mut candidates = by_label(once, &token, redactor);
            let in_line = by_position(once, &token);
            if differing.len() > 1 {
                candidates.push(format!("(?m)^{in_line}"));
            }
            let lines_after = self.once.lines().count() - 1 - index;
            candidates.push(if *index <= lines_after {
                format!(r"(?m)\A{}{in_line}", times(r".*\n", *index))
            } else {
                format!(r"(?m)^{in_line}.*{}\n?\z", times(r"\n.*", lines_after))
            });
            candidates.into_iter().find(|mask| self.hides_only_what_varied(mask))
        };
        differing.iter().take(limit).filter_map(mask).collect()
    }

    fn hides_only_what_varied(&self, mask: &str) -> bool {
        let Ok(mask) = Regex::new(mask) else { return false };
        let [once, then] = [self.once, self.then]
            .map(|text| hidden_parts(&mask, text).map(|part| &text[part]).collect::<Vec<_>>());
        !once.is_empty()
            && once.len() == then.len()
            && once.iter().zip(&then).all(|(once, then)| once != then)
            && !self.steady.iter().any(|text| mask.is_match(text))
    }
}

fn times(pattern: &str, count: usize) -> String {
    if count == 0 { String::new() } else { format!("(?:{pattern}){{{count}}}") }
}

/// Patterns that know the token by the words just before it, as long as those are not data.
fn by_label(line: &str, token: &Token, redactor: &Redactor) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("a valid pattern"));
    let before = &line[..token.place.start];
    let words: Vec<_> = WORD.find_iter(before).collect();
    let is_label = |word: &str| {
        !word.contains(|letter: char| letter.is_numeric()) && !redactor.is_stored(word)
    };
    let labels =
        words.iter().rev().take(MAX_LABEL_WORDS).take_while(|word| is_label(word.as_str()));
    labels
        .map(|word| format!(r"\b{}(?<hide>{})", escape(&before[word.start()..]), token.shape))
        .collect()
}

/// A pattern that knows the token by the separators between it and the nearer end of its line.
fn by_position(line: &str, token: &Token) -> String {
    let (before, after) = (&line[..token.place.start], &line[token.place.end..]);
    let rest = after.trim_start_matches(char::is_alphanumeric);
    let unit = if rest.len() < after.len() { r"\w+" } else { "" };
    let hidden = format!("(?<hide>{}){unit}", token.shape);
    // With how often it comes on that side.
    let separator = |letter: Option<char>, side: &str| {
        letter.map_or((String::new(), 0), |letter| {
            (escape(&letter.to_string()), side.matches(letter).count())
        })
    };
    let (left, lefts) = separator(before.chars().next_back(), before);
    let (right, rights) = separator(rest.chars().next(), rest);
    if before.len() <= rest.len() {
        let end = if rest.is_empty() { "$" } else { &right };
        format!("{}{hidden}{end}", times(&format!(r"[^{left}\n]*{left}"), lefts))
    } else {
        format!(".*{left}{hidden}{}$", times(&format!(r"{right}[^{right}\n]*"), rights))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answers::Patterns;
    use crate::process::Placeholders;

    #[test]
    fn a_mask_hides_what_varied_and_keeps_the_data_of_a_later_state() {
        for [once, then, later, shown] in [
            ["row 7 took 0.31 ms", "row 7 took 12.5 ms", "row 8 took 3 ms", "row 8 took # ms"],
            ["12:00:01 row 7", "12:00:02 row 7", "13:10:00 row 8", "# row 8"],
            ["row 7, 3f2a", "row 7, 99c0", "row 8, 9, abcd", "row 8, 9, #"],
            [
                "2030-01-01 09:00:01,2,3\n",
                "2030-01-01 09:00:02,2,3\n",
                "2030-01-02 00:00:00,3,6\n",
                "#,3,6\n",
            ],
            ["2|511|3", "2|512|3", "4|9|5", "4|#|5"],
            ["511\n1\n2\n", "512\n1\n2\n", "9\n1\n2\n3\n", "#\n1\n2\n3\n"],
            ["1\n2\n51ms\n", "1\n2\n7ms\n", "1\n2\n3\n9ms\n", "1\n2\n3\n#ms\n"],
            ["a 1|10\nb 2|11", "a 1|20\nb 2|21", "a 1|5\nb 2|6\nc 3|7", "a 1|#\nb 2|#\nc 3|#"],
            [
                "sum at 5; made at 1",
                "sum at 5; made at 2",
                "sum at 6; made at 3",
                "sum at 6; made at #",
            ],
        ] {
            let masks = Texts { once, then, steady: &[] }.masks(3, &Redactor::default());
            let patterns = Patterns::new(&masks, &[], None, &[]).unwrap();
            let steady =
                |text| patterns.steady(text, &Placeholders::default()).replace("{masked}", "#");
            assert_eq!(steady(once), steady(then), "{masks:?}");
            assert_eq!(steady(later), shown, "{masks:?}");
        }
    }
}
