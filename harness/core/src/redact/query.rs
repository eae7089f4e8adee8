//! Secrets in a request's query string and headers.

use regex::Regex;
use std::sync::LazyLock;

/// Stands for a secret.
pub const HIDDEN: &str = "...";

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "token|key|secret|pass|pwd|auth|sig|sess|sid|code|cred|jwt|cookie|otp|pin|hash|nonce";
    Regex::new(&format!("(?i){words}")).expect("a valid pattern")
});
/// A short number, or a few ordinary words.
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\d{0,4}|\{\w+\}|[a-z]{1,12}(([ +,._-]|%20)[a-z]{1,12}){0,3})$")
        .expect("a valid pattern")
});

/// Any value may be a secret, unless both it and its name are plain.
pub fn is_secret(name: &str, value: &str) -> bool {
    !value.is_empty() && (is_secret_name(name) || !PLAIN_VALUE.is_match(value))
}

pub fn is_secret_name(name: &str) -> bool {
    SECRET_NAME.is_match(name)
}

/// Each name with its value. A parameter that is only a value has an empty name.
pub fn parameters(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let query = path.split_once('?').map(|(_, query)| query.split('&'));
    query
        .into_iter()
        .flatten()
        .map(|parameter| parameter.split_once('=').unwrap_or(("", parameter)))
}

/// The path as outputs show it.
pub fn without_secrets(path: &str) -> String {
    let Some((start, _)) = path.split_once('?') else { return path.into() };
    let shown = parameters(path).map(|(name, value)| {
        let value = if is_secret(name, value) { HIDDEN } else { value };
        if name.is_empty() { value.into() } else { format!("{name}={value}") }
    });
    format!("{start}?{}", shown.collect::<Vec<_>>().join("&"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_plain_values_under_plain_names_are_shown() {
        for (path, shown) in [
            ("/a/7", "/a/7"),
            ("/s?q=green+tea&page=2&all", "/s?q=green+tea&page=2&all"),
            ("/s?api_key=tea&t=Zx81k&id=123456", "/s?api_key=...&t=...&id=..."),
            ("/s?9f8e7d", "/s?..."),
        ] {
            assert_eq!(super::without_secrets(path), shown);
        }
    }
}
