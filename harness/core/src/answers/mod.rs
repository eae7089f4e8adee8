//! Reads, compares and shows what a program answers.

pub mod difference;
mod json;
mod masks;
mod patterns;
mod variation;

pub use json::as_json;
pub use patterns::{Patterns, busy_phrases};
pub use variation::Variation;

/// The field of an answer that holds its HTTP status, unless that is 200.
pub const STATUS: &str = "status";
