//! Which of the drafted writes to keep, by what each did to the answers.

use super::draft::{accepted, is_accepted};
use super::writes::{Kind, Write};
use rusqlite::Connection;
use staleproof_core::preflight::Reach;

pub type Tried = (Write, Reach);

/// A change that shows only once has taken rows out of a filter or broken the program, so its
/// assignments are to be tried one by one.
pub fn parts((write, reach): &Tried) -> Vec<Write> {
    let Kind::Change(all) = &write.kind else { return Vec::new() };
    let is_mixed = all.len() > 1 && !is_steady(reach);
    if !is_mixed {
        return Vec::new();
    }
    all.iter().filter_map(|one| Write::change(&write.table, vec![one.clone()])).collect()
}

/// Puts in the place of each change those of its `parts` that show every time and spoil no read.
pub fn mend(tried: &mut [Tried], parts: &[Tried]) {
    for (write, reach) in tried.iter_mut().filter(|(it, _)| matches!(it.kind, Kind::Change(_))) {
        let (mut assignments, mut again) = (Vec::new(), Vec::new());
        for (part, shown) in parts.iter().filter(|(part, _)| part.table == write.table) {
            if let (Kind::Change(one), true) =
                (&part.kind, !shown.again.is_empty() && is_steady(shown))
            {
                assignments.extend_from_slice(one);
                again.extend(&shown.again);
            }
        }
        // A read that only the whole change reaches must not be lost.
        if reach.once.iter().all(|read| again.contains(read))
            && let Some(mended) = Write::change(&write.table, assignments)
        {
            (*write, *reach) = (mended, Reach { once: again.clone(), again, spoils: None });
        }
    }
}

fn is_steady(reach: &Reach) -> bool {
    reach.spoils.is_none() && reach.once == reach.again
}

/// With `is_backup` the answer is the whole database, so one table stands for the others.
pub fn keep(connection: &Connection, tried: &[Tried], is_backup: bool) -> Vec<Write> {
    let is_renewed = |read: &usize| tried.iter().any(|(_, reach)| reach.again.contains(read));
    let shown: Vec<_> = tried
        .iter()
        .filter(|(_, reach)| !reach.again.is_empty() || !reach.once.iter().all(is_renewed))
        .collect();
    let row_shows = |table: &str, read: &usize| {
        shown.iter().any(|(it, reach)| {
            it.kind == Kind::Row && it.table == table && reach.once.contains(read)
        })
    };
    let stands_alone = |(write, reach): &&&Tried| {
        !matches!(write.kind, Kind::Change(_) | Kind::Usual)
            || !reach.once.iter().all(|read| row_shows(&write.table, read))
    };
    let alone = shown.iter().filter(stands_alone).take(if is_backup { 1 } else { usize::MAX });
    let harmless = shown.iter().filter(|(_, reach)| reach.spoils.is_none());
    let together = together(connection, harmless.map(|(write, _)| write));
    let mut edits = Vec::new();
    if !is_backup {
        edits.extend(shown.iter().filter_map(|(it, _)| it.without_renaming()));
    }
    edits.retain(|edit| is_accepted(connection, &edit.sql));
    alone.map(|(write, _)| write.clone()).chain(edits).chain(together).collect()
}

/// Only a commit that changes what two statements read can tear their answer.
fn together<'a>(connection: &Connection, shown: impl Iterator<Item = &'a Write>) -> Option<Write> {
    let parts: Vec<_> = shown.filter(|write| write.kind != Kind::Family).collect();
    let table = parts.first()?.table.clone();
    let parts = parts.iter().map(|write| write.sql.clone()).collect();
    let parts = accepted(connection, parts, |some| some.join(";\n"));
    (parts.len() > 1).then_some(Write { kind: Kind::Together, table, sql: parts.join(";\n") })
}
