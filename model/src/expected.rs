//! The answer that one state gives to a read, computed naively.

use crate::{Answer, Found, Read, Row, Table};
use std::collections::HashSet;

/// Wide enough for float32 arithmetic. Rows tied within it may come in any order.
pub const DISTANCE_TOLERANCE: f64 = 1e-4;

/// One right answer. `None` for a command, whose answers only the command itself knows.
pub fn expected(table: &Table, read: &Read) -> Option<Answer> {
    let rows = |rows: Vec<&Row>| Answer::Rows(rows.into_iter().map(found).collect());
    let top = |shelf, vector, k| {
        let ranked = ranking(table, shelf, vector).into_iter().take(k);
        ranked.map(|(distance, row)| found(row).at(distance)).collect()
    };
    Some(match read {
        Read::Count | Read::List => Answer::Count(table.count() as u64),
        Read::Get(_) | Read::Scan | Read::Search(_) | Read::Page { .. } => {
            rows(selection(table, read))
        }
        Read::Nearest { vector, k } => Answer::Rows(top(None, vector, *k)),
        Read::Rank { shelf, vectors, k } => {
            Answer::Lists(vectors.iter().map(|vector| top(Some(*shelf), vector, *k)).collect())
        }
        Read::Run(_) => return None,
    })
}

/// Whether `answer` is right for `table`, in any of the orders the read allows.
pub fn agrees(table: &Table, read: &Read, answer: &Answer) -> bool {
    match (read, answer) {
        (Read::Count | Read::List, Answer::Count(count)) => *count == table.count() as u64,
        (Read::Get(_) | Read::Scan | Read::Search(_), Answer::Rows(rows)) => {
            let mut wanted = selection(table, read);
            wanted.sort_by_key(|row| &row.id);
            let mut given: Vec<_> = rows.iter().collect();
            given.sort_by_key(|row| &row.id);
            same_sequence(wanted, given)
        }
        (Read::Page { .. }, Answer::Rows(rows)) => same_sequence(selection(table, read), rows),
        (Read::Nearest { vector, k }, Answer::Rows(rows)) => {
            is_top(&ranking(table, None, vector), *k, rows)
        }
        (Read::Rank { shelf, vectors, k }, Answer::Lists(lists)) => {
            lists.len() == vectors.len()
                && (vectors.iter().zip(lists))
                    .all(|(vector, rows)| is_top(&ranking(table, Some(*shelf), vector), *k, rows))
        }
        _ => false,
    }
}

fn found(row: &Row) -> Found {
    Found::new(&*row.id, &row.text)
}

fn same_sequence<'a>(wanted: Vec<&Row>, given: impl IntoIterator<Item = &'a Found>) -> bool {
    let wanted = wanted.into_iter().map(|row| (&*row.id, &row.text));
    wanted.eq(given.into_iter().map(|row| (&*row.id, &row.text)))
}

fn selection<'a>(table: &'a Table, read: &Read) -> Vec<&'a Row> {
    let all = table.rows().map(|row| &**row);
    match read {
        Read::Get(ids) => ids.iter().filter_map(|id| table.get(id)).map(|row| &**row).collect(),
        Read::Search(word) => all.filter(|row| has_word(&row.text, word)).collect(),
        Read::Page { shelf, offset, limit } => {
            let rows = table.oldest_first().into_iter().map(|row| &**row);
            rows.filter(|row| row.shelf() == *shelf).skip(*offset).take(*limit).collect()
        }
        _ => all.collect(),
    }
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|part| part.eq_ignore_ascii_case(word))
}

fn ranking<'a>(table: &'a Table, shelf: Option<u8>, query: &[f32]) -> Vec<(f64, &'a Row)> {
    let rows = table.rows().filter(|row| shelf.is_none_or(|shelf| row.shelf() == shelf));
    let mut ranked: Vec<_> = rows.map(|row| (distance(&row.vector, query), &**row)).collect();
    ranked.sort_by(|left, right| left.0.total_cmp(&right.0));
    ranked
}

fn distance(left: &[f32], right: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| -> f64 {
        a.iter().zip(b).map(|(x, y)| f64::from(*x) * f64::from(*y)).sum()
    };
    let lengths = dot(left, left).sqrt() * dot(right, right).sqrt();
    if lengths == 0.0 { 1.0 } else { 1.0 - dot(left, right) / lengths }
}

fn is_top(ranked: &[(f64, &Row)], k: usize, given: &[Found]) -> bool {
    let close = |a: f64, b: f64| (a - b).abs() <= DISTANCE_TOLERANCE;
    let mut seen = HashSet::new();
    given.len() == k.min(ranked.len())
        && given.iter().zip(ranked).all(|(given, (due_at_this_place, _))| {
            let known = ranked.iter().find(|(_, row)| *row.id == given.id);
            known.is_some_and(|(actual, row)| {
                row.text == given.text
                    && close(*actual, *due_at_this_place)
                    && given.distance.is_some_and(|reported| close(reported, *actual))
                    && seen.insert(&given.id)
            })
        })
}
