//! A finished run in words.

pub mod describe;
mod race;
mod recovery;
pub mod trace;
