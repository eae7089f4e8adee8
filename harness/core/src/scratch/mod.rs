//! Private folders that hold a copy of a state, and what their files hold.

mod contents;
mod folder;
mod recovered;
mod schema;
mod spares;
mod tables;

pub use folder::Scratch;
pub use recovered::{FileCopies, Recoverable, Recovered, broken_invariants};
pub use schema::{Schema, schema};
pub use spares::Spare;
pub use tables::{TableChange, TableChanges, first_rows, table_changes, tables_read};
