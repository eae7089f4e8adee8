//! Keeps passwords and tokens out of a drafted backend file.

use regex::Regex;
use staleproof_core::text::pattern;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// By the names that stand for them as `{env:NAME}`.
#[derive(Clone, Default)]
pub struct Credentials(pub BTreeMap<String, String>);

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+"));
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"passw|passphrase|\b(pass|pwd?)\b"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"token|secret|csrf|xsrf|nonce|cookie|credential|signature|session|(api|access|private) ?key|\b(auth|authorization|authentication|jwt|otp|pin|sid|sig)\b",
    )
});
static JSON_WEB_TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^eyJ[\w-]+\.[\w-]+\.[\w-]*$"));
/// What a key looks like, as opposed to the name of a setting.
static RANDOM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w+/=.-]{16,}$"));

/// Of a name in any style, in lower case.
pub fn words(name: &str) -> Vec<String> {
    WORD.find_iter(name).map(|word| word.as_str().to_lowercase()).collect()
}

pub fn is_password(name: &str) -> bool {
    PASSWORD.is_match(&words(name).join(" "))
}

pub fn is_credential(name: &str, value: &str) -> bool {
    let words = words(name);
    let is_key = words.last().is_some_and(|last| last == "key") && RANDOM.is_match(value);
    let is_named_so = is_password(name) || TOKEN.is_match(&words.join(" "));
    !value.is_empty() && (is_named_so || is_key || JSON_WEB_TOKEN.is_match(value))
}

/// Whether this part of a URL's path is a token. An id may look random too, so it takes a name
/// before it, or the length and the mixed case of a key.
pub fn is_token_in_path(previous: &str, part: &str) -> bool {
    const KEY_LENGTH: usize = 32;
    let has = |test: fn(&u8) -> bool| part.as_bytes().iter().any(test);
    let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_random = RANDOM.is_match(part) && has(u8::is_ascii_digit);
    JSON_WEB_TOKEN.is_match(part)
        || (is_random && (is_credential(previous, part) || (is_mixed && part.len() >= KEY_LENGTH)))
}

/// The scheme of an `Authorization` header with its space, if it has one, and the rest.
pub fn split_scheme<'a>(name: &str, value: &'a str) -> (&'a str, &'a str) {
    let space = value.find(' ').filter(|_| name.to_lowercase().ends_with("authorization"));
    value.split_at(space.map_or(0, |space| space + 1))
}

impl Credentials {
    /// Returns the placeholder that stands for the value.
    pub fn keep(&mut self, field: &str, value: &str) -> String {
        if value.contains("{env:") {
            return value.into();
        }
        let stem = format!("STALEPROOF_{}", words(field).join("_").to_uppercase());
        let mut names =
            (1..).map(|count| if count == 1 { stem.clone() } else { format!("{stem}_{count}") });
        let is_free = |name: &String| self.0.get(name).is_none_or(|known| known == value);
        let name = names.find(is_free).expect("there is no end of numbers");
        self.0.insert(name.clone(), value.into());
        format!("{{env:{name}}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_told_by_whole_words_or_by_its_form() {
        for name in
            ["password2", "newPassword", "X-API-Key", "csrfmiddlewaretoken", "Authorization"]
        {
            assert!(is_credential(name, "x"), "{name}");
        }
        for name in ["author", "shipping", "passenger", "key", "design"] {
            assert!(!is_credential(name, "x"), "{name}");
        }
        assert!(
            is_credential("key", "8f14e45fceea167a5a36") && is_credential("t", "eyJh.eyJi.c2ln")
        );
    }

    #[test]
    fn a_token_in_a_path_is_told_from_an_id_and_a_slug() {
        let id = "8f14e45f-ceea-167a-5a36-dedd4bea2543";
        assert!(is_token_in_path("reset-password", id));
        assert!(is_token_in_path("hooks", "q3ZkT9xWm2LbV7cRj5NfY8sHd4GpA6eU"));
        assert!(!is_token_in_path("orders", id));
        assert!(!is_token_in_path("auth", "forgot-my-password-again"));
    }

    #[test]
    fn two_values_of_one_field_get_two_names() {
        let mut kept = Credentials::default();
        let names = ["a", "b", "a"].map(|value| kept.keep("X-Token", value));
        assert_eq!(names[..2], ["{env:STALEPROOF_X_TOKEN}", "{env:STALEPROOF_X_TOKEN_2}"]);
        assert_eq!(names[0], names[2]);
    }
}
