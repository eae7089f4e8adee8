//! A finished run in words.

pub mod describe;
mod race;
pub mod trace;
