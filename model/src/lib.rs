//! What a correct reader may answer, as pure functions of a [`History`].
//!
//! Nothing here touches a file, a clock or SQLite, and no ranking or filtering code is shared
//! with a reader under test: a shared bug would cancel out. This crate is internal to
//! `staleproof`, which re-exports the types its users need.

mod excuses;
mod expectations;
mod expected;
mod freshness;
mod history;
mod invariants;
mod locking;
mod oracle;
mod read;
mod recovery;
mod rules;
mod serial;
mod table;
mod verb;
mod violation;

pub use excuses::Excuses;
pub use expectations::{Expectations, OwnModel, RowModel};
pub use expected::{
    DISTANCE_TOLERANCE, Ranking, agrees, expected, found, same_rows, same_sequence,
};
pub use freshness::Placement;
pub use history::{
    Call, Effect, Fate, History, Lag, Outcome, Request, State, StateId, Tick, Touch, Waits,
};
pub use locking::LockFailure;
pub use oracle::{Judgement, judge};
pub use read::{Answer, ErrorKind, Found, Read, ReadError, ReadKind};
pub use recovery::{Demand, first_difference};
pub use rules::Rules;
pub use serial::{Mismatch, Noise, RacedWrite, ReplyRule, Visible, compare, serial_orders};
pub use table::{Change, Row, Table};
pub use verb::{Argument, Parameter, Verb, VerbSyntax};
pub use violation::{Kind, Violation};
