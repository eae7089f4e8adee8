//! The values behind `{env:NAME}`, and those of sessions. No output shows one.

use super::query::HIDDEN;
use crate::error::{Doing, Error, Result};
use crate::input::read_text;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

/// Beside the backend file. Only its owner may enter it, and git ignores it.
pub const PRIVATE_FOLDER: &str = ".staleproof";
const FILE: &str = "secrets.toml";
/// A shorter one would match parts of the data.
pub const MIN_LENGTH: usize = 4;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{env:(\w+)\}").expect("a valid pattern"));

/// Whatever is printed may hold a secret, so these are known to the whole process.
static GIVEN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());
static OF_SESSIONS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// By name.
#[derive(Clone, Default)]
pub struct Secrets(Arc<BTreeMap<String, String>>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// For a path, a query or a form.
pub fn url_encoded(value: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
    utf8_percent_encode(value, ESCAPED).to_string()
}

/// For the inside of a JSON string.
pub fn json_encoded(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].into()
}

fn stored(folder: &Path) -> Result<BTreeMap<String, String>> {
    let path = folder.join(PRIVATE_FOLDER).join(FILE);
    if !path.exists() {
        return Ok(BTreeMap::new());
    }
    // The parser's own message would quote the line.
    toml::from_str(&read_text(&path)?).map_err(|_| {
        Error::Usage(format!("each line of {} must be NAME = \"value\"", path.display()))
    })
}

/// Makes it if it is missing.
pub fn private_folder(folder: &Path) -> Result<PathBuf> {
    let private = folder.join(PRIVATE_FOLDER);
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&private);
    made.and_then(|()| std::fs::write(private.join(".gitignore"), "*\n"))
        .doing("write", &private)?;
    Ok(private)
}

impl Secrets {
    /// Those that `text` names: from `drafted`, or else from the environment, or else from the
    /// private file in `folder`.
    pub fn named_in(text: &str, folder: &Path, drafted: &BTreeMap<String, String>) -> Result<Self> {
        let mut values = BTreeMap::new();
        for found in REFERENCE.captures_iter(text) {
            let name = &found[1];
            let value = match drafted.get(name).cloned().or_else(|| std::env::var(name).ok()) {
                Some(value) => value,
                None => stored(folder)?.remove(name).ok_or_else(|| {
                    Error::Usage(format!(
                        "{{env:{name}}} has no value; set the variable {name}, or add it to {PRIVATE_FOLDER}/{FILE}"
                    ))
                })?,
            };
            remember(&GIVEN, &value);
            values.insert(name.into(), value);
        }
        Ok(Secrets(Arc::new(values)))
    }

    pub fn fill(&self, text: &str, encode: fn(&str) -> String) -> String {
        let value =
            |found: &Captures| self.0.get(&found[1]).map_or(found[0].into(), |it| encode(it));
        REFERENCE.replace_all(text, value).into()
    }

    /// Adds to the private file in `folder`, and returns its path within that.
    pub fn save(values: &BTreeMap<String, String>, folder: &Path) -> Result<String> {
        let mut all = stored(folder)?;
        all.extend(values.clone());
        let private = private_folder(folder)?;
        let (path, text) = (private.join(FILE), toml::to_string(&all).doing("write", FILE)?);
        // Only its owner can read a temporary file.
        let file = tempfile::NamedTempFile::new_in(&private).doing("write", &path)?;
        std::fs::write(&file, text).doing("write", &path)?;
        file.persist(&path).doing("write", &path)?;
        Ok(format!("{PRIVATE_FOLDER}/{FILE}"))
    }
}

fn remember(known: &RwLock<BTreeSet<String>>, value: &str) {
    if value.len() >= MIN_LENGTH {
        let forms = [value.into(), url_encoded(value), json_encoded(value)];
        known.write().unwrap_or_else(PoisonError::into_inner).extend(forms);
    }
}

pub fn remember_session_value(value: &str) {
    remember(&OF_SESSIONS, value);
}

fn hide(known: &RwLock<BTreeSet<String>>, text: String) -> String {
    let known = known.read().unwrap_or_else(PoisonError::into_inner);
    let mut present: Vec<_> = known.iter().filter(|secret| text.contains(*secret)).collect();
    present.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    present.into_iter().fold(text, |text, secret| text.replace(secret, HIDDEN))
}

/// Without the values of `{env:NAME}`.
pub fn hide_given(text: String) -> String {
    hide(&GIVEN, text)
}

/// Also without the cookies and tokens of any session so far.
pub fn hide_all(text: String) -> String {
    hide(&OF_SESSIONS, hide_given(text))
}
