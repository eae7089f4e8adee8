//! The store's own writer, in place of `put`, `delete` and `on_commit`.

use super::{COLLECTION, SHELF, model};
use rusqlite::Connection;
use staleproof_core::Database;
use staleproof_core::process::become_helper;
use staleproof_core::workload::{Session, Workload, WriterOutcome};
use staleproof_model::Change;
use staleproof_store::{Record, Writer};

pub struct StoreWrites;

staleproof_intercept::before_main!(TAKE_OVER, take_over);

extern "C" fn take_over() {
    become_helper(&StoreWrites);
}

impl Workload for StoreWrites {
    fn name(&self) -> &'static str {
        "store"
    }

    fn attach(&self, _: &Database, connection: Connection) -> Box<dyn Session> {
        Box::new(Attached(Writer::on(connection)))
    }
}

struct Attached(Writer);

impl Session for Attached {
    fn connection(&self) -> &Connection {
        self.0.connection()
    }

    fn apply(&mut self, changes: &[Change], bare: bool) -> Result<(), WriterOutcome> {
        let writer = &mut self.0;
        let translate = |change: &Change| match change {
            Change::Put(row) => staleproof_store::Change::Upsert(
                Record::new(&*row.id, &row.text, &*row.vector).with(SHELF, model::shelf(row)),
            ),
            Change::Delete(id) => staleproof_store::Change::Delete(id.to_string()),
        };
        // The store's writer always raises the generation, so a bare commit puts the old one back.
        if bare {
            writer.connection().execute_batch("CREATE TEMP TABLE kept AS SELECT * FROM meta")?;
        }
        match writer.apply(COLLECTION, &changes.iter().map(translate).collect::<Vec<_>>()) {
            Ok(()) => {}
            Err(staleproof_store::Error::Busy) => return Err(WriterOutcome::Busy),
            Err(staleproof_store::Error::Sqlite(error)) => return Err(error.into()),
            Err(error) => return Err(WriterOutcome::Failed(error.to_string())),
        }
        if bare {
            writer
                .connection()
                .execute_batch("REPLACE INTO meta SELECT * FROM kept; DROP TABLE kept")?;
        }
        Ok(())
    }
}
