//! Writes, filters and lexical search, on a quiet database.

use serde_json::{Value, json};
use staleproof_store::{
    Change, Collection, Error, Filter, Reader, Record, Selection, Update, Writer,
};
use tempfile::TempDir;

fn store() -> (TempDir, Writer, Collection) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(folder.path()).unwrap();
    writer.create_collection("notes").unwrap();
    let records = [
        Record::new("a", "alpha one", [1.0, 0.0]).with("room", "hall").with("size", 1),
        Record::new("b", "bravo one two", [1.0, 1.0]).with("room", "attic").with("size", 2.5),
        Record::new("c", "charlie", [0.0, 1.0]).with("size", true).with("it's $.[\"", "x"),
    ];
    writer.add("notes", &records).unwrap();
    let notes = Reader::open(folder.path()).unwrap().collection("notes");
    (folder, writer, notes)
}

fn ids(records: impl IntoIterator<Item = Record>) -> String {
    records.into_iter().map(|record| record.id).collect()
}

fn search(notes: &Collection, words: &str) -> String {
    ids(notes.search(words, 10, &Filter::all()).unwrap().into_iter().map(|hit| hit.record))
}

#[test]
fn every_operator_filters_get_and_nearest_alike() {
    let (_folder, _writer, notes) = store();
    let check = |filter: Filter, wanted: &str| {
        assert_eq!(
            ids(notes.get(&Selection::all().filter(filter.clone())).unwrap()),
            wanted,
            "{filter:?}"
        );
        let hits = notes.nearest_each(&[[1.0, 0.0]], 9, &filter).unwrap().remove(0);
        assert_eq!(ids(hits.into_iter().map(|hit| hit.record)), wanted, "{filter:?}");
    };
    for (condition, wanted) in [
        (json!({ "room": "hall" }), "a"),
        (json!({ "size": { "$eq": 1.0 } }), "ac"),
        (json!({ "room": { "$ne": "hall" } }), "bc"),
        (json!({ "room": { "$in": ["attic", null] } }), "bc"),
        (json!({ "room": { "$nin": ["attic"] } }), "ac"),
        (json!({ "size": { "$gt": 1 } }), "b"),
        (json!({ "size": { "$gte": 1, "$lt": 2.5 } }), "ac"),
        (json!({ "room": { "$lte": "attic" } }), "b"),
        (json!({ "room": { "$gt": 0 } }), ""),
        (json!({ "room": { "$contains": "tt" } }), "b"),
        (json!({ "$or": [{ "room": "hall" }, { "$and": [{ "size": 2.5 }] }] }), "ab"),
        (json!({ "it's $.[\"": "x" }), "c"),
    ] {
        check(Filter::all().metadata(&condition).unwrap(), wanted);
    }
    let one = Filter::all().text(&json!({ "$contains": "one" })).unwrap();
    check(one.clone(), "ab");
    check(one.metadata(&json!({ "size": 1 })).unwrap(), "a");
}

#[test]
fn bad_filters_are_refused() {
    let deep = (0..100).fold(json!({}), |inner: Value, _| json!({ "$and": [inner] }));
    for condition in [
        json!([]),
        json!({ "$not": {} }),
        json!({ "a": { "$in": 1 } }),
        json!({ "a": { "like": 1 } }),
        deep,
    ] {
        assert!(
            matches!(Filter::all().metadata(&condition), Err(Error::BadFilter(_))),
            "{condition}"
        );
    }
    assert!(matches!(Filter::all().text(&json!({ "room": "x" })), Err(Error::BadFilter(_))));
}

#[test]
fn pages_come_after_the_filter() {
    let (_folder, _writer, notes) = store();
    let get = |selection: Selection| ids(notes.get(&selection).unwrap());
    assert_eq!(get(Selection::all().page(1, 1)), "b");
    assert_eq!(
        get(Selection::all()
            .filter(Filter::all().metadata(&json!({ "size": 1 })).unwrap())
            .page(1, 5)),
        "c"
    );
    assert_eq!(get(Selection::ids(["c", "x", "a", "b"]).page(1, 1)), "a");
    assert_eq!(get(Selection::all().page(usize::MAX, usize::MAX)), "");
}

#[test]
fn a_bad_batch_writes_nothing() {
    let (_folder, mut writer, notes) = store();
    let before = notes.scan().unwrap();
    let good = Record::new("d", "delta", [1.0, 2.0]);
    let mut add = |bad: Record| writer.add("notes", &[good.clone(), bad]).unwrap_err();
    assert!(matches!(add(Record::new("a", "", [1.0, 0.0])), Error::DuplicateId(id) if id == "a"));
    assert!(matches!(add(good.clone()), Error::DuplicateId(_)));
    assert!(matches!(add(Record::new("e", "", [1.0])), Error::Dimension { expected: 2, given: 1 }));
    assert!(matches!(add(Record::new("e", "", [f32::NAN, 0.0])), Error::BadVector));
    assert!(matches!(
        writer.upsert("notes", &[good.clone(), good.clone()]),
        Err(Error::DuplicateId(_))
    ));
    assert!(matches!(writer.add("other", &[good]), Err(Error::NoSuchCollection(_))));
    assert_eq!((notes.scan().unwrap(), search(&notes, "delta")), (before, String::new()));
    assert!(matches!(notes.nearest(&[1.0], 1), Err(Error::Dimension { .. })));
    assert!(matches!(notes.nearest(&[f32::INFINITY, 0.0], 1), Err(Error::BadVector)));
}

#[test]
fn the_lexical_index_follows_every_write() {
    let (_folder, mut writer, notes) = store();
    assert_eq!(search(&notes, "two ONE"), "ba");
    assert_eq!(
        writer
            .update("notes", &[Update::of("a").text("omega").with("size", 9), Update::of("x")])
            .unwrap(),
        1
    );
    let updated = notes.get(&Selection::ids(["a"])).unwrap();
    assert_eq!(
        updated,
        [Record::new("a", "omega", [1.0, 0.0]).with("room", "hall").with("size", 9)]
    );
    writer
        .apply(
            "notes",
            &[Change::Delete("c".into()), Change::Add(Record::new("d", "omega", [1.0, 0.0]))],
        )
        .unwrap();
    assert_eq!(
        [search(&notes, "one"), search(&notes, "omega"), search(&notes, "charlie")],
        ["b", "ad", ""]
    );
    let big = Filter::all().metadata(&json!({ "size": { "$gt": 2 } })).unwrap();
    assert_eq!(writer.delete("notes", &Selection::all().filter(big)).unwrap(), 2);
    assert_eq!(search(&notes, "omega\" OR * NEAR(one) AND -x:"), "d");
}

#[test]
fn an_index_with_other_rowids_is_kept_in_step_too() {
    let (_folder, mut writer, notes) = store();
    writer
        .connection()
        .execute_batch(
            "UPDATE docs_fts SET rowid = rowid + 10; UPDATE docs_fts SET rowid = 15 - rowid",
        )
        .unwrap();
    writer
        .upsert(
            "notes",
            &[Record::new("a", "omega", [1.0, 0.0]), Record::new("d", "delta", [1.0, 0.0])],
        )
        .unwrap();
    assert_eq!(
        ["alpha", "omega", "bravo", "charlie", "delta"].map(|word| search(&notes, word)),
        ["", "a", "b", "c", "d"]
    );
}

#[test]
fn collections_are_listed_and_deleted() {
    let (folder, mut writer, notes) = store();
    writer.create_collection("'; DROP TABLE meta").unwrap();
    let listed = Reader::open(folder.path()).unwrap().collections().unwrap();
    let summary: Vec<_> =
        listed.iter().map(|info| (&*info.name, info.dimension, info.count)).collect();
    assert_eq!(summary, [("'; DROP TABLE meta", None, 0), ("notes", Some(2), 3)]);
    writer.delete_collection("notes").unwrap();
    assert!(matches!(notes.count(), Err(Error::NoSuchCollection(_))));
    writer.create_collection("notes").unwrap();
    writer.add("notes", &[Record::new("z", "one", [1.0, 2.0, 3.0])]).unwrap();
    assert_eq!((search(&notes, "one"), writer.collections().unwrap().len()), ("z".into(), 2));
}

#[test]
fn writes_are_durable_by_default() {
    let (_folder, writer, _notes) = store();
    assert_eq!(
        writer.connection().pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0)),
        Ok(2)
    );
}

#[test]
fn a_vector_of_the_wrong_length_is_told_the_right_one_or_the_limit() {
    let (_folder, mut writer, _notes) = store();
    let wrong = writer.update("notes", &[Update::of("a").vector([1.0; 3])]).unwrap_err();
    assert_eq!(wrong.to_string(), "the collection holds vectors of dimension 2, not 3");
    writer.create_collection("empty").unwrap();
    // Zeroed pages that are never touched take no memory.
    let long = writer.add("empty", &[Record::new("a", "", vec![0.0; 250_000_001])]).unwrap_err();
    assert_eq!(long.to_string(), "a vector must hold fewer than 250000000 numbers, not 250000001");
}
