//! Private folders that hold a copy of a state, and what their files hold.

mod contents;
mod folder;
mod recovered;
mod tables;

pub use folder::Scratch;
pub use recovered::{FileCopies, Recovered, broken_invariants};
pub use tables::{TableChange, TableChanges, table_changes, tables_read};
