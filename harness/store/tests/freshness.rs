//! A writer that acts at each of the reader's own probes. The harness explores far more; these
//! tests let the crate stand alone.

use staleproof_store::testing::FileStat;
use staleproof_store::{Error, FILE_NAME, Options, Reader, Record, Strategy, Writer};
use std::cell::RefCell;
use std::fs;
use std::path::Path;

type Intrusion = (usize, Box<dyn FnOnce()>);

thread_local! {
    /// What to do, after how many more probes.
    static INTRUSION: RefCell<Option<Intrusion>> = const { RefCell::new(None) };
}

/// File times stand still.
fn probe(path: &Path) -> std::io::Result<FileStat> {
    match INTRUSION.take() {
        Some((0, intrude)) => intrude(),
        waiting => INTRUSION.set(waiting.map(|(probes, intrude)| (probes - 1, intrude))),
    }
    Ok(FileStat { modified: 0, changed: 0, ..FileStat::of(path)? })
}

fn put(folder: &Path, text: &str) -> Writer {
    let mut writer = Writer::open(folder).unwrap();
    writer.create_collection("c").unwrap();
    writer.upsert("c", &[Record::new("a", text, [1.0])]).unwrap();
    writer
}

fn open(folder: &Path, strategy: Strategy) -> Result<Reader, Error> {
    Reader::open_with(folder, Options::default().strategy(strategy).probe(probe))
}

fn text(reader: &Reader) -> String {
    reader.collection("c").nearest(&[1.0], 1).unwrap().remove(0).record.text
}

fn files(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

const STRATEGIES: [Strategy; 2] = [Strategy::Signature, Strategy::Locked];

#[test]
fn a_close_at_any_probe_does_not_hide_its_commit() {
    for (strategy, probes) in
        STRATEGIES.into_iter().flat_map(|strategy| (0..12).map(move |probes| (strategy, probes)))
    {
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "alpha");
        let reader = open(folder.path(), strategy).unwrap();
        assert_eq!((text(&reader), files(folder.path())), ("alpha".into(), 1));
        let writer = put(folder.path(), "omega");
        INTRUSION.set(Some((probes, Box::new(|| drop(writer)))));
        assert_eq!(text(&reader), "omega");
        INTRUSION.take();
    }
}

#[test]
fn a_whole_write_at_any_probe_of_a_cold_open_is_seen_afterwards() {
    for (strategy, probes) in
        STRATEGIES.into_iter().flat_map(|strategy| (0..5).map(move |probes| (strategy, probes)))
    {
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "alpha");
        let path = folder.path().to_owned();
        INTRUSION.set(Some((probes, Box::new(move || drop(put(&path, "omega"))))));
        assert_eq!(text(&open(folder.path(), strategy).unwrap()), "omega");
    }
}

#[test]
fn a_replaced_file_is_noticed_in_every_mode() {
    for (strategy, live) in
        STRATEGIES.into_iter().flat_map(|strategy| [(strategy, false), (strategy, true)])
    {
        let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        put(other.path(), "omega");
        let writer = Some(put(folder.path(), "alpha")).filter(|_| live);
        let reader = open(folder.path(), strategy).unwrap();
        assert_eq!(text(&reader), "alpha");
        drop(writer);
        for entry in fs::read_dir(folder.path()).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
        fs::rename(other.path().join(FILE_NAME), folder.path().join(FILE_NAME)).unwrap();
        assert_eq!(text(&reader), "omega");
    }
}

#[test]
fn a_warm_reader_keeps_its_handle_and_matrix_until_something_is_committed() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "alpha");
    let reader = open(folder.path(), Strategy::Signature).unwrap();
    let state =
        || (text(&reader), reader.inspect(|it| (it.mode, it.handle, it.matrix.unwrap())).unwrap());
    let first = state();
    let wal = folder.path().join(format!("{FILE_NAME}-wal"));
    fs::write(&wal, []).unwrap();
    assert_eq!((first.1.0, state()), ("immutable", first.clone()));
    assert!(matches!(open(folder.path(), Strategy::Signature), Err(Error::IncompleteSidecars)));

    let mut writer = put(folder.path(), "omega");
    let live = state();
    assert_eq!((&*live.0, live.1.0, state()), ("omega", "live", live.clone()));
    writer.upsert("c", &[Record::new("a", "again", [1.0])]).unwrap();
    let rebuilt = state();
    assert!(first.1.1 != live.1.1 && rebuilt.1.1 == live.1.1 && rebuilt.1.2 != live.1.2);
}

#[test]
fn a_failed_signature_read_matches_nothing() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "alpha");
    let reader = open(folder.path(), Strategy::Signature).unwrap();
    assert_eq!(text(&reader), "alpha");
    let path = folder.path().join(FILE_NAME);
    fs::write(&path, vec![7; fs::metadata(&path).unwrap().len() as usize]).unwrap();
    assert!(matches!(reader.collection("c").nearest(&[1.0], 1), Err(Error::Sqlite(_))));
}

#[test]
fn a_rollback_journal_database_is_read_live_and_a_close_is_final() {
    let folder = tempfile::Builder::new().prefix("a #?%é").tempdir().unwrap();
    put(folder.path(), "alpha").connection().pragma_update(None, "journal_mode", "DELETE").unwrap();
    let reader = open(folder.path(), Strategy::Signature).unwrap();
    assert_eq!((text(&reader), reader.inspect(|it| it.mode).unwrap()), ("alpha".into(), "live"));
    let notes = reader.collection("c");
    reader.close();
    assert_eq!(text(&open(folder.path(), Strategy::Signature).unwrap()), "alpha");
    assert!(matches!(notes.count(), Err(Error::Closed)));
}

#[test]
fn under_frozen_times_only_the_generation_tells_a_same_size_write() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "alpha");
    let reader = open(folder.path(), Strategy::Signature).unwrap();
    put(folder.path(), "omega");
    let (baseline, now) = reader.inspect(|it| it.signatures.unwrap()).unwrap();
    let changed = baseline.compare(&now).into_iter().filter(|(_, changed)| *changed);
    assert_eq!(changed.collect::<Vec<_>>(), [("generation", true)]);
}

#[test]
fn a_generation_is_checked_wherever_in_meta_it_lies() {
    for other_keys in [0, 1000] {
        let folder = tempfile::tempdir().unwrap();
        let fill = format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT {other_keys}) INSERT INTO meta SELECT i, hex(zeroblob(20)) FROM n"
        );
        put(folder.path(), "alpha").connection().execute_batch(&fill).unwrap();
        let reader = open(folder.path(), Strategy::Signature).unwrap();
        let handle = || reader.inspect(|it| it.handle).unwrap();
        let first = handle();
        assert_eq!((text(&reader), handle()), ("alpha".into(), first));
        put(folder.path(), "omega");
        assert_eq!(text(&reader), "omega");
    }
}
