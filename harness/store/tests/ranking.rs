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
    for (rows, dimension) in [(50, 3), (200, 67), (22_000, 385)] {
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

/// Each small number of the best row is just short of one step, so its code misses all of them.
#[test]
fn the_row_that_loses_most_to_its_code_is_still_found() {
    for dimension in [2, 7, 64, 385, 1500] {
        let row = |small: f32| [vec![127.0], vec![small; dimension - 1]].concat();
        let mut query = vec![1.0; dimension];
        query[0] = 0.0;
        let mut rival = row(0.0);
        rival[1..].iter_mut().take((dimension - 1) * 2 / 5).for_each(|number| *number = 1.0);
        assert_eq!(nearest(&[rival.clone(), rival, row(0.499)], &query, 1)[0].0, 2, "{dimension}");
    }
}

/// With `k` as large as the collection, no row is ruled out.
#[test]
fn ruling_rows_out_changes_no_result_among_near_twins_and_ties() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for (dimension, spread) in [(1, 1.0), (2, 1.0), (3, 1e-3), (48, 1e-2), (385, 1e-4), (1100, 0.0)]
    {
        let mut vector = || {
            let size = 10f32.powi((random.next_u32() % 30) as i32 - 15);
            (0..dimension)
                .map(|_| size * (1.0 + spread * (random.next_u32() as i32 as f32 / 1e9)))
                .collect::<Vec<_>>()
        };
        let vectors: Vec<_> = (0..150).map(|_| vector()).collect();
        let (query, vectors) = (vector(), [vectors.clone(), vectors].concat());
        let all = nearest(&vectors, &query, vectors.len());
        for k in [1, 5, 40] {
            assert_eq!(nearest(&vectors, &query, k), all[..k], "{dimension}, {k}");
        }
    }
}
