//! A Rust backend with writes of its own.

use staleproof::{
    Answer, Backend, Contract, Database, ErrorKind, Found, Harness, Kind, Read, ReadKind, Reader,
    ReaderError,
};
use staleproof_store::testing::SCHEMA;
use staleproof_store::{FILE_NAME, Record, Selection, Writer};
use std::path::Path;

/// The store's writer. With `appends`, it also makes a write that reads a record before it replaces it.
struct Store {
    appends: bool,
}

struct Client {
    writer: Writer,
    reader: staleproof_store::Reader,
}

fn failure(error: staleproof_store::Error) -> ReaderError {
    let is_busy =
        error.to_string().contains("locked") || matches!(error, staleproof_store::Error::Busy);
    ReaderError::new(if is_busy { ErrorKind::Busy } else { ErrorKind::Other }, error)
}

impl Backend for Store {
    fn database(&self) -> Database {
        let setup =
            format!("{SCHEMA} INSERT INTO collections (name, created_at) VALUES ('notes', '');");
        Database::new(FILE_NAME, &setup, "", "")
    }

    fn contract(&self) -> Contract {
        Contract::default().reads([ReadKind::Scan]).faults([])
    }

    fn writes(&self) -> Vec<String> {
        let names = if self.appends { &["append"][..] } else { &["add", "upsert", "delete"] };
        names.iter().map(|name| name.to_string()).collect()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError> {
        let folder = path.parent().unwrap();
        let writer = Writer::open(folder).map_err(failure)?;
        Ok(Box::new(Client {
            writer,
            reader: staleproof_store::Reader::open(folder).map_err(failure)?,
        }))
    }
}

impl Reader for Client {
    fn read(&mut self, _: &Read) -> Result<Answer, ReaderError> {
        let records = self.reader.collection("notes").scan().map_err(failure)?;
        Ok(Answer::Rows(
            records.into_iter().map(|record| Found::new(record.id, record.text)).collect(),
        ))
    }

    fn apply(&mut self, name: &str, n: usize) -> Result<String, ReaderError> {
        let record = |id: String, text: String| [Record::new(id, text, [1.0, 0.0])];
        let written = match name {
            "add" => self.writer.add("notes", &record(format!("note{n}"), "new".into())),
            "upsert" => self.writer.upsert("notes", &record("shared".into(), format!("text{n}"))),
            "delete" => {
                return Ok(self
                    .writer
                    .delete("notes", &Selection::all())
                    .map_err(failure)?
                    .to_string());
            }
            _ => {
                let earlier = self.reader.collection("notes").scan().map_err(failure)?;
                let text = earlier.first().map_or("", |record| &record.text);
                self.writer.upsert("notes", &record("shared".into(), format!("{text} text{n}")))
            }
        };
        written.map(|()| String::new()).map_err(failure)
    }
}

#[test]
fn the_stores_writer_passes() {
    let report = Harness::new(Store { appends: false }).unwrap().cases(100).check().unwrap();
    report.assert_passed();
    assert!(report.to_string().contains("6 pairs of the program's own writes raced"), "{report}");
}

#[test]
fn a_read_before_a_write_of_the_stores_loses_an_update() {
    let report = Harness::new(Store { appends: true }).unwrap().cases(0).check().unwrap();
    let kinds: Vec<_> = report.findings().iter().map(|finding| finding.kind()).collect();
    assert_eq!(kinds, [Kind::Race], "{report}");
}
