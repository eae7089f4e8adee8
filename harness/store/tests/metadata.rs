//! No write changes a value that it was not asked to, and unreadable metadata is an error.

mod peer;

use serde_json::{Value, json};
use staleproof_store::{
    Change, Collection, Error, Filter, Reader, Record, Selection, Update, Writer,
};
use tempfile::TempDir;

const AWKWARD: &str = concat!(
    r#"{"big":1180591620717411303425,"deep":{"list":[1,NaN,-1180591620717411303425],"n":1},"#,
    r#""high":Infinity,"low":-Infinity,"nan":NaN,"room":"hall","small":1e-07}"#
);

/// Later versions can write NaN only if Python's SQLite is recent.
fn written_by_mempalace() -> (TempDir, Writer, Collection) {
    let folder = tempfile::tempdir().unwrap();
    let add = json!({
        "ids": ["a"], "documents": ["alpha"], "metadatas": [AWKWARD], "embeddings": [[1, 0]],
    });
    peer::run("3.7.1", folder.path(), "write", &[json!(["add", add])]);
    let writer = Writer::open(&folder).unwrap();
    let notes = Reader::open(&folder).unwrap().collection("notes");
    assert_eq!(stored(&writer, "a"), AWKWARD);
    (folder, writer, notes)
}

fn stored(writer: &Writer, id: &str) -> String {
    let sql = "SELECT metadata_json FROM documents WHERE id = ?";
    writer.connection().query_row(sql, [id], |row| row.get(0)).unwrap()
}

fn overwrite(writer: &Writer, json: &str) {
    let sql = "UPDATE documents SET metadata_json = ? WHERE id = 'a'";
    writer.connection().execute(sql, [json]).unwrap();
}

fn first(notes: &Collection) -> Record {
    notes.get(&Selection::ids(["a"])).unwrap().remove(0)
}

#[test]
fn every_kind_of_write_keeps_nan_infinity_and_huge_integers() {
    let (folder, mut writer, notes) = written_by_mempalace();
    let changes = [
        Change::Update(Update::of("a")),
        Change::Update(Update::of("a").text("omega")),
        Change::Update(Update::of("a").vector([0.0, 1.0])),
        Change::Update(Update::of("a").with("room", "hall")),
        Change::Upsert(first(&notes)),
        Change::Add(Record::new("b", "bravo", [1.0, 1.0])),
        Change::Delete("b".into()),
    ];
    for change in changes {
        writer.apply("notes", std::slice::from_ref(&change)).unwrap();
        assert_eq!(stored(&writer, "a"), AWKWARD, "{change:?}");
    }
    let record = first(&notes);
    writer.delete("notes", &Selection::all()).unwrap();
    writer.add("notes", &[record]).unwrap();
    writer.upsert("notes", &[first(&notes).with("room", "attic")]).unwrap();
    writer.update("notes", &[Update::of("a").with("wing", 2)]).unwrap();
    writer.create_collection("other").unwrap();
    writer.delete_collection("other").unwrap();
    let wanted = AWKWARD.replace("hall", "attic").replace("07}", r#"07,"wing":2}"#);
    let read = peer::run("3.11.0", folder.path(), "read", &[json!(["metadata", { "ids": ["a"] }])]);
    assert_eq!(read, json!([[wanted]]));

    let copy = tempfile::tempdir().unwrap();
    let mut copier = Writer::open(&copy).unwrap();
    copier.create_collection("notes").unwrap();
    copier.add("notes", &notes.scan().unwrap()).unwrap();
    assert_eq!(stored(&copier, "a"), wanted);
}

#[test]
fn an_edit_changes_only_what_it_touches() {
    let (_folder, mut writer, notes) = written_by_mempalace();
    let mut record = first(&notes).with("nan", Value::Null);
    record.metadata["deep"]["n"] = json!(2);
    record.metadata["deep"]["list"].as_array_mut().unwrap().remove(0);
    record.metadata.remove("low");
    writer.upsert("notes", &[record]).unwrap();
    writer.update("notes", &[Update::of("a").with("high", Value::Null)]).unwrap();
    let wanted = concat!(
        r#"{"big":1180591620717411303425,"deep":{"list":[NaN,-1180591620717411303425],"n":2},"#,
        r#""high":null,"nan":null,"room":"hall","small":1e-07}"#
    );
    assert_eq!(stored(&writer, "a"), wanted);
}

#[test]
fn such_records_are_read_with_stand_ins_and_filtered_exactly() {
    let (_folder, _writer, notes) = written_by_mempalace();
    let rounded = 2f64.powi(70);
    let shown = json!({
        "big": rounded, "deep": { "list": [1, null, -rounded], "n": 1 },
        "high": null, "low": null, "nan": null, "room": "hall", "small": 1e-7,
    });
    assert_eq!(json!(first(&notes).metadata), shown);
    for (condition, wanted) in [
        (json!({ "room": "hall" }), 1),
        (json!({ "big": rounded }), 0),
        (json!({ "big": { "$gt": rounded } }), 1),
        (json!({ "high": { "$gt": f64::MAX }, "low": { "$lt": f64::MIN } }), 1),
        (json!({ "nan": null }), 0),
    ] {
        let filter = Filter::all().metadata(&condition).unwrap();
        let found = [
            notes.nearest_each(&[[1.0, 0.0]], 9, &filter).unwrap()[0].len(),
            notes.search("alpha", 9, &filter).unwrap().len(),
            notes.get(&Selection::all().filter(filter)).unwrap().len(),
        ];
        assert_eq!(found, [wanted; 3], "{condition}");
    }
}

#[test]
fn unreadable_metadata_is_an_error_until_it_is_replaced_or_deleted() {
    let (_folder, mut writer, notes) = written_by_mempalace();
    let deep = format!(r#"{{"k":{}"#, "[".repeat(100_000));
    let filter = Filter::all().metadata(&json!({ "k": 1 })).unwrap();
    let shapes = ["", "[]", "null", "{", "{}x", "{1:2}", r#"{"k":1,}"#, &deep].map(String::from);
    let values = ["01", "1.", "-NaN", "inf", "[1,]", "[,1]", "é", r#""\ud800""#];
    for json in shapes.into_iter().chain(values.map(|value| format!(r#"{{"k":{value}}}"#))) {
        overwrite(&writer, &json);
        for error in [
            notes.scan().unwrap_err(),
            notes.nearest(&[1.0, 0.0], 1).unwrap_err(),
            notes.nearest_each(&[[1.0, 0.0]], 1, &filter).unwrap_err(),
            writer.update("notes", &[Update::of("a").text("omega")]).unwrap_err(),
            writer.delete("notes", &Selection::all().filter(filter.clone())).unwrap_err(),
        ] {
            assert!(matches!(&error, Error::BadMetadata { id, .. } if id == "a"), "{error}");
        }
        assert_eq!(stored(&writer, "a"), json);
    }
    let fresh = Record::new("a", "alpha", [1.0, 0.0]);
    writer.upsert("notes", std::slice::from_ref(&fresh)).unwrap();
    assert_eq!(first(&notes), fresh);
    overwrite(&writer, "{");
    assert_eq!(writer.delete("notes", &Selection::ids(["a"])).unwrap(), 1);
}

#[test]
fn metadata_is_written_only_as_deep_as_it_can_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(&folder).unwrap();
    writer.create_collection("notes").unwrap();
    let nested = |levels| {
        let value = (1..levels).fold(json!(1), |inner, _| Value::Array(vec![inner]));
        [Record::new("a", "", [1.0]).with("k", value)]
    };
    let error = writer.add("notes", &nested(1001)).unwrap_err();
    assert!(error.to_string().contains("deeper than 1000 levels"), "{error}");
    writer.add("notes", &nested(1000)).unwrap();
    assert!(Reader::open(&folder).unwrap().collection("notes").scan().unwrap() == nested(1000));
}
