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
fn search_matches_whole_words_in_any_case() {
    let search = |word: &str| expected(&table(), &Read::Search(word.into())).unwrap();
    assert_eq!(search("two"), rows(&[("b", "bravo two"), ("c", "Two-step")]));
    assert_eq!(search("tw"), rows(&[]));
}

#[test]
fn pages_follow_insertion_order_which_only_a_delete_resets() {
    // The letters 'c', 'f', 'i' and 'l' are multiples of three; 'd' and 'e' are not.
    let one = [1.0, 0.0];
    let table = Table::default().with(&[
        put("z", "c", one),
        put("y", "f", one),
        put("off", "dd", one),
        put("x", "de", one),
        put("z", "i", one),
        Change::Delete("y".into()),
        put("y", "l", one),
    ]);
    assert_eq!(table.get("off").unwrap().shelf(), 2);
    let page = |offset, limit| Read::Page { shelf: 0, offset, limit };
    assert!(agrees(&table, &page(0, 2), &rows(&[("z", "i"), ("x", "de")])));
    assert!(agrees(&table, &page(1, 9), &rows(&[("x", "de"), ("y", "l")])));
    assert!(!agrees(&table, &page(1, 9), &rows(&[("y", "l"), ("x", "de")])));
}

#[test]
fn rank_answers_each_vector_from_one_shelf() {
    let table = Table::default().with(&[put("a", "c", [1.0, 0.0]), put("b", "d", [0.0, 1.0])]);
    let read = Read::Rank { shelf: 1, vectors: vec![vec![1.0, 0.0], vec![0.0, 1.0]], k: 2 };
    let (far, near) = (hits(&[("b", "d", 1.0)]), hits(&[("b", "d", 0.0)]));
    let right = Answer::Lists(vec![far.clone(), near.clone()]);
    assert_eq!(expected(&table, &read).as_ref(), Some(&right));
    assert!(agrees(&table, &read, &right));
    assert!(!agrees(&table, &read, &Answer::Lists(vec![near, far.clone()])));
    assert!(!agrees(&table, &read, &Answer::Lists(vec![far])));
}

#[test]
fn reads_are_named_as_in_scenarios() {
    assert_eq!(Read::Run(0).kind().to_string(), "run");
    assert_eq!(Read::Run(2).kind().to_string(), "run 3");
    assert_eq!(Read::Scan.kind().to_string(), "scan");
}
