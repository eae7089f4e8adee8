mod corpus;

use corpus::K;
use criterion::{Criterion, criterion_group, criterion_main};
use staleproof_store::Reader;

fn queries(criterion: &mut Criterion) {
    for rows in [1_000, 100_000] {
        let folder = tempfile::tempdir().unwrap();
        corpus::build(folder.path(), rows);
        let open = || Reader::open(folder.path()).unwrap().collection("notes");
        let (notes, query, tenth) = (open(), corpus::vector(0), corpus::a_tenth());
        let mut group = criterion.benchmark_group(format!("{rows} rows"));
        group.sample_size(20);
        group.bench_function("warm", |bench| bench.iter(|| notes.nearest(&query, K).unwrap()));
        group.bench_function("filtered", |bench| {
            bench.iter(|| notes.nearest_each(&[&query], K, &tenth).unwrap())
        });
        group.bench_function("cold", |bench| bench.iter(|| open().nearest(&query, K).unwrap()));
    }
}

criterion_group!(benches, queries);
criterion_main!(benches);
