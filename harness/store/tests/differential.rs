//! The store against MemPalace 3.11.0, on generated metadata and filters and on a new file.

mod peer;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};
use staleproof_store::{Filter, Reader, Record, Selection, Update, Writer};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const RECORDS: usize = 80;
const FILTERS: usize = 600;
const KEYS: [&str; 4] = ["k", "wing", "source_file", "odd key"];
const OPERATORS: [&str; 6] = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"];
/// Values are made as JSON text, and separated here by spaces.
const SCALARS: &str = r#"null true false 0 1 -1 7 0.0 -0.0 1.0 -0.5 2.5 1e-7 0.0001 1e15 1e16
    9007199254740993 9007199254740992.0 18446744073709551615 -9223372036854775808
    1180591620717411303424 1180591620717411303425 -1180591620717411303425
    "" "7" "a" "True" "it's" "'\"" "größe" "\n\\" "\u00a0\u200b" "e\u0301😀" [] {}"#;
const NOT_FINITE: &str = "NaN Infinity -Infinity";
const FRAGMENTS: &str = r#"0 1 7 "True" "False" 1e-7 1e16 1.0 "" "0" "true" "None" "null" "nan" "inf"
    "e+" "'a'" "\"" "\\'" ",\u0020" ":\u0020" "[" "{" "\\n" "\\xa0\\u200b" "\u0301😀" "ö" "425""#;

struct Dice(ChaCha8Rng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn one_of(&mut self, choices: &str) -> String {
        let choices: Vec<_> = choices.split_whitespace().collect();
        choices[self.below(choices.len())].into()
    }

    fn value(&mut self, scalars: &str) -> String {
        match self.below(10) {
            0 => format!("[{}]", self.value(scalars)),
            1 => format!("[{},{}]", self.value(scalars), self.value(scalars)),
            2 => format!(r#"{{"n":{}}}"#, self.value(scalars)),
            _ => self.one_of(scalars),
        }
    }

    fn metadata(&mut self, scalars: &str) -> String {
        let member = |key| (self.below(5) > 0).then(|| format!("{key:?}:{}", self.value(scalars)));
        format!("{{{}}}", KEYS.into_iter().filter_map(member).collect::<Vec<_>>().join(","))
    }

    fn operand(&mut self) -> Value {
        self.value(SCALARS).parse().unwrap()
    }

    /// A plain equality comes only under `$or`, which keeps MemPalace from handing it to SQL.
    fn filter(&mut self) -> Value {
        let key = KEYS[self.below(KEYS.len())];
        match self.below(11) {
            0 => json!({ "$and": [self.filter(), self.filter()] }),
            1 => json!({ "$or": [self.filter(), self.filter()] }),
            2 => {
                json!({ "$or": [{ key: self.one_of("null 7 true [] 2.5").parse::<Value>().unwrap() }] })
            }
            3 => json!({ key: { self.one_of("$in $nin"): [self.operand(), self.operand()] } }),
            4..=6 => {
                json!({ key: { "$contains": self.one_of(FRAGMENTS).parse::<Value>().unwrap() } })
            }
            _ => json!({ key: { OPERATORS[self.below(OPERATORS.len())]: self.operand() } }),
        }
    }
}

/// The ids are the positions. Equal vectors make a query return records in that order.
fn write(version: &str, folder: &Path, metadata: &[String]) {
    let ids: Vec<_> = (0..metadata.len()).map(|id| id.to_string()).collect();
    let vectors = vec![[1.0]; ids.len()];
    let add = json!({ "ids": ids, "documents": ids, "metadatas": metadata, "embeddings": vectors });
    peer::run(version, folder, "write", &[json!(["add", add])]);
}

fn our_ids(reader: &Reader, condition: &Value) -> Vec<String> {
    let (notes, filter) = (reader.collection("notes"), Filter::all().metadata(condition).unwrap());
    let hits = notes.nearest_each(&[[1.0]], RECORDS, &filter).unwrap().remove(0);
    let records = notes.get(&Selection::all().filter(filter)).unwrap();
    assert!(hits.iter().map(|hit| &hit.record).eq(&records), "get and nearest differ: {condition}");
    records.into_iter().map(|record| record.id).collect()
}

fn their_ids(answer: &Value) -> Vec<&str> {
    answer.as_array().unwrap().iter().map(|pair| pair[0].as_str().unwrap()).collect()
}

fn compare(seed: u64, written_by: &str, scalars: &str) {
    let (folder, mut dice) = (tempfile::tempdir().unwrap(), Dice(ChaCha8Rng::seed_from_u64(seed)));
    let metadata: Vec<_> = (0..RECORDS).map(|_| dice.metadata(scalars)).collect();
    write(written_by, folder.path(), &metadata);
    let dump = json!(["metadata", {}]);
    let before = peer::run("3.11.0", folder.path(), "read", std::slice::from_ref(&dump));

    let (mut writer, reader) = (Writer::open(&folder).unwrap(), Reader::open(&folder).unwrap());
    let updates: Vec<_> =
        (0..RECORDS).map(|id| Update::of(id.to_string()).with("new", 1)).collect();
    assert_eq!(writer.update("notes", &updates).unwrap(), RECORDS);
    let mut records = reader.collection("notes").scan().unwrap();
    for record in records.iter_mut() {
        drop(record.metadata.remove("new"));
    }
    writer.upsert("notes", &records).unwrap();

    let filters: Vec<_> = (0..FILTERS).map(|_| dice.filter()).collect();
    let gets = filters.iter().map(|condition| json!(["get", { "where": condition }]));
    let theirs =
        peer::run("3.11.0", folder.path(), "read", &gets.chain([dump]).collect::<Vec<_>>());
    assert_eq!(theirs[FILTERS], before[0], "seed {seed}: the writes changed a value");
    let mut selective = 0;
    for (place, condition) in filters.iter().enumerate() {
        let ours = our_ids(&reader, condition);
        let theirs = their_ids(&theirs[place]);
        let disputed = |id: &String| ours.contains(id) != theirs.contains(&id.as_str());
        let example = (0..RECORDS).find(|id| disputed(&id.to_string())).map(|id| &metadata[id]);
        assert_eq!(ours, theirs, "seed {seed}: {condition} on {example:?}");
        selective += usize::from((1..RECORDS).contains(&ours.len()));
    }
    assert!(selective > FILTERS / 2, "only {selective} filters told records apart");
}

#[test]
fn filters_agree_on_finite_values() {
    compare(1, "3.11.0", SCALARS);
}

/// Later versions can write these only if Python's SQLite is recent.
#[test]
fn filters_agree_on_nan_and_the_infinities() {
    compare(2, "3.7.1", &format!("{SCALARS} {NOT_FINITE} {NOT_FINITE}"));
}

#[test]
fn where_mempalace_has_two_answers_the_store_gives_the_python_one() {
    let folder = tempfile::tempdir().unwrap();
    write(
        "3.11.0",
        folder.path(),
        &[r#"{"wing":7,"list":[1],"big":1180591620717411303425}"#.into()],
    );
    let reader = Reader::open(&folder).unwrap();
    let conditions = [
        json!({ "k": null }),
        json!({ "wing": "7" }),
        json!({ "list": "[1]" }),
        json!({ "big": 2f64.powi(70) }),
    ];
    let both_ways = |condition| {
        [
            json!(["get", { "where": condition }]),
            json!(["get", { "ids": ["0"], "where": condition }]),
        ]
    };
    let calls: Vec<_> = conditions.iter().flat_map(both_ways).collect();
    let theirs = peer::run("3.11.0", folder.path(), "read", &calls);
    for (place, condition) in conditions.iter().enumerate() {
        let (sql, python) = (their_ids(&theirs[2 * place]), their_ids(&theirs[2 * place + 1]));
        assert_ne!(sql, python, "{condition}");
        assert_eq!(our_ids(&reader, condition), python, "{condition}");
    }
}

#[test]
fn a_new_store_has_the_same_folder_mode_and_indexes() {
    let parent = tempfile::tempdir().unwrap();
    let (ours, theirs) = (parent.path().join("new/ours"), parent.path().join("theirs"));
    write("3.11.0", &theirs, &["{}".into()]);
    let mut writer = Writer::open(&ours).unwrap();
    writer.create_collection("notes").unwrap();
    writer.add("notes", &[Record::new("0", "0", [1.0])]).unwrap();
    let mode = |folder: &Path| folder.metadata().unwrap().permissions().mode() & 0o777;
    let indexes = |folder: &Path| -> String {
        let sql = "SELECT group_concat(name ORDER BY name) FROM sqlite_schema WHERE type = 'index'";
        Writer::open(folder).unwrap().connection().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    assert_eq!((mode(&ours), indexes(&ours)), (mode(&theirs), indexes(&theirs)));

    std::fs::set_permissions(&ours, PermissionsExt::from_mode(0o750)).unwrap();
    Writer::open(&ours).unwrap();
    assert_eq!(mode(&ours), 0o750);
}
