//! Small helpers for text that came from outside.

use sha2::{Digest, Sha256};

/// For a pattern in our own source.
pub fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a valid pattern")
}

/// At most `limit` characters on one line, with nothing that a terminal would obey.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut shown = String::new();
    for letter in text.chars().take(limit) {
        match letter {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(letter.escape_default())
            }
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    if text.chars().nth(limit).is_some() {
        shown.push_str("...");
    }
    shown
}

/// A message of any length, cut down to the start of its first lines.
pub fn shortened(message: &str) -> String {
    const MAX_LINES: usize = 20;
    const MAX_LETTERS: usize = 1000;
    let cut = |line: &str| match line.char_indices().nth(MAX_LETTERS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.into(),
    };
    message.lines().take(MAX_LINES).map(cut).collect::<Vec<_>>().join("\n")
}

/// What to say of a wrong reply that is large enough for its size to be the trouble.
pub fn oversize(bytes: usize) -> Option<String> {
    let size = bytes >> 20;
    (size > 0).then(|| format!("The reply holds {size} MiB; the limit for one reply is 64 MiB."))
}

/// The same text, with nothing that a CI system would take for a command of its log.
pub fn inert(text: &str) -> String {
    static COMMAND: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?mR)(^\s*:)(:)|(##\w*)(\[)").expect("a valid pattern")
    });
    COMMAND.replace_all(text, "$1$3 $2$4").into()
}

/// The one lasting copy of a name, so that a kind of read can hold it and still be copied freely.
pub fn intern(name: &str) -> &'static str {
    static NAMES: std::sync::Mutex<std::collections::BTreeSet<&str>> =
        std::sync::Mutex::new(std::collections::BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let known = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
    names.insert(known);
    known
}

/// As one word, such as `1m30s`.
pub fn span(duration: std::time::Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// Up to ten years.
pub fn parse_span(text: &str) -> std::result::Result<std::time::Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if span.as_secs() > 3653 * 24 * 3600 { Err("the limit is ten years".into()) } else { Ok(span) }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names the closest of `choices`, or all of them if none is close.
pub fn suggest(word: &str, choices: &[&str]) -> String {
    let word: String = word.to_lowercase().chars().take(64).collect();
    let distance = |choice: &&&str| strsim::damerau_levenshtein(&word, choice);
    match choices.iter().min_by_key(distance).filter(|best| distance(best) <= 2.min(best.len() - 1))
    {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("choose from {}", choices.join(", ")),
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
