//! What a correct reader may answer, as pure functions of a [`History`].
//!
//! Nothing here touches a file, a clock or SQLite, and no ranking or filtering code is shared
//! with a reader under test: a shared bug would cancel out. This crate is internal to
//! `staleproof`, which re-exports the types its users need.

mod expected;
mod freshness;
mod history;
mod oracle;
mod read;
mod table;
mod violation;
mod witness;

pub use expected::{DISTANCE_TOLERANCE, agrees, expected};
pub use freshness::{NoCommands, Placement, Reference};
pub use history::{Call, Effect, Fate, History, Outcome, Request, State, Tick, Touch};
pub use oracle::{Judgement, Rules, judge};
pub use read::{Answer, ErrorKind, Found, Read, ReadError, ReadKind};
pub use table::{Change, Row, SHELVES, Table};
pub use violation::{Kind, Violation};
pub use witness::Witnesses;
