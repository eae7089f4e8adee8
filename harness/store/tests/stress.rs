//! Free-running threads against a real writer process, with nothing scheduled.

use staleproof_store::{Options, Reader, Record, Strategy, Writer};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const FOLDER: &str = "STRESS_WRITER_FOLDER";
const COMMITS: usize = 300;
const ROWS: usize = 40;

fn commit(writer: &mut Writer, version: usize) {
    let record = |id: usize| {
        Record::new(id.to_string(), format!("{version:0300}"), [1.0, (id + version) as f32])
    };
    writer.upsert("c", &(0..ROWS).map(record).collect::<Vec<_>>()).unwrap();
}

/// Opens, commits and closes over and over, which is the hardest writer for an immutable reader.
fn churn(folder: &str) {
    for version in 1..=COMMITS {
        commit(&mut Writer::open(folder).unwrap(), version);
        eprintln!("{version}");
    }
}

#[test]
fn threads_never_see_a_stale_or_torn_state() {
    if let Ok(folder) = std::env::var(FOLDER) {
        return churn(&folder);
    }
    for strategy in [Strategy::Signature, Strategy::Locked] {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::open(folder.path()).unwrap();
        writer.create_collection("c").unwrap();
        commit(&mut writer, 0);
        drop(writer);
        let open =
            || Reader::open_with(folder.path(), Options::default().strategy(strategy)).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .arg("--nocapture")
            .env(FOLDER, folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (acknowledged, done) = (AtomicUsize::new(0), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let reading = scope.spawn(|| {
                // New readers let the sidecars go now and then, so that both modes are met.
                while !done.load(SeqCst) {
                    let notes = open().collection("c");
                    let read = || {
                        let floor = acknowledged.load(SeqCst);
                        let hits = notes.nearest(&[1.0, 0.0], ROWS).unwrap();
                        let version: usize = hits[0].record.text.parse().unwrap();
                        assert!(version >= floor, "stale");
                        assert_eq!(hits.len(), ROWS);
                        for (place, hit) in hits.iter().enumerate() {
                            assert_eq!(hit.record.text, hits[0].record.text, "torn");
                            let exact = 1.0 - 1.0 / 1f32.hypot(hit.record.vector[1]);
                            assert!(
                                (hit.distance - exact).abs() < 1e-6,
                                "an outdated matrix at {place}"
                            );
                        }
                    };
                    std::thread::scope(|scope| {
                        [read; 3]
                            .map(|read| scope.spawn(move || (0..4).for_each(|_| read())))
                            .map(drop)
                    });
                    drop(notes);
                    std::thread::sleep(std::time::Duration::from_millis(3));
                }
            });
            for line in BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok) {
                line.parse().map_or_else(
                    |_| eprintln!("{line}"),
                    |version| acknowledged.store(version, SeqCst),
                );
            }
            done.store(true, SeqCst);
            reading.join().unwrap();
        });
        assert!(child.wait().unwrap().success());
        assert_eq!(acknowledged.load(SeqCst), COMMITS);
    }
}
