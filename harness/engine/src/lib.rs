//! Finds stale and torn reads, lost updates, locking errors and broken migrations in programs that
//! use SQLite.
//!
//! Implement [`Backend`] for your reader and gate it in a test:
//!
//! ```
#![doc = include_str!("../examples/gate.rs")]
//! ```
//!
//! One build can hold only one SQLite, so use the [`rusqlite`] that this crate re-exports, or the
//! same version. The harness pauses a reader through that SQLite's default VFS and through
//! [`probe`]. It tells you which faults could not reach a reader that uses neither.
//!
//! The `staleproof` command is built on this crate alone. [`Harness::load`] takes whatever its
//! `--backend` does, and each of its subcommands is a method or a function here.
#![warn(missing_docs)]

mod adopt;
mod backends;
mod cause;
mod finding;
mod harness;
mod init;
mod output;
mod pin;
mod replay;
mod report;
mod schedule;

pub use adopt::{adopt, adopt_cause};
pub use backends::{planted, serve, situations};
pub use cause::Cause;
pub use finding::Finding;
pub use harness::Harness;
pub use init::{Language, Scaffold};
pub use report::{Progress, Report};
pub use schedule::Schedule;
pub use staleproof_core::report::Verdict;
pub use staleproof_core::{
    Backend, Contract, Database, Error, Fault, Reader, ReaderError, Result, probe,
};
pub use staleproof_model::{Answer, ErrorKind, Found, Kind, Read, ReadKind};
pub use {proptest, rusqlite};
