//! The parameters of drafted SQL, whose literals and names come from the user's database.

use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Quoted text is matched whole, so that nothing inside it is taken for a parameter.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|:\w+"#).expect("a valid pattern"));

/// Puts each value in the place of its parameter.
pub fn filled(sql: &str, values: &[(&str, &str)]) -> String {
    let fill = |token: &Captures| {
        let value = values.iter().find(|(parameter, _)| *parameter == &token[0]);
        value.map_or(&token[0], |(_, value)| value).to_owned()
    };
    TOKEN.replace_all(sql, fill).into()
}

pub fn uses(sql: &str, parameter: &str) -> bool {
    TOKEN.find_iter(sql).any(|token| token.as_str() == parameter)
}
