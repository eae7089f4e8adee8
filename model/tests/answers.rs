//! Which answers agree with one state.

use staleproof_model::{Answer, Change, Found, Read, Row, Table, agrees, expected};
use std::sync::Arc;

fn put(id: &str, text: &str, vector: [f32; 2]) -> Change {
    Change::Put(Arc::new(Row { id: id.into(), text: text.into(), vector: vector.into() }))
}

fn table() -> Table {
    Table::default().with(&[
        put("b", "bravo two", [0.0, 2.0]),
        put("a", "alpha", [3.0, 0.0]),
        put("c", "Two-step", [3.0, 4.0]),
        put("z", "zero", [0.0, 0.0]),
    ])
}

fn rows(rows: &[(&str, &str)]) -> Answer {
    Answer::Rows(rows.iter().map(|(id, text)| Found::new(*id, *text)).collect())
}

fn hits(rows: &[(&str, &str, f64)]) -> Vec<Found> {
    rows.iter().map(|(id, text, distance)| Found::new(*id, *text).at(*distance)).collect()
}

#[test]
fn get_takes_any_order_but_no_extra_missing_or_repeated_row() {
    let get = Read::Get(vec!["b".into(), "a".into(), "gone".into()]);
    let (a, b) = (("a", "alpha"), ("b", "bravo two"));
    assert!(agrees(&table(), &get, &rows(&[a, b])));
    assert!(agrees(&table(), &get, &rows(&[b, a])));
    for wrong in [&[a][..], &[a, a], &[a, b, b], &[a, b, ("z", "zero")], &[a, ("b", "x")], &[]] {
        assert!(!agrees(&table(), &get, &rows(wrong)), "{wrong:?}");
    }
    assert!(!agrees(&table(), &get, &Answer::Count(2)));
}

#[test]
fn nearest_takes_ties_in_any_order_and_checks_everything_else() {
    let read = Read::Nearest { vector: vec![0.0, 5.0], k: 3 };
    let right = |given: &[_]| agrees(&table(), &read, &Answer::Rows(hits(given)));
    let (b, c) = (("b", "bravo two", 0.0), ("c", "Two-step", 0.2));
    assert!(right(&[b, c, ("a", "alpha", 1.0)]));
    assert!(right(&[b, c, ("z", "zero", 1.00005)]));
    assert!(!right(&[b, c, ("z", "zero", 1.001)]));
    assert!(!right(&[b, c, ("z", "zero", f64::NAN)]));
    assert!(!right(&[b, c, ("z", "old", 1.0)]));
    assert!(!right(&[c, b, ("z", "zero", 1.0)]));
    assert!(!right(&[b, c]));
    let all = Read::Nearest { vector: vec![0.0, 5.0], k: 9 };
    let z = ("z", "zero", 1.0);
    assert!(agrees(&table(), &all, &Answer::Rows(hits(&[b, c, z, ("a", "alpha", 1.0)]))));
    assert!(!agrees(&table(), &all, &Answer::Rows(hits(&[b, c, z, z]))));
}

#[test]
fn reads_are_named_as_in_scenarios() {
    assert_eq!(Read::Run(0).kind().to_string(), "run");
    assert_eq!(Read::Run(2).kind().to_string(), "run 3");
    assert_eq!(Read::Scan.kind().to_string(), "scan");
}

#[test]
fn the_expected_answer_is_one_that_agrees() {
    for read in [Read::Count, Read::Scan, Read::Nearest { vector: vec![0.0, 5.0], k: 3 }] {
        assert!(agrees(&table(), &read, &expected(&table(), &read).unwrap()), "{read:?}");
    }
}

#[test]
fn an_update_keeps_a_rows_place_and_a_new_row_comes_last() {
    let changes = [put("b", "new", [0.0; 2]), Change::Delete("a".into()), put("a", "", [0.0; 2])];
    let table = table().with(&changes);
    assert!(table.oldest_first().iter().map(|row| &*row.id).eq(["b", "c", "z", "a"]));
}
