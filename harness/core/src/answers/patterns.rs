//! How to read what a program gives: which parts vary by themselves, and what its errors mean.

use crate::process::Placeholders;
use regex::{Regex, RegexSet};
use serde_json::Value;
use staleproof_model::ErrorKind;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// SQLite's own words for a lock that it could not get, and the names of those result codes.
static SQLITE_BUSY: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "(?i:database (table |schema )?is locked|locking protocol)|SQLITE_(BUSY|LOCKED|PROTOCOL)";
    Regex::new(words).expect("a valid pattern")
});
/// A frame of a Python traceback, with the line of source below it.
static SOURCE_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^ +File ".*", line \d+.*(\n {4}.*)*"#).expect("a valid pattern")
});

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    masks: Vec<Regex>,
    /// JSON pointers, in which `*` stands for any one key or index.
    ignore: RegexSet,
    /// In the place of SQLite's words.
    busy: Option<RegexSet>,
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
            busy: busy.map(RegexSet::new).transpose().map_err(wrong("busy"))?,
            refused: RegexSet::new(refused).map_err(wrong("refused"))?,
        })
    }

    pub fn ignores_anything(&self) -> bool {
        !self.ignore.is_empty()
    }

    /// Removes what differs between copies of one state: paths, and what the user masks.
    pub fn steady(&self, text: &str, placeholders: &Placeholders) -> String {
        let mut text = placeholders.hide(text);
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
    pub fn fields(&self, value: &Value, placeholders: &Placeholders) -> BTreeMap<String, String> {
        let (mut fields, mut pending) = (BTreeMap::new(), vec![(String::new(), 0, value.clone())]);
        while let Some((pointer, root, value)) = pending.pop() {
            let mut descend = |key: &str, value| {
                let key = self.steady(key, placeholders).replace('~', "~0").replace('/', "~1");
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
                Value::String(text) => match embedded(&pointer, &text) {
                    Some(inner) => pending.push((pointer.clone(), pointer.len(), inner)),
                    None => drop(fields.insert(
                        pointer,
                        Value::from(self.steady(&text, placeholders)).to_string(),
                    )),
                },
                leaf => drop(fields.insert(pointer, self.steady(&leaf.to_string(), placeholders))),
            }
        }
        fields
    }

    pub fn classify(&self, errors: &str) -> ErrorKind {
        match self.classify_answer(errors) {
            Some(kind) => kind,
            None if self.busy.is_none() && busy_phrases(errors) > 0 => ErrorKind::Busy,
            None => ErrorKind::Other,
        }
    }

    /// Some servers report errors as answers. The user's own patterns tell those at once.
    pub fn classify_answer(&self, answer: &str) -> Option<ErrorKind> {
        if self.refused.is_match(answer) {
            Some(ErrorKind::Refused)
        } else if self.busy.as_ref().is_some_and(|busy| busy.is_match(answer)) {
            Some(ErrorKind::Busy)
        } else {
            None
        }
    }
}

/// How often the text says that SQLite was busy.
pub fn busy_phrases(text: &str) -> usize {
    SQLITE_BUSY.find_iter(&SOURCE_LINE.replace_all(text, "")).count()
}

/// Each match of a mask, or its group `hide` if it has one.
pub fn hidden_parts(mask: &Regex, text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    mask.captures_iter(text).filter_map(|found| Some(found.name("hide").or(found.get(0))?.range()))
}

fn embedded(pointer: &str, text: &str) -> Option<Value> {
    // A cursor is opaque, whatever it looks like.
    if pointer == "/nextCursor" {
        return None;
    }
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_sqlites_own_words_mean_busy() {
        let patterns = Patterns::new(&[], &[], None, &[]).unwrap();
        let frame =
            "  File \"a.py\", line 3, in f\n    retry_if('database is locked', rows[key])\n";
        for (errors, kind) in [
            ("sqlite3.OperationalError: database is locked", ErrorKind::Busy),
            ("code: 'SQLITE_BUSY_SNAPSHOT'", ErrorKind::Busy),
            (&format!("{frame}OperationalError: database table is locked"), ErrorKind::Busy),
            (&format!("{frame}KeyError: 3"), ErrorKind::Other),
            ("The console is locked. See /srv/busy/app.py", ErrorKind::Other),
        ] {
            assert_eq!(patterns.classify(errors), kind, "{errors}");
        }
    }

    #[test]
    fn ignored_parts_are_left_out_at_any_depth_and_inside_text() {
        let ignore = ["/took", "/rows/*/age"].map(String::from);
        let patterns = Patterns::new(&[r"at \d+".into()], &ignore, None, &[]).unwrap();
        let value = json!({ "took": 1, "a/b": [], "rows": [{ "age": 3, "name": "at 12" }], "text": r#"{"took": 2, "n": 5}"# });
        let fields: Vec<_> = patterns
            .fields(&value, &Placeholders::default())
            .into_iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        assert_eq!(fields, ["/a~1b=[]", "/rows/0/name=\"{masked}\"", "/text/n=5"]);
    }
}
