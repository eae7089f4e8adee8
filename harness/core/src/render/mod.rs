//! A finished run in words.

pub mod describe;
pub mod difference;
pub mod trace;
