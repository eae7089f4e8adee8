//! Readers on an ordinary connection, each with one habit, good or bad.

use super::notes::{self, Note};
use rusqlite::{Connection, ErrorCode};
use staleproof_core::probe;
use staleproof_core::{Reader, ReaderError};
use staleproof_model::{Answer, ErrorKind, Read};
use std::path::{Path, PathBuf};

const BATCH: usize = 1000;
const READS_PER_CONNECTION: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    LongLived,
    PerCall,
    CacheByVersion,
    AlwaysImmutable,
    CacheForever,
    CacheByMainFile,
    CacheByBothFiles,
    CacheAcrossConnections,
    CacheOverRecycling,
    ReopensAfterClose,
    Writable,
    NeverEndsTransaction,
    EndsTransactionLate,
    NoTransaction,
    TransactionPerBatch,
    GivesUpOnCommit,
    ImmutableWithoutShm,
    ImmutableWhenLocked,
    ImmutableWhenUnwritable,
    DeletesLoneWal,
    HashesFiles,
    UnescapedPath,
    ReopensOnNewInode,
}

pub struct Plain {
    path: PathBuf,
    habit: Habit,
    connection: Option<Connection>,
    cache: Option<(String, Vec<Note>)>,
    reads: usize,
    inode: Option<u64>,
    closed: bool,
}

impl Plain {
    pub fn new(path: &Path, habit: Habit) -> Self {
        Plain {
            path: path.into(),
            habit,
            connection: None,
            cache: None,
            reads: 0,
            inode: None,
            closed: false,
        }
    }

    fn stat(&self, suffix: &str) -> Option<probe::Stat> {
        probe::stat(notes::beside(&self.path, suffix)).ok()
    }

    fn connect(&self) -> Result<Connection, ReaderError> {
        let fall_back_on = |codes: &[ErrorCode]| {
            let connection = notes::open(&self.path, false)?;
            match notes::number(&connection, "PRAGMA schema_version") {
                Err(error)
                    if error.sqlite_error_code().is_some_and(|code| codes.contains(&code)) =>
                {
                    notes::open(&self.path, true)
                }
                _ => Ok(connection),
            }
        };
        if self.habit == Habit::DeletesLoneWal
            && self.stat("-shm").is_none()
            && self.stat("-wal").is_some()
        {
            std::fs::remove_file(notes::beside(&self.path, "-wal"))?;
        }
        Ok(match self.habit {
            Habit::AlwaysImmutable => notes::open(&self.path, true),
            Habit::Writable => Connection::open(&self.path),
            Habit::UnescapedPath => {
                notes::open_uri(&format!("file:{}?mode=ro", self.path.display()))
            }
            Habit::ImmutableWithoutShm => notes::open(&self.path, self.stat("-shm").is_none()),
            Habit::ImmutableWhenLocked => fall_back_on(&[ErrorCode::DatabaseBusy]),
            Habit::ImmutableWhenUnwritable => {
                fall_back_on(&[ErrorCode::ReadOnly, ErrorCode::CannotOpen])
            }
            _ => notes::open(&self.path, false),
        }?)
    }

    fn cached(&mut self, connection: &Connection, read: &Read) -> rusqlite::Result<Answer> {
        let _snapshot = connection.unchecked_transaction()?;
        let key = match self.habit {
            Habit::CacheForever => String::new(),
            Habit::CacheByMainFile => format!("{:?}", self.stat("")),
            Habit::CacheByBothFiles => format!("{:?} {:?}", self.stat(""), self.stat("-wal")),
            _ => notes::number(connection, "PRAGMA data_version")?.to_string(),
        };
        let cache = match self.cache.take() {
            Some(cache) if cache.0 == key => cache,
            _ => (key, notes::all(connection)?),
        };
        Ok(notes::answer(&self.cache.insert(cache).1, read))
    }

    fn answer(&mut self, connection: &Connection, read: &Read) -> Result<Answer, ReaderError> {
        use Habit::*;
        Ok(match (self.habit, read) {
            (
                CacheByVersion
                | CacheForever
                | CacheByMainFile
                | CacheByBothFiles
                | CacheAcrossConnections
                | CacheOverRecycling,
                _,
            ) => self.cached(connection, read)?,
            (NeverEndsTransaction | EndsTransactionLate, _) => {
                if connection.is_autocommit() {
                    connection.execute_batch("BEGIN")?;
                } else if self.habit == EndsTransactionLate {
                    connection.execute_batch("COMMIT; BEGIN")?;
                }
                notes::query(connection, read)?
            }
            (NoTransaction, Read::Scan) => {
                let ids: Vec<_> = notes::all(connection)?.into_iter().map(|(id, ..)| id).collect();
                notes::in_transaction(connection, &Read::Get(ids))?
            }
            (TransactionPerBatch, Read::Get(ids)) => {
                let batches = ids
                    .chunks(BATCH)
                    .map(|batch| notes::by_ids(&*connection.unchecked_transaction()?, batch));
                notes::answer(&batches.collect::<rusqlite::Result<Vec<_>>>()?.concat(), &Read::Scan)
            }
            (GivesUpOnCommit, _) => {
                let version = notes::number(connection, "PRAGMA data_version")?;
                let answer = notes::query(connection, read)?;
                if notes::number(connection, "PRAGMA data_version")? != version {
                    return Err(ReaderError::new(
                        ErrorKind::Busy,
                        "the database changed during the read",
                    ));
                }
                answer
            }
            (HashesFiles, _) => {
                let answer = notes::in_transaction(connection, read)?;
                for suffix in ["", "-shm"] {
                    drop(probe::read(notes::beside(&self.path, suffix)));
                }
                answer
            }
            _ => notes::in_transaction(connection, read)?,
        })
    }
}

impl Reader for Plain {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        use Habit::*;
        if self.closed && self.habit != ReopensAfterClose {
            return Err(ReaderError::new(ErrorKind::Closed, "the reader was closed"));
        }
        if self.habit == ReopensOnNewInode {
            let inode = self.stat("").map(|stat| stat.inode);
            self.connection.take_if(|_| self.inode != inode);
            self.inode = inode;
        }
        let connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let answer = self.answer(&connection, read);
        self.reads += 1;
        self.connection = match self.habit {
            PerCall | CacheAcrossConnections | ImmutableWithoutShm | DeletesLoneWal => None,
            CacheOverRecycling if self.reads.is_multiple_of(READS_PER_CONNECTION) => None,
            _ => Some(connection),
        };
        answer
    }

    fn close(&mut self) -> Result<(), ReaderError> {
        (self.connection, self.closed) = (None, true);
        Ok(())
    }

    fn write(&mut self) -> Result<(), ReaderError> {
        let connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        Ok(self
            .connection
            .insert(connection)
            .execute_batch("UPDATE meta SET generation = generation")?)
    }
}
