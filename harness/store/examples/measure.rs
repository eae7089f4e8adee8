//! The store's side of `ci/benchmark store`. `measure FOLDER ROWS` builds a store, and
//! `measure FOLDER` prints median query times in milliseconds and the peak memory, as JSON.

#[path = "../benches/corpus/mod.rs"]
mod corpus;

use corpus::K;
use staleproof_store::Reader;
use std::time::Instant;

/// Of at least three calls, and as many as fit in half a second.
fn median<T>(work: impl Fn() -> T) -> f64 {
    let mut times = Vec::new();
    while times.len() < 3 || times.iter().sum::<f64>() < 500.0 {
        let started = Instant::now();
        std::hint::black_box(work());
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() {
    let folder = std::env::args().nth(1).expect("a folder");
    if let Some(rows) = std::env::args().nth(2) {
        return corpus::build(folder.as_ref(), rows.parse().expect("a number of rows"));
    }
    let open = || Reader::open(&folder).unwrap().collection("notes");
    let (query, tenth) = (corpus::vector(0), corpus::a_tenth());
    let cold = median(|| open().nearest(&query, K).unwrap());
    let notes = open();
    let warm = median(|| notes.nearest(&query, K).unwrap());
    let filtered = median(|| notes.nearest_each(&[&query], K, &tenth).unwrap());
    let top: Vec<_> =
        notes.nearest(&query, K).unwrap().into_iter().map(|hit| hit.record.id).collect();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    println!(
        "{}",
        serde_json::json!({ "cold": cold, "warm": warm, "filtered": filtered, "peak_kib": peak, "query": query, "top": top })
    );
}
