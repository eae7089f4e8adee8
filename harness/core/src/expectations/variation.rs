//! What differed between two answers on one state, as lines for the backend file.

use crate::account::difference;
use crate::redact::Redactor;
use staleproof_model::{Answer, Outcome};
use std::collections::BTreeSet;

const MAX_MASKS: usize = 3;
const CONTEXT: usize = 16;
/// A number, a time or an id.
const TOKEN: &str = r"[\w.:+-]+";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variation {
    pub ignore: Vec<String>,
    pub mask: Vec<String>,
}

impl Variation {
    pub fn between(once: &Outcome, then: &Outcome) -> Self {
        let (mut ignore, mut mask) = (BTreeSet::new(), BTreeSet::new());
        match (once, then) {
            (Outcome::Answered(Answer::Fields(once)), Outcome::Answered(Answer::Fields(then))) => {
                let differing =
                    once.keys().chain(then.keys()).filter(|key| once.get(*key) != then.get(*key));
                for pointer in differing.filter(|pointer| pointer.starts_with('/')) {
                    let parts = pointer
                        .split('/')
                        .map(|part| if part.parse::<usize>().is_ok() { "*" } else { part });
                    ignore.insert(parts.collect::<Vec<_>>().join("/"));
                }
            }
            (Outcome::Answered(Answer::Output(once)), Outcome::Answered(Answer::Output(then))) => {
                let differing = once.lines().zip(then.lines()).filter(|(once, then)| once != then);
                mask.extend(differing.take(MAX_MASKS).map(|(once, then)| mask_for(once, then)));
            }
            _ => {}
        }
        Variation { ignore: ignore.into_iter().collect(), mask: mask.into_iter().collect() }
    }

    pub fn explain(&self, once: &Outcome, then: &Outcome, redactor: &Redactor) -> String {
        let line = |key, values: &[String]| {
            format!("Under [reader], add: {key} = {}", toml::Value::from(values.to_vec()))
        };
        let advice = match (&self.ignore[..], &self.mask[..]) {
            ([], []) if [once, then].iter().all(|it| matches!(it, Outcome::Answered(_))) => {
                "Hide the varying text with `mask` under [reader].".into()
            }
            ([], []) => "It sometimes fails with no writer present.".into(),
            ([], masks) => line("mask", masks),
            (pointers, _) => line("ignore", pointers),
        };
        let differences = difference::between(then, once, redactor)
            .into_iter()
            .map(|it| it.labelled("once", "then"));
        format!(
            "the answer varies on one and the same state, so it cannot be judged.\n{}\n{advice}",
            differences.collect::<Vec<_>>().join("\n")
        )
    }
}

/// Matches the first token that differs, by the text before it, or else by the text after it.
fn mask_for(once: &str, then: &str) -> String {
    let in_token = |letter: char| letter.is_alphanumeric() || "_.:+-".contains(letter);
    let shared: usize =
        once.chars().zip(then.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    let before = once[..shared].trim_end_matches(in_token);
    // Digits nearby may be data, or may vary too.
    let steady = |letter: &char| !letter.is_ascii_digit();
    let context: Vec<_> = before.chars().rev().take_while(steady).take(CONTEXT).collect();
    if context.iter().any(|letter| letter.is_alphabetic()) {
        return regex::escape(&context.iter().rev().collect::<String>()) + TOKEN;
    }
    let after =
        once[before.len()..].trim_start_matches(in_token).chars().take_while(steady).take(CONTEXT);
    let (start, after) =
        (if before.is_empty() { "(?m)^" } else { "" }, regex::escape(&after.collect::<String>()));
    format!("{start}{TOKEN}{}", if after.is_empty() { "(?m:$)" } else { &after })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proposed_mask_hides_the_difference_and_not_the_data() {
        for [once, then] in [
            ["row 7 took 0.31 ms", "row 7 took 12.5 ms"],
            ["12:00:01 row 7", "12:00:02 row 7"],
            ["row 7, 3f2a", "row 7, 99c0"],
        ] {
            let mask = regex::Regex::new(&mask_for(once, then)).unwrap();
            let [once, then] = [once, then].map(|text| mask.replace_all(text, "#"));
            assert!(once == then && once.contains('7'), "{mask}: {once}");
        }
    }
}
