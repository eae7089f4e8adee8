//! Ranking is exact, whatever the size and the numbers.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use staleproof_store::{Reader, Record, Writer};

fn nearest(vectors: &[Vec<f32>], query: &[f32], k: usize) -> Vec<(usize, f32)> {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(folder.path()).unwrap();
    writer.create_collection("c").unwrap();
    let records: Vec<_> = vectors
        .iter()
        .enumerate()
        .map(|(id, vector)| Record::new(id.to_string(), "", &**vector))
        .collect();
    writer.add("c", &records).unwrap();
    let hits = Reader::open(folder.path()).unwrap().collection("c").nearest(query, k).unwrap();
    hits.iter().map(|hit| (hit.record.id.parse().unwrap(), hit.distance)).collect()
}

#[test]
fn small_and_threaded_scans_agree_with_float64() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for (rows, dimension) in [(50, 3), (200, 67), (6000, 385)] {
        let mut vector =
            || (0..dimension).map(|_| random.next_u32() as i32 as f32 / 1e9).collect::<Vec<_>>();
        let (query, vectors) = (vector(), (0..rows).map(|_| vector()).collect::<Vec<_>>());
        let dot = |a: &[f32], b: &[f32]| {
            a.iter().zip(b).map(|(x, y)| f64::from(*x) * f64::from(*y)).sum::<f64>()
        };
        let distance =
            |row: &Vec<f32>| 1.0 - dot(row, &query) / (dot(row, row) * dot(&query, &query)).sqrt();
        let mut wanted: Vec<_> = vectors.iter().map(distance).enumerate().collect();
        wanted.sort_by(|a, b| a.1.total_cmp(&b.1));
        let found = nearest(&vectors, &query, 20);
        assert_eq!(found.len(), 20);
        for (found, wanted) in found.iter().zip(wanted) {
            assert!(
                found.0 == wanted.0 && (f64::from(found.1) - wanted.1).abs() < 1e-6,
                "{found:?} {wanted:?}"
            );
        }
    }
}

#[test]
fn ties_go_by_age_and_extreme_numbers_rank_correctly() {
    let vectors = [[0.0, 0.0], [0.0, 1e-42], [-3e38, 0.0], [3e38, 0.0], [1e-42, 0.0], [0.0, 1.0]]
        .map(Vec::from);
    for query in [[1.0, 0.0], [3e38, 0.0], [1e-42, 0.0]] {
        assert_eq!(
            nearest(&vectors, &query, 9),
            [(3, 0.0), (4, 0.0), (0, 1.0), (1, 1.0), (5, 1.0), (2, 2.0)]
        );
        assert_eq!(nearest(&vectors, &query, 3), [(3, 0.0), (4, 0.0), (0, 1.0)]);
    }
    assert_eq!(nearest(&vectors, &[0.0, 0.0], 2), [(0, 1.0), (1, 1.0)]);
    assert_eq!(nearest(&vectors, &[1.0, 0.0], 0), []);
}

/// Cutting a number to its upper half takes most from one just below the next such number.
#[test]
fn the_row_that_loses_most_to_the_rough_scan_is_still_found() {
    let worst = f32::from_bits(1f32.to_bits() | 0xffff);
    for dimension in [2, 7, 64, 385] {
        let query = vec![1.0; dimension];
        let mut near = query.clone();
        near[0] = 1.02;
        let vectors = [near.clone(), near.clone(), near, vec![worst; dimension]];
        let found = nearest(&vectors, &query, 1);
        assert_eq!(found[0].0, 3, "{dimension}");
    }
}
