//! A finished run in words.

mod answers;
pub mod describe;
pub mod race;
mod recovery;
pub mod trace;
