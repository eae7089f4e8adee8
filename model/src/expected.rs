//! The answer that one state gives to a read, computed naively.

use crate::{Answer, Found, Read, Row, Table};
use std::collections::HashSet;

/// Wide enough for float32 arithmetic. Rows tied within it may come in any order.
pub const DISTANCE_TOLERANCE: f64 = 1e-4;

/// One right answer. `None` for a read that the rows alone do not answer.
pub fn expected(table: &Table, read: &Read) -> Option<Answer> {
    Some(match read {
        Read::Count => Answer::Count(table.count() as u64),
        Read::Get(_) | Read::Scan => {
            Answer::Rows(selection(table, read).into_iter().map(found).collect())
        }
        Read::Nearest { vector, k } => {
            Answer::Rows(Ranking::of(selection(table, read), vector).top(*k))
        }
        Read::Own(..) | Read::Run(_) | Read::Query(_) => return None,
    })
}

/// Whether `answer` is right for `table`, in any of the orders the read allows.
pub fn agrees(table: &Table, read: &Read, answer: &Answer) -> bool {
    match (read, answer) {
        (Read::Count, Answer::Count(count)) => *count == table.count() as u64,
        (Read::Get(_) | Read::Scan, Answer::Rows(rows)) => same_rows(selection(table, read), rows),
        (Read::Nearest { vector, k }, Answer::Rows(rows)) => {
            Ranking::of(selection(table, read), vector).is_top(*k, rows)
        }
        _ => false,
    }
}

pub fn found(row: &Row) -> Found {
    Found::new(&*row.id, &row.text)
}

pub fn same_sequence<'a>(wanted: Vec<&Row>, given: impl IntoIterator<Item = &'a Found>) -> bool {
    let wanted = wanted.into_iter().map(|row| (&*row.id, &row.text));
    wanted.eq(given.into_iter().map(|row| (&*row.id, &row.text)))
}

/// In any order.
pub fn same_rows(mut wanted: Vec<&Row>, given: &[Found]) -> bool {
    wanted.sort_by_key(|row| &row.id);
    let mut given: Vec<_> = given.iter().collect();
    given.sort_by_key(|row| &row.id);
    same_sequence(wanted, given)
}

fn selection<'a>(table: &'a Table, read: &Read) -> Vec<&'a Row> {
    match read {
        Read::Get(ids) => ids.iter().filter_map(|id| table.get(id)).map(|row| &**row).collect(),
        _ => table.rows().map(|row| &**row).collect(),
    }
}

fn distance(left: &[f32], right: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| -> f64 {
        a.iter().zip(b).map(|(x, y)| f64::from(*x) * f64::from(*y)).sum()
    };
    let lengths = dot(left, left).sqrt() * dot(right, right).sqrt();
    if lengths == 0.0 { 1.0 } else { 1.0 - dot(left, right) / lengths }
}

/// Rows with their distances from a vector, nearest first.
pub struct Ranking<'a>(Vec<(f64, &'a Row)>);

impl<'a> Ranking<'a> {
    pub fn of(rows: Vec<&'a Row>, query: &[f32]) -> Self {
        let mut ranked: Vec<_> =
            rows.into_iter().map(|row| (distance(&row.vector, query), row)).collect();
        ranked.sort_by(|left, right| left.0.total_cmp(&right.0));
        Ranking(ranked)
    }

    pub fn top(&self, k: usize) -> Vec<Found> {
        self.0.iter().take(k).map(|(distance, row)| found(row).at(*distance)).collect()
    }

    pub fn is_top(&self, k: usize, given: &[Found]) -> bool {
        let close = |a: f64, b: f64| (a - b).abs() <= DISTANCE_TOLERANCE;
        let mut seen = HashSet::new();
        given.len() == k.min(self.0.len())
            && given.iter().zip(&self.0).all(|(given, (due_at_this_place, _))| {
                let known = self.0.iter().find(|(_, row)| *row.id == given.id);
                known.is_some_and(|(actual, row)| {
                    row.text == given.text
                        && close(*actual, *due_at_this_place)
                        && given.distance.is_some_and(|reported| close(reported, *actual))
                        && seen.insert(&given.id)
                })
            })
    }
}
