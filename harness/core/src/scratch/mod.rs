//! Private folders that hold a copy of a state, and what their files hold.

mod contents;
mod folder;
mod recovered;
mod schema;
mod tables;

pub use folder::Scratch;
pub use recovered::{FileCopies, Recovered, broken_invariants};
pub use schema::{Schema, schema};
pub use tables::{TableChange, TableChanges, first_rows, table_changes, tables_read};
