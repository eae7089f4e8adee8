//! How the harness's writer turns changes into writes on a subject's database.

mod statements;

pub use statements::Statements;

use crate::actor::WriterOutcome;
use crate::backend::Database;
use rusqlite::Connection;
use staleproof_model::Change;

pub trait Workload: Sync {
    /// Unique. A helper process is told by it which workload to play; see `become_helper`.
    fn name(&self) -> &'static str;

    fn attach(&self, database: &Database, connection: Connection) -> Box<dyn Session>;
}

/// One writer's connection. The harness begins and ends its transactions.
pub trait Session: Send {
    fn connection(&self) -> &Connection;

    /// With `bare`, leaves out whatever would tell readers of the change.
    fn apply(&mut self, changes: &[Change], bare: bool) -> Result<(), WriterOutcome>;
}
