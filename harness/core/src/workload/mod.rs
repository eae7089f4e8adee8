//! Which writes a backend has, and how the harness's writer makes them.

mod named;
mod outcome;
mod statements;

pub use named::run_named;
pub use outcome::WriterOutcome;
pub use statements::Statements;

use crate::database::Database;
use rusqlite::Connection;
use staleproof_model::Change;

pub trait Workload: Sync {
    /// Unique. A helper process is told by it which workload to play; see `become_helper`.
    fn name(&self) -> &'static str;

    /// Whether it can put rows at all.
    fn has_rows(&self, _: &Database) -> bool {
        true
    }

    /// If not, the data is append-only.
    fn deletes(&self, _: &Database) -> bool {
        true
    }

    fn attach(&self, database: &Database, connection: Connection) -> Box<dyn Session>;
}

/// One writer's connection. The harness begins and ends its transactions.
pub trait Session: Send {
    fn connection(&self) -> &Connection;

    /// With `bare`, leaves out whatever would tell readers of the change.
    fn apply(&mut self, changes: &[Change], bare: bool) -> Result<(), WriterOutcome>;
}
