//! The look that a fresh connection takes at the very end, for commits that have been lost.

use super::ledger::Ledger;
use crate::evidence::{self, Observed};
use crate::setup::Setup;
use crate::sql::connect;
use rusqlite::ErrorCode;
use staleproof_model::{RowModel, Touch};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

/// Which of the texts written in this case the database holds, if that can be told and matters.
pub fn surviving_texts(
    setup: &Setup,
    ledger: &Ledger,
    observations: &[Observed],
    database: &Path,
) -> Option<Vec<String>> {
    let query = setup.texts_query.as_ref()?;
    if setup.existing_rows.count() > 0 || ledger.states.len() == 1 {
        return None;
    }
    // Where answers come from copies, the database need not keep what `put` gave it. The model's
    // rows then count against the reader only once it has tampered with the files.
    if setup.capabilities.judged_by_reference {
        let effects = evidence::side_effects(observations, setup.file(), &setup.contract);
        if effects.iter().all(|effect| effect.touch == Touch::Created) {
            return None;
        }
    }
    match stored_among(&written_texts(&ledger.rows), query, database, setup) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
            Some(Vec::new())
        }
        // A lock that a closed reader leaked says nothing about the data.
        texts => texts.ok(),
    }
}

fn written_texts(RowModel { states, drafts, .. }: &RowModel) -> HashSet<&str> {
    let tables = states.iter().chain(drafts.iter().map(|(_, table)| table));
    let mut rows: Vec<_> = tables.flat_map(|table| table.rows()).collect();
    // States share most of their rows, and a text is long to hash.
    rows.sort_unstable_by_key(|row| Arc::as_ptr(row));
    rows.dedup_by_key(|row| Arc::as_ptr(row));
    rows.iter().map(|row| &*row.text).collect()
}

fn stored_among(
    written: &HashSet<&str>,
    query: &str,
    database: &Path,
    setup: &Setup,
) -> rusqlite::Result<Vec<String>> {
    let connection = connect(database, &setup.halt)?;
    connection.execute_batch("PRAGMA synchronous = OFF")?;
    let mut statement = connection.prepare(query)?;
    let mut rows = statement.query([])?;
    let mut texts = Vec::new();
    while let Some(row) = rows.next()? {
        if let Ok(text) = row.get_ref(0)?.as_str()
            && written.contains(text)
        {
            texts.push(text.into());
        }
    }
    Ok(texts)
}
