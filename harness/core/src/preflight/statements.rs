//! Tries `put` and `delete` before the search, so that a mistake in them is not laid on the reader.

use super::Setup;
use super::quiet::{QUIET, cycle, quiet_run, require_pass};
use crate::error::{Doing, Error, Result};
use crate::run::Run;
use crate::schedule::{Edit, values};
use crate::setup::template;
use crate::sql::connect;
use crate::temporary::Temporary;
use staleproof_model::Table;
use std::collections::BTreeSet;

const LONGEST_TEXT: usize = 6000;

/// Each thing that the model takes a statement to do, with the edit that shows it.
fn duties() -> [(&'static str, &'static str, Edit); 5] {
    [
        ("put", "insert a new row", Edit::Grow(3)),
        ("put", "replace the row with the same id, and no other", Edit::put("a")),
        ("put", "replace the row with the same id, and no other", Edit::Rewrite),
        ("delete", "delete the row with that id, and no other", Edit::Delete("b".into())),
        ("delete", "do nothing when there is no such row", Edit::Delete("y".into())),
    ]
}

pub fn every_edit() -> Vec<Edit> {
    duties().map(|(_, _, edit)| edit).into()
}

/// The reader opens only after the writer has gone, so it can be neither stale nor torn. If it
/// agrees with the model at the start and not after one statement, that statement is at fault.
pub fn try_on_reader(setup: &Setup) -> Result<Run> {
    let after = |edits| quiet_run(setup, QUIET, cycle(2, edits));
    let run = after(every_edit())?;
    let misread = !setup.learns_states
        && run.due_outputs.is_empty()
        && run.placements.values().any(|placed| placed.fault.is_some());
    let problem = match require_pass(setup, run) {
        Err(problem) if misread => problem,
        outcome => return outcome,
    };
    require_pass(setup, quiet_run(setup, QUIET, Vec::new())?)?;
    for (key, duty, edit) in duties() {
        if let Err(evidence) = require_pass(setup, after(vec![edit.clone()])?) {
            let evidence = evidence.to_string();
            let differences = evidence.lines().skip(2).map(|line| format!("\n{line}"));
            return Err(Error::Usage(format!(
                "the SQL in `{key}` must {duty}. After `{edit}`, a reader that opens the closed \
                 database does not find that:{}",
                differences.collect::<String>()
            )));
        }
    }
    Err(problem)
}

/// Runs every statement, and returns a query for the column in which the texts end up.
pub fn find_texts(setup: &Setup) -> Result<Option<String>> {
    let start = setup.template(&QUIET)?;
    let folder = Temporary::new(4 * start.image.size() as u64)?;
    let path = folder.path().join(setup.file());
    start.image.save(&path)?;
    let before = start.table.clone();
    let mut after = before.clone();
    let long = Some(values::text("z", 1, LONGEST_TEXT));
    let edits = [every_edit(), vec![Edit::Put { id: "z".into(), text: long, vector: None }]];
    let edits = if setup.is_append_only() { [vec![Edit::Grow(3)], Vec::new()] } else { edits };
    let changes = start.values.clone().resolve(&edits.concat(), &mut after);
    template::commit(&setup.backend, &path, changes, &setup.halt)?;

    let texts = |table: &Table| table.rows().map(|row| row.text.clone()).collect::<BTreeSet<_>>();
    let (wanted, written) = (texts(&after), &texts(&before) | &texts(&after));
    let connection = connect(&path, &setup.halt).doing("open", &path)?;
    let list = |sql: &str| -> rusqlite::Result<Vec<String>> {
        Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.flatten().collect())
    };
    let queries = list(
        "SELECT format('SELECT \"%w\" FROM \"%w\"', c.name, t.name)
         FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.rootpage",
    );
    let holds_exactly = |sql: &String| {
        list(sql).is_ok_and(|found| &found.into_iter().collect() & &written == wanted)
    };
    Ok(queries.doing("inspect", &path)?.into_iter().find(holds_exactly))
}
