//! The public API, as a Rust user meets it.

use staleproof::proptest::prelude::*;
use staleproof::proptest::test_runner::RngSeed;
use staleproof::{Fault, Kind, Verdict};
use std::sync::LazyLock;

include!("../examples/gate.rs");

#[test]
fn the_example_gates_a_correct_reader() -> staleproof::Result<()> {
    main()
}

static HARNESS: LazyLock<Harness> = LazyLock::new(|| Harness::new(Notes).unwrap());

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn notes_survive_any_schedule(schedule in HARNESS.schedules()) {
        if let Some(finding) = HARNESS.run(&schedule)? {
            prop_assert!(false, "{finding}");
        }
    }
}

/// `Notes` with another way to count.
struct Counting(fn(&std::path::Path) -> Result<u64, ReaderError>);
struct Counter(std::path::PathBuf, fn(&std::path::Path) -> Result<u64, ReaderError>);

impl Backend for Counting {
    fn database(&self) -> Database {
        Notes.database()
    }

    fn contract(&self) -> Contract {
        Notes.contract().faults([Fault::Kill, Fault::FrozenStat])
    }

    fn open(&self, path: &std::path::Path) -> Result<Box<dyn Reader>, ReaderError> {
        Ok(Box::new(Counter(path.into(), self.0)))
    }
}

impl Reader for Counter {
    fn read(&mut self, _: &Read) -> Result<Answer, ReaderError> {
        self.1(&self.0).map(Answer::Count)
    }
}

fn count_through(vfs: &str, path: &std::path::Path) -> Result<u64, ReaderError> {
    let connection =
        Connection::open_with_flags_and_vfs(path, OpenFlags::SQLITE_OPEN_READ_ONLY, vfs)?;
    Ok(connection.query_row("SELECT count(*) FROM notes", [], |row| row.get::<_, u32>(0))?.into())
}

#[test]
fn a_reader_that_bypasses_the_seams_is_told_what_could_not_reach_it() {
    let report = Harness::new(Counting(|path| count_through("unix", path)))
        .unwrap()
        .cases(100)
        .check()
        .unwrap();
    report.assert_passed();
    let [pauses, times] = report.left_out() else { panic!("{report}") };
    assert!(pauses.contains("pauses inside calls were left out") && times.contains("frozen-stat"));
    assert!(report.to_string().contains("writer kill"));
}

#[test]
fn a_panic_is_a_finding() {
    let fragile = Counting(|path| match count_through("staleproof", path)? {
        0 => panic!("no rows"),
        count => Ok(count),
    });
    let report = Harness::new(fragile).unwrap().cases(100).check().unwrap();
    assert_eq!(report.verdict(), Verdict::Fail);
    let finding = report.findings()[0];
    assert_eq!((finding.kind(), finding.read()), (Kind::Error, Some("count")));
    assert!(finding.to_string().contains("panicked: no rows"));
    assert!(std::panic::catch_unwind(|| report.assert_passed()).is_err());
}

#[test]
fn a_reader_in_process_is_located_by_its_backtrace() {
    const LINE: u32 = line!() + 3;
    let unlocked = Counting(|path| {
        let uri = format!("file:{}?immutable=1", path.display());
        let connection = Connection::open(uri)?;
        let count: u32 =
            connection.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?;
        Ok(count.into())
    });
    let report = Harness::new(unlocked).unwrap().cases(0).check().unwrap().to_string();
    assert!(report.contains(&format!("{LINE} |         let connection = ")), "{report}");
}

#[test]
fn a_reader_that_is_wrong_on_a_quiet_database_is_a_set_up_error() {
    let error = Harness::new(Counting(|_| Ok(99))).err().unwrap();
    assert!(error.to_string().contains("count: got 99, expected 8"), "{error}");
}

/// `Notes`, on a database that exists already.
struct Existing(std::path::PathBuf);

impl Backend for Existing {
    fn database(&self) -> Database {
        let put = "REPLACE INTO notes VALUES (:id, :text)";
        Database::new("notes.db", "", put, "DELETE FROM notes WHERE id = :id")
            .starting_from(self.0.clone())
    }

    fn contract(&self) -> Contract {
        Notes.contract()
    }

    fn open(&self, path: &std::path::Path) -> Result<Box<dyn Reader>, ReaderError> {
        Notes.open(path)
    }
}

#[test]
fn an_existing_database_gives_the_schema_and_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.db");
    let schema = "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT)";
    Connection::open(&path).unwrap().execute_batch(schema).unwrap();
    let before = std::fs::read(&path).unwrap();
    Harness::new(Existing(path.clone())).unwrap().cases(20).fuzz().unwrap().assert_passed();
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn the_library_does_what_the_command_does() -> staleproof::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let faulty =
        || Harness::load("planted:unescaped-path").map(|harness| harness.cases(100).jobs(1));
    for index in 1..=2 {
        faulty()?.shard(index, 2)?.out(path(&index.to_string())).check()?;
    }
    let merged = staleproof::Report::merge(&[path("1"), path("2")], &path("out"))?;
    assert_eq!(merged.findings(), faulty()?.check()?.findings());

    let files: Vec<_> =
        path("out/findings").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(faulty()?.replay(&files[0])?.verdict(), Verdict::Fail);
    staleproof::adopt(&files, &path("known"), Some("our paths are plain"))?;
    faulty()?.scenarios(path("known"))?.check()?.assert_passed();

    staleproof::Scaffold::adapter(staleproof::Language::Python).write(&path("new"))?;
    Harness::load(path("new/staleproof.toml").to_str().unwrap())?.cases(5).fuzz()?.assert_passed();
    Ok(())
}
