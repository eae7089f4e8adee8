//! The right answers: those of the program itself, undisturbed.

mod expectations;
mod replay;

pub use expectations::{CleanCopies, Due, States};
pub use replay::Reference;
