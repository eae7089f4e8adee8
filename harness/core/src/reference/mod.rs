//! The right answers: those of the program itself, undisturbed.

mod expectations;

pub use expectations::{CleanCopies, States};
