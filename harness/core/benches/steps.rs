//! One schedule under the harness, beside the floor: the same SQLite calls with no harness.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rusqlite::{Connection, OpenFlags};
use staleproof_core::backend::BackendSpec;
use staleproof_core::halt::Halt;
use staleproof_core::run::{Ending, Runner};
use staleproof_core::schedule::Schedule;
use staleproof_core::sql::connect;
use staleproof_core::{Backend, Contract, Database, Reader, ReaderError, preflight};
use staleproof_model::{Answer, Found, Read, ReadKind};
use std::path::Path;
use std::time::Duration;

const SETUP: &str = "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT)";
const PUT: &str = "REPLACE INTO notes VALUES (:id, :text)";
const ROUND: &str = "r1 open\nw1 open\nw1 commit put a\nr1 scan\nw1 commit put a\nr1 scan\nw1 checkpoint truncate\nr1 scan\nr1 close\nw1 close\n";

struct Notes;
struct Scanner(Connection);

impl Backend for Notes {
    fn database(&self) -> Database {
        Database::new("app.db", SETUP, PUT, "DELETE FROM notes WHERE id = :id")
    }

    fn contract(&self) -> Contract {
        Contract::default().reads([ReadKind::Scan])
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError> {
        Ok(Box::new(Scanner(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)))
    }
}

impl Reader for Scanner {
    fn read(&mut self, _: &Read) -> Result<Answer, ReaderError> {
        let mut statement = self.0.prepare("SELECT * FROM notes")?;
        let rows = statement.query_map([], |row| {
            Ok(Found::new(row.get::<_, String>(0)?, row.get::<_, String>(1)?))
        })?;
        Ok(Answer::Rows(rows.collect::<Result<_, _>>()?))
    }
}

fn floor(template: &[u8], rounds: usize) -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let path = folder.path().join("app.db");
    std::fs::write(&path, template)?;
    for round in 0..rounds {
        let mut reader = Notes.open(&path)?;
        let writer = connect(&path, &Halt::default())?;
        writer.execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY; PRAGMA schema_version",
        )?;
        for commit in 0..2 {
            writer.execute_batch("BEGIN IMMEDIATE")?;
            writer.execute(PUT, ["a", &format!("{round}.{commit}")])?;
            writer.execute_batch("COMMIT")?;
            reader.read(&Read::Scan)?;
        }
        writer.query_row("PRAGMA wal_checkpoint(truncate)", [], |_| Ok(()))?;
        reader.read(&Read::Scan)?;
        drop(reader);
    }
    Ok(())
}

fn template() -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    connect(&path, &Halt::default())?.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; {SETUP}; INSERT INTO notes VALUES ('a', 'alpha')"
    ))?;
    Ok(std::fs::read(path)?)
}

fn steps(criterion: &mut Criterion) {
    let setup = preflight::prepare(
        BackendSpec::in_process("notes", std::sync::Arc::new(Notes)),
        None,
        Halt::default(),
    )
    .unwrap();
    staleproof_intercept::pin_to_core(0);
    let (mut runner, template) = (Runner::new(&setup).unwrap(), template().unwrap());
    for rounds in [3, 30] {
        let schedule: Schedule = ROUND.repeat(rounds).parse().unwrap();
        let mut group = criterion.benchmark_group(format!("{} steps", schedule.steps.len()));
        group.throughput(Throughput::Elements(schedule.steps.len() as u64)).sample_size(20);
        group.warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
        group.bench_function("floor", |bench| bench.iter(|| floor(&template, rounds).unwrap()));
        group.bench_function("harness", |bench| {
            bench.iter(|| runner.run(&schedule, Ending::Abrupt).unwrap())
        });
    }
}

criterion_group!(benches, steps);
criterion_main!(benches);
