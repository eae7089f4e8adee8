//! Values as Python prints them, which is the text that MemPalace's `$contains` searches.

use super::{Exact, Number};
use std::borrow::Cow;
use std::ops::Range;

/// The powers of ten that Python writes without an exponent.
const PLAIN_EXPONENTS: Range<i32> = -4..16;

impl Exact {
    /// Python's `str`.
    pub fn printed(&self) -> Cow<'_, str> {
        match self {
            Exact::Text(text) => text.into(),
            other => other.represented().into(),
        }
    }

    pub fn is_falsy(&self) -> bool {
        match self {
            Exact::Null => true,
            Exact::Bool(truth) => !truth,
            Exact::Number(number) => number.real() == 0.0,
            Exact::Text(text) => text.is_empty(),
            Exact::List(items) => items.is_empty(),
            Exact::Object(members) => members.is_empty(),
        }
    }

    /// Python's `repr`.
    fn represented(&self) -> String {
        match self {
            Exact::Null => "None".into(),
            Exact::Bool(true) => "True".into(),
            Exact::Bool(false) => "False".into(),
            Exact::Number(value) => number(value),
            Exact::Text(text) => quoted(text),
            Exact::List(items) => {
                format!("[{}]", items.iter().map(Exact::represented).collect::<Vec<_>>().join(", "))
            }
            Exact::Object(members) => {
                let member = |(key, value): (&String, &Exact)| {
                    format!("{}: {}", quoted(key), value.represented())
                };
                format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn number(number: &Number) -> String {
    if let Some(integer) = number.integer() {
        return integer.into();
    }
    let real = number.real();
    let scientific = format!("{real:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse().ok()?))) {
        Some((_, exponent)) if PLAIN_EXPONENTS.contains(&exponent) => format!("{real:?}"),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        // nan, inf and -inf
        None => scientific.to_lowercase(),
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |letter: char| match (letter, u32::from(letter)) {
        ('\\' | '\n' | '\r' | '\t', _) => letter.escape_default().to_string(),
        _ if letter == quote => format!("\\{quote}"),
        _ if is_printable(letter) => letter.to_string(),
        (_, code @ ..=0xff) => format!("\\x{code:02x}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04x}"),
        (_, code) => format!("\\U{code:08x}"),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

/// Rust escapes the same categories as Python, and also a combining mark that starts a string.
fn is_printable(letter: char) -> bool {
    letter.is_ascii_graphic() || format!("a{letter}").escape_debug().count() == 2
}
