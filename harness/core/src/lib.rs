//! The runner and the explorers. This crate is internal: `staleproof` is its public face, and
//! re-exports the types that users need.

pub mod backend;
pub mod contract;
pub mod driver;
pub mod error;
pub mod evidence;
pub mod expectations;
pub mod explore;
pub mod halt;
pub mod image;
pub mod probe;
pub mod process;
pub mod redact;
pub mod render;
pub mod report;
pub mod run;
pub mod schedule;
pub mod setup;
pub mod source;
pub mod sql;
pub mod text;
pub mod workload;

pub use backend::{Backend, Database, Reader, ReaderError};
pub use contract::{Contract, Fault};
pub use error::{Error, Result};
pub use staleproof_model::ErrorKind;
