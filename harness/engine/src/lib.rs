//! Finds stale and torn reads in programs that read a SQLite database while something else
//! writes it.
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

mod actor;
mod backend;
mod contract;
mod error;
mod explore;
mod halt;
mod harness;
mod planted;
pub mod probe;
mod report;
mod run;
mod schedule;
mod sql;
mod text;

pub use backend::{Backend, Database, Reader, ReaderError};
pub use contract::{Contract, Fault};
pub use error::{Error, Result};
pub use harness::{Harness, Report};
pub use report::{Finding, Verdict};
pub use schedule::Schedule;
pub use staleproof_model::{Answer, ErrorKind, Found, Kind, Read, ReadKind};
pub use {proptest, rusqlite};

/// What the command line, the tests and the benchmarks use. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::actor::protocol::{parse_reply, serve};
    pub use crate::backend::{Program, Subject, load};
    pub use crate::error::Doing;
    pub use crate::explore::*;
    pub use crate::halt::Halt;
    pub use crate::planted::{CONTROLS, PLANTED, built_in_backend};
    pub use crate::report::*;
    pub use crate::run::account::*;
    pub use crate::run::{Ending, Lab, Line, Part, Rig, Run, Situation, copy_consistently};
    pub use crate::schedule::*;
    pub use crate::sql::connect;
    pub use crate::text::{excerpt, inert, plural, read_text, suggest};
}
