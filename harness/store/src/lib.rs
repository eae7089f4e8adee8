//! An exact-vector store on SQLite, with a read-only reader that stays fresh and creates no file.
//!
//! ```
//! use staleproof_store::{Reader, Record, Writer};
//!
//! # let folder = tempfile::tempdir()?;
//! let mut writer = Writer::open(folder.path())?;
//! writer.create_collection("notes")?;
//! writer.add("notes", &[Record::new("a", "alpha", [1.0, 0.0])])?;
//!
//! let notes = Reader::open(folder.path())?.collection("notes");
//! writer.add("notes", &[Record::new("b", "bravo", [0.0, 1.0])])?;
//! assert_eq!(notes.nearest(&[0.0, 1.0], 1)?[0].record.text, "bravo");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The file format is that of MemPalace's `sqlite_exact` backend.

#![warn(missing_docs)]

mod codes;
mod error;
mod filter;
#[cfg(feature = "harness")]
mod harness;
mod kernel;
mod matrix;
mod metadata;
mod read;
mod record;
mod tables;
mod write;

pub use error::{Error, Result};
pub use filter::{Filter, Selection};
pub use metadata::Metadata;
pub use read::{Collection, Options, Reader, Strategy};
pub use record::{Change, CollectionInfo, Hit, Match, Record, Update};
pub use rusqlite;
pub use write::Writer;

/// What test harnesses hook into and observe. Not covered by the compatibility promise.
#[doc(hidden)]
pub mod testing {
    pub use crate::read::{FileStat, Inspection, SharedLock, Signature, has_moved, read_only_uri};
    pub use crate::write::SCHEMA;
}

/// The name of the database inside a store's folder.
pub const FILE_NAME: &str = "sqlite_exact.sqlite3";

#[cfg(doctest)]
#[doc = include_str!("../../../docs/store.md")]
struct Manual;
