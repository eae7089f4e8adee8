//! A program written against the first release, and files that each release made. None of this is ever
//! edited to keep a test green.

use staleproof::{
    Answer, Backend, Contract, Database, ErrorKind, Fault, Found, Harness, Kind, Read, ReadKind,
    Reader, ReaderError, Schedule, Verdict, probe,
};
use std::path::{Path, PathBuf};
use std::time::Duration;

fn released(commit: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(commit).join(name)
}

struct Sized;

/// Keys its cache on the main file's size.
struct SizedReader(PathBuf, u64, Vec<Found>);

impl Backend for Sized {
    fn database(&self) -> Database {
        Database::new(
            "app.db",
            "CREATE TABLE notes (id PRIMARY KEY, body)",
            "REPLACE INTO notes VALUES (:id, :text)",
            "DELETE FROM notes WHERE id = :id",
        )
        .on_commit("")
        .dimension(2)
    }

    fn contract(&self) -> Contract {
        let contract =
            Contract::default().reads([ReadKind::Scan]).faults([Fault::Kill]).own_files([".lock"]);
        contract
            .creates_sidecars(true)
            .peers_excuse_busy(true)
            .refuses_writes(true)
            .close_is_final(false)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError> {
        Ok(Box::new(SizedReader(path.into(), 0, Vec::new())))
    }
}

impl Reader for SizedReader {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        if *read != Read::Scan {
            Err(staleproof_store::Error::Closed)?;
        }
        if std::mem::replace(&mut self.1, probe::stat(&self.0)?.size) != self.1 {
            let flags = staleproof::rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
            let db = staleproof::rusqlite::Connection::open_with_flags(&self.0, flags)?;
            let found = |row: &staleproof::rusqlite::Row| {
                Ok(Found::new(row.get::<_, String>(0)?, row.get::<_, String>(1)?))
            };
            self.2 = db
                .prepare("SELECT * FROM notes")?
                .query_map([], found)?
                .collect::<Result<_, _>>()?;
        }
        Ok(Answer::Rows(self.2.clone()))
    }

    fn write(&mut self) -> Result<(), ReaderError> {
        Err(ReaderError::new(ErrorKind::Other, "read-only"))
    }
}

#[test]
fn a_program_still_compiles_and_finds_its_bug() -> staleproof::Result<()> {
    let harness = Harness::new(Sized)?.seed(3).cases(5).time(Duration::from_secs(600));
    let schedule: Schedule = "r1 open\nr1 scan\nw1 open\nw1 commit put a\nr1 scan".parse()?;
    let finding = harness.run(&schedule)?.unwrap();
    assert_eq!((finding.kind(), finding.read()), (Kind::Stale, Some("scan")));
    assert_eq!(finding.scenario().parse::<Schedule>()?, schedule);
    let report = harness.check()?;
    assert_eq!((report.verdict(), report.left_out().len()), (Verdict::Fail, 0));
    assert_eq!((Fault::FrozenStat.name(), Verdict::Fail.name()), ("frozen-stat", "fail"));
    Ok(())
}

#[test]
fn a_backend_file_a_known_finding_and_a_pinned_trace_still_mean_the_same() -> staleproof::Result<()>
{
    for (commit, kind) in [("ac1c3fc", Kind::Stale), ("dfac2e9", Kind::Torn)] {
        let harness = Harness::load(released(commit, "staleproof.toml").to_str().unwrap())?;
        let known = released(commit, "known.scenario");
        assert_eq!(harness.replay(&known)?.findings()[0].kind(), kind);
        let report = harness.run_scenarios(&[known, released(commit, "pinned.scenario")])?;
        report.assert_passed();
        assert!(report.to_string().contains("accepted: ") && report.to_string().contains("2 run"));
    }
    Ok(())
}

#[test]
fn a_store_database_still_opens_whole() -> Result<(), Box<dyn std::error::Error>> {
    use staleproof_store::{FILE_NAME, Filter, Record};
    for commit in ["ac1c3fc", "dfac2e9"] {
        let folder = tempfile::tempdir()?;
        std::fs::copy(released(commit, FILE_NAME), folder.path().join(FILE_NAME))?;
        staleproof_store::Writer::open(folder.path())?
            .add("notes", &[Record::new("c", "new", [1.0, 1.0])])?;
        let reader = staleproof_store::Reader::open(folder.path())?;
        let notes = reader.collection("notes");
        let first = &notes.nearest(&[1.0, 0.0], 1)?[0].record;
        assert_eq!(
            (&*first.text, &first.metadata["wing"], &first.metadata["n"]),
            ("alpha größe", &"east".into(), &7.into())
        );
        assert_eq!((notes.count()?, notes.search("bravo", 9, &Filter::all())?.len()), (3, 1));
    }
    Ok(())
}
