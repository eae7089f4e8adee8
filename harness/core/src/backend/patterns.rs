//! How to read what a program gives: which parts vary by themselves, and what its errors mean.

use super::Places;
use regex::{Regex, RegexSet};
use serde_json::Value;
use staleproof_model::ErrorKind;
use std::collections::BTreeMap;

const SQLITE_BUSY: [&str; 1] = [r"(?i)\blocked\b|\bbusy\b|SQLITE_BUSY|locking protocol"];

#[derive(Clone, Debug)]
pub struct Patterns {
    masks: Vec<Regex>,
    /// JSON pointers, in which `*` stands for any one key or index.
    ignore: RegexSet,
    busy: RegexSet,
    busy_is_own: bool,
    refused: RegexSet,
}

impl Patterns {
    pub fn new(
        masks: &[String],
        ignore: &[String],
        busy: Option<&[String]>,
        refused: &[String],
    ) -> Result<Self, String> {
        let wrong = |key: &'static str| move |error| format!("`{key}`: {error}");
        if let Some(pointer) = ignore.iter().find(|pointer| !pointer.starts_with('/')) {
            return Err(format!(
                "`ignore` takes JSON pointers, which begin with a slash, not {pointer:?}"
            ));
        }
        let part = |part| if part == "*" { "[^/]*".into() } else { regex::escape(part) };
        let pointers = ignore
            .iter()
            .map(|it| format!("^{}$", it.split('/').map(part).collect::<Vec<_>>().join("/")));
        let masks = masks.iter().map(|mask| Regex::new(mask).map_err(wrong("mask")));
        Ok(Patterns {
            masks: masks.collect::<Result<_, _>>()?,
            ignore: RegexSet::new(pointers).map_err(wrong("ignore"))?,
            busy: busy
                .map_or_else(|| RegexSet::new(SQLITE_BUSY), RegexSet::new)
                .map_err(wrong("busy"))?,
            busy_is_own: busy.is_some(),
            refused: RegexSet::new(refused).map_err(wrong("refused"))?,
        })
    }

    pub fn ignores_anything(&self) -> bool {
        !self.ignore.is_empty()
    }

    /// Removes what differs between copies of one state: paths, and what the user masks.
    pub fn steady(&self, text: &str, places: &Places) -> String {
        let mut text = places.hide(text);
        for mask in &self.masks {
            let (mut masked, mut end) = (String::new(), 0);
            for part in hidden_parts(mask, &text) {
                masked.extend([&text[end..part.start], "{masked}"]);
                end = part.end;
            }
            text = masked + &text[end..];
        }
        text
    }

    /// The value's leaves by pointer. Text that holds a JSON object or list counts as that value,
    /// and `ignore` may name its parts from its own root too.
    pub fn fields(&self, value: &Value, places: &Places) -> BTreeMap<String, String> {
        let (mut fields, mut pending) = (BTreeMap::new(), vec![(String::new(), 0, value.clone())]);
        while let Some((pointer, root, value)) = pending.pop() {
            let mut descend = |key: &str, value| {
                let key = self.steady(key, places).replace('~', "~0").replace('/', "~1");
                let root = if pointer == "/structuredContent" { pointer.len() } else { root };
                pending.push((format!("{pointer}/{key}"), root, value));
            };
            match value {
                _ if self.ignore.is_match(&pointer) || self.ignore.is_match(&pointer[root..]) => {}
                Value::Object(all) if !all.is_empty() => {
                    all.into_iter().for_each(|(key, value)| descend(&key, value))
                }
                Value::Array(all) if !all.is_empty() => all
                    .into_iter()
                    .enumerate()
                    .for_each(|(index, value)| descend(&index.to_string(), value)),
                Value::String(text) => match embedded(&text) {
                    Some(inner) => pending.push((pointer.clone(), pointer.len(), inner)),
                    None => drop(
                        fields.insert(pointer, Value::from(self.steady(&text, places)).to_string()),
                    ),
                },
                leaf => drop(fields.insert(pointer, self.steady(&leaf.to_string(), places))),
            }
        }
        fields
    }

    pub fn classify(&self, errors: &str) -> ErrorKind {
        if self.refused.is_match(errors) {
            ErrorKind::Refused
        } else if self.busy.is_match(errors) {
            ErrorKind::Busy
        } else {
            ErrorKind::Other
        }
    }

    /// Some servers report errors as answers. Only the user's own patterns can tell those.
    pub fn classify_answer(&self, answer: &str) -> Option<ErrorKind> {
        Some(self.classify(answer)).filter(|kind| {
            *kind == ErrorKind::Refused || (*kind == ErrorKind::Busy && self.busy_is_own)
        })
    }
}

/// Each match of a mask, or its group `hide` if it has one.
pub fn hidden_parts(mask: &Regex, text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    mask.captures_iter(text).filter_map(|found| Some(found.name("hide").or(found.get(0))?.range()))
}

fn embedded(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn ignored_parts_are_left_out_at_any_depth_and_inside_text() {
        let ignore = ["/took", "/rows/*/age"].map(String::from);
        let patterns = Patterns::new(&[r"at \d+".into()], &ignore, None, &[]).unwrap();
        let value = json!({ "took": 1, "a/b": [], "rows": [{ "age": 3, "name": "at 12" }], "text": r#"{"took": 2, "n": 5}"# });
        let fields: Vec<_> = patterns
            .fields(&value, &Places::default())
            .into_iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        assert_eq!(fields, ["/a~1b=[]", "/rows/0/name=\"{masked}\"", "/text/n=5"]);
    }
}
