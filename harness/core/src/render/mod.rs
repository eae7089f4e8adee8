//! A finished run in words.

pub mod describe;
pub mod trace;
