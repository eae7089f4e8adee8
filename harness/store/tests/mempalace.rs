//! The store and MemPalace 3.11.0 read each other's files and give the same answers.

mod peer;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};
use staleproof_store::{Filter, Reader, Record, Selection, Writer};
use std::path::Path;

type Answers = Vec<Vec<(String, f64)>>;

fn mempalace(folder: &Path, role: &str, calls: &[Value]) -> Answers {
    serde_json::from_value(peer::run("3.11.0", folder, role, calls)).unwrap()
}

struct Dice(ChaCha8Rng);

impl Dice {
    fn below(&mut self, bound: u32) -> usize {
        (self.0.next_u32() % bound) as usize
    }

    fn word(&mut self) -> &'static str {
        ["apple", "Birch", "cedar", "größe", "elm_tree", "fig", "gorse", "hazel", "x", "42"]
            [self.below(10)]
    }

    fn vector(&mut self) -> Vec<f32> {
        (0..24).map(|_| self.below(2001) as f32 / 1000.0 - 1.0).collect()
    }

    fn records(&mut self, ids: impl Iterator<Item = usize>) -> Vec<Record> {
        let record = |id| {
            let text = (0..1 + self.below(8)).map(|_| self.word()).collect::<Vec<_>>().join(" ");
            let record =
                Record::new(format!("id{id}"), text, self.vector()).with("size", self.below(10));
            if self.below(5) == 0 { record } else { record.with("room", self.word()) }
        };
        ids.map(record).collect()
    }

    fn filter(&mut self) -> Value {
        let (word, size) = (self.word(), self.below(10));
        match self.below(8) {
            0 => json!({ "room": word }),
            1 => json!({ "room": { "$ne": word } }),
            2 => json!({ "room": { "$in": [word, self.word()] }, "size": { "$nin": [size] } }),
            3 => json!({ "size": { "$gt": size, "$lte": 8.5 } }),
            4 => json!({ "room": { "$contains": "e" }, "size": { "$gte": size } }),
            5 => json!({ "$or": [{ "room": { "$lt": word } }, self.filter()] }),
            6 => json!({ "$and": [{ "size": { "$eq": size } }, self.filter()] }),
            _ => json!({}),
        }
    }
}

fn write(folder: &Path, ours: bool, records: &[Record], deleted: &[String]) {
    if ours {
        let mut writer = Writer::open(folder).unwrap();
        writer.create_collection("notes").unwrap();
        writer.upsert("notes", records).unwrap();
        writer.delete("notes", &Selection::ids(deleted)).unwrap();
        return;
    }
    let column = |field: fn(&Record) -> Value| records.iter().map(field).collect::<Vec<_>>();
    let upsert = json!({
        "ids": column(|record| json!(record.id)),
        "documents": column(|record| json!(record.text)),
        "metadatas": column(|record| json!(record.metadata)),
        "embeddings": column(|record| json!(record.vector)),
    });
    mempalace(folder, "write", &[json!(["upsert", upsert]), json!(["delete", { "ids": deleted }])]);
}

fn compare(folder: &Path, dice: &mut Dice) {
    let notes = Reader::open(folder).unwrap().collection("notes");
    let (mut calls, mut ours) = (Vec::new(), Answers::new());
    for _ in 0..60 {
        let (vector, condition, words) =
            (dice.vector(), dice.filter(), format!("{} {} fig", dice.word(), dice.word()));
        let text = if dice.below(3) == 0 { json!({ "$contains": dice.word() }) } else { json!({}) };
        let by_metadata = Filter::all().metadata(&condition).unwrap();
        let filter = by_metadata.clone().text(&text).unwrap();
        calls.push(json!(["query", { "query_embeddings": [vector], "n_results": 10, "where": condition, "where_document": text }]));
        let hits = notes.nearest_each(&[vector], 10, &filter).unwrap().remove(0);
        ours.push(hits.into_iter().map(|hit| (hit.record.id, hit.distance.into())).collect());
        calls.push(
            json!(["get", { "where": condition, "where_document": text, "offset": 2, "limit": 7 }]),
        );
        let page = notes.get(&Selection::all().filter(filter).page(2, 7)).unwrap();
        ours.push(
            page.into_iter()
                .map(|record| (record.id, record.text.chars().count() as f64))
                .collect(),
        );
        calls.push(
            json!(["lexical_search", { "query": words, "n_results": 10, "where": condition }]),
        );
        let matches = notes.search(&words, 10, &by_metadata).unwrap();
        ours.push(matches.into_iter().map(|hit| (hit.record.id, hit.score)).collect());
    }
    let theirs = mempalace(folder, "read", &calls);
    assert!(
        theirs.len() == ours.len() && ours.iter().filter(|answer| !answer.is_empty()).count() > 120
    );
    for ((ours, theirs), call) in ours.iter().zip(&theirs).zip(&calls) {
        let same = ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1e-5);
        assert!(same, "{call}\n{ours:?}\n{theirs:?}");
    }
}

#[test]
fn whichever_writes_first_both_read_the_same() {
    for we_start in [false, true] {
        let (folder, dice) =
            (tempfile::tempdir().unwrap(), &mut Dice(ChaCha8Rng::seed_from_u64(we_start.into())));
        for (round, ours) in [we_start, !we_start, we_start].into_iter().enumerate() {
            let deleted: Vec<_> = (0..20).map(|_| format!("id{}", dice.below(300))).collect();
            write(
                folder.path(),
                ours,
                &dice.records((0..300 + 50 * round).step_by(round + 1)),
                &deleted,
            );
            compare(folder.path(), dice);
        }
    }
}
