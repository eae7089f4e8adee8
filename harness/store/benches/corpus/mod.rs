//! The data that the benchmarks query.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use staleproof_store::{Filter, Record, Writer};
use std::path::Path;

pub const DIMENSION: usize = 384;
pub const K: usize = 10;
const BATCH: usize = 10_000;

pub fn vector(seed: usize) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
    (0..DIMENSION).map(|_| random.next_u32() as i32 as f32 / 2e9).collect()
}

/// Leaves a clean database, with no sidecar.
pub fn build(folder: &Path, rows: usize) {
    let mut writer = Writer::open(folder).unwrap();
    writer.create_collection("notes").unwrap();
    for first in (0..rows).step_by(BATCH) {
        let record = |id| {
            Record::new(format!("id{id}"), format!("note {id}"), vector(id + 1))
                .with("room", format!("r{}", id % 10))
        };
        writer
            .add("notes", &(first..rows.min(first + BATCH)).map(record).collect::<Vec<_>>())
            .unwrap();
    }
}

pub fn a_tenth() -> Filter {
    Filter::all().metadata(&serde_json::json!({ "room": "r3" })).unwrap()
}
