//! The runner and the explorers. This crate is internal: `staleproof` is its public face, and
//! re-exports the types that users need.

pub mod answers;
pub mod backend;
pub mod catalogue;
pub mod contract;
pub mod database;
pub mod driver;
pub mod error;
pub mod evidence;
pub mod explore;
pub mod files;
pub mod halt;
pub mod image;
pub mod input;
pub mod other_files;
pub mod preflight;
pub mod probe;
pub mod process;
pub mod reader;
pub mod redact;
pub mod reference;
pub mod render;
pub mod report;
pub mod run;
pub mod scenario;
pub mod schedule;
pub mod scratch;
pub mod setup;
pub mod source;
pub mod sql;
pub mod temporary;
pub mod text;
pub mod workload;

pub use catalogue::Fault;
pub use contract::Contract;
pub use database::Database;
pub use error::{Error, Result};
pub use reader::{Backend, Reader, ReaderError};
pub use staleproof_intercept::Role;
pub use staleproof_model::ErrorKind;
