use staleproof::rusqlite::{Connection, OpenFlags};
use staleproof::{
    Answer, Backend, Contract, Database, Harness, Read, ReadKind, Reader, ReaderError,
};

struct Notes;
struct NotesReader(Connection);

impl Backend for Notes {
    fn database(&self) -> Database {
        Database::new(
            "app.db",
            "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT)",
            "REPLACE INTO notes VALUES (:id, :text)",
            "DELETE FROM notes WHERE id = :id",
        )
    }

    fn contract(&self) -> Contract {
        Contract::default().reads([ReadKind::Count])
    }

    fn open(&self, path: &std::path::Path) -> Result<Box<dyn Reader>, ReaderError> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(Box::new(NotesReader(connection)))
    }
}

impl Reader for NotesReader {
    fn read(&mut self, _: &Read) -> Result<Answer, ReaderError> {
        let count: u32 = self.0.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?;
        Ok(Answer::Count(count.into()))
    }
}

// In your crate, this is a #[test].
fn main() -> staleproof::Result<()> {
    Harness::new(Notes)?.check()?.assert_passed();
    Ok(())
}
