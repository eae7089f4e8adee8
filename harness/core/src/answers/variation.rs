//! What differed between two answers on one state, as lines for the backend file.

use super::masks::{Texts, Token};
use crate::answers::difference;
use crate::redact::Redactor;
use staleproof_model::{Answer, Outcome};
use std::collections::{BTreeMap, BTreeSet};

const MAX_MASKS: usize = 3;
/// Each costs a look at all the others.
const MAX_LEAVES: usize = 50;

type Fields = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variation {
    pub ignore: Vec<String>,
    pub mask: Vec<String>,
}

impl Variation {
    pub fn between(once: &Outcome, then: &Outcome, redactor: &Redactor) -> Self {
        let (mut ignore, mut mask) = (BTreeSet::new(), BTreeSet::new());
        match (once, then) {
            (Outcome::Answered(Answer::Fields(once)), Outcome::Answered(Answer::Fields(then))) => {
                let pointers = once.keys().chain(then.keys());
                let (varied, same): (BTreeSet<_>, BTreeSet<_>) =
                    pointers.partition(|pointer| once.get(*pointer) != then.get(*pointer));
                let steady: Vec<_> = same
                    .iter()
                    .map(|pointer| text(once, pointer).unwrap_or_else(|| once[*pointer].clone()))
                    .collect();
                for pointer in varied.iter().take(MAX_LEAVES) {
                    match (text(once, pointer), text(then, pointer)) {
                        (Some(once), Some(then)) if holds_more_than_a_token(&once, &then) => {
                            let texts = Texts { once: &once, then: &then, steady: &steady };
                            mask.extend(texts.masks(MAX_MASKS, redactor));
                        }
                        _ if pointer.starts_with('/') => {
                            ignore.insert(widened(pointer, &varied, &same, redactor));
                        }
                        _ => {}
                    }
                }
            }
            (Outcome::Answered(Answer::Output(once)), Outcome::Answered(Answer::Output(then))) => {
                mask.extend(Texts { once, then, steady: &[] }.masks(MAX_MASKS, redactor));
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
            (pointers, []) => line("ignore", pointers),
            (pointers, masks) => format!("{}\n{}", line("ignore", pointers), line("mask", masks)),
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

fn text(fields: &Fields, pointer: &str) -> Option<String> {
    serde_json::from_str(fields.get(pointer)?).ok()
}

/// To ignore such a text whole would hide data.
fn holds_more_than_a_token(once: &str, then: &str) -> bool {
    let token = Token::between(once, then).map_or(0..0, |token| token.place);
    let rest = [&once[..token.start], &once[token.end..]].concat();
    let has_words = rest.contains(|letter: char| letter.is_whitespace() || ",;|".contains(letter));
    has_words || (!token.is_empty() && rest.contains(|letter: char| letter.is_ascii_digit()))
}

/// Puts `*` for each index that counts rows, as long as the pointer then covers nothing steady.
fn widened(
    pointer: &str,
    varied: &BTreeSet<&String>,
    same: &BTreeSet<&String>,
    redactor: &Redactor,
) -> String {
    let covers = |parts: &[&str], leaf: &str| {
        let mut theirs = leaf.split('/');
        parts.iter().all(|part| theirs.next().is_some_and(|theirs| *part == "*" || *part == theirs))
    };
    let is_index = |part: &str| part.parse::<usize>().is_ok();
    let mut parts: Vec<_> = pointer.split('/').collect();
    for place in 1..parts.len() {
        let (part, next) = (parts[place], parts.get(place + 1).copied());
        let mut wider = parts.clone();
        wider[place] = "*";
        // One place in a list of values may be a column, and its neighbours may come later.
        let is_row = next.is_some_and(|next| !is_index(next) || part != "0")
            || varied.iter().filter(|leaf| covers(&wider, leaf)).count()
                > varied.iter().filter(|leaf| covers(&parts, leaf)).count();
        let may_widen = if is_index(part) { is_row } else { redactor.is_stored(part) };
        if may_widen && !same.iter().any(|leaf| covers(&wider, leaf)) {
            parts = wider;
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answers::Patterns;
    use crate::process::Placeholders;

    /// In the JSON, `NOW` stands for a number that varies.
    fn proposed(json: &str) -> Variation {
        let patterns = Patterns::new(&[], &[], None, &[]).unwrap();
        let [once, then] = ["17", "23"].map(|now| {
            let value = serde_json::from_str(&json.replace("NOW", now)).unwrap();
            Outcome::Answered(Answer::Fields(patterns.fields(&value, &Placeholders::default())))
        });
        Variation::between(&once, &then, &Redactor::default())
    }

    #[test]
    fn a_pointer_covers_every_row_and_no_other_column() {
        for (json, ignored) in [
            (r#"[[1, "a", NOW], [2, "b", NOW]]"#, "/*/2"),
            (r#"[[NOW, 5], [6, 7]]"#, "/0/0"),
            (r#"[NOW]"#, "/0"),
            (r#"{"rows": [{"id": 1, "age": NOW}]}"#, "/rows/*/age"),
            (r#"{"id": "request-NOW", "n": 1}"#, "/id"),
        ] {
            assert_eq!(
                proposed(json),
                Variation { ignore: vec![ignored.into()], mask: Vec::new() }
            );
        }
    }

    #[test]
    fn a_text_that_also_holds_data_is_masked_and_not_ignored() {
        let Variation { ignore, mask } = proposed(r#"{"text": "2 notes in NOW ms"}"#);
        assert!(ignore.is_empty() && mask[0].starts_with(r"\bin (?<hide>"), "{mask:?}");
    }
}
