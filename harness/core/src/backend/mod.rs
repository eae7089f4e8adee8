//! What is tested, as a backend file or the Rust API describes it.

mod file;
mod spec;
mod writers;
mod writes;

pub use file::{describe, load};
pub use spec::BackendSpec;
pub use writers::WriterKind;
pub use writes::{How, NamedWrite};
