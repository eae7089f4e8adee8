//! Numbers kept as they were written: integers of any size, floats, NaN and the infinities.

use serde_json::Value;
use std::cmp::Ordering;

/// `==` compares the spelling; [`Number::order`] compares the value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Number(String);

impl Number {
    pub fn parse(literal: &str) -> Option<Self> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let unsigned = literal.strip_prefix('-').unwrap_or(literal);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let is_decimal = digits(whole)
            && (whole == "0" || !whole.starts_with('0'))
            && digits(fraction)
            && digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
        (is_decimal || literal == "NaN" || unsigned == "Infinity").then(|| Number(literal.into()))
    }

    pub fn literal(&self) -> &str {
        &self.0
    }

    /// The sign and digits, if this is written as an integer.
    pub fn integer(&self) -> Option<&str> {
        let is_integer = self.0.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
        is_integer.then(|| without_negative_zero(&self.0))
    }

    /// The nearest float.
    pub fn real(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    /// Beyond 64 bits an integer becomes a float, and what is not finite becomes null.
    pub fn view(&self) -> Value {
        let integer = self.integer().and_then(|digits| digits.parse().ok());
        let fitting = integer.and_then(serde_json::Number::from_i128);
        fitting.map_or_else(|| self.real().into(), Value::Number)
    }

    /// Rounds neither side. NaN has no order.
    pub fn order(&self, other: &Number) -> Option<Ordering> {
        match (self.integer(), other.integer()) {
            (Some(left), Some(right)) => Some(order_integers(left, right)),
            (Some(left), None) => order_mixed(left, other.real()),
            (None, Some(right)) => order_mixed(right, self.real()).map(Ordering::reverse),
            (None, None) => self.real().partial_cmp(&other.real()),
        }
    }
}

impl From<&serde_json::Number> for Number {
    fn from(number: &serde_json::Number) -> Self {
        Number(number.to_string())
    }
}

impl From<bool> for Number {
    fn from(truth: bool) -> Self {
        Number(u8::from(truth).to_string())
    }
}

fn without_negative_zero(integer: &str) -> &str {
    if integer == "-0" { "0" } else { integer }
}

fn order_integers(left: &str, right: &str) -> Ordering {
    let by_size = (left.len(), left).cmp(&(right.len(), right));
    match (left.starts_with('-'), right.starts_with('-')) {
        (false, false) => by_size,
        (true, true) => by_size.reverse(),
        (true, false) => Ordering::Less,
        (false, true) => Ordering::Greater,
    }
}

fn order_mixed(integer: &str, real: f64) -> Option<Ordering> {
    if !real.is_finite() {
        return 0.0.partial_cmp(&real);
    }
    // With a precision given, Rust prints every digit of a float.
    let whole = format!("{:.0}", real.trunc());
    let by_whole = order_integers(integer, without_negative_zero(&whole));
    Some(by_whole.then(0.0.partial_cmp(&real.fract())?))
}
