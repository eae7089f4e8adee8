//! Readers that need more than the default contract: they recover, commit, or never meet a WAL.

use super::notes::{self, Note};
use rusqlite::{Connection, TransactionBehavior};
use staleproof_core::{Reader, ReaderError, probe};
use staleproof_model::{Answer, Read};
use std::path::{Path, PathBuf};

const CHANGE_COUNTER: std::ops::Range<usize> = 24..28;
const RAISE: &str = "UPDATE meta SET generation = generation + 1 RETURNING generation";

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    ReadOnly,
    Recovers,
    CountsReads,
    CountsReadsLate,
    CounterBeforeLoad,
    CounterAfterLoad,
}

impl Way {
    pub fn commits(self) -> bool {
        matches!(self, Way::CountsReads | Way::CountsReadsLate)
    }
}

pub struct Writing {
    path: PathBuf,
    way: Way,
    key: Option<i64>,
    cache: Vec<Note>,
}

impl Writing {
    pub fn new(path: &Path, way: Way) -> Self {
        Writing { path: path.into(), way, key: None, cache: Vec::new() }
    }

    /// Raises the generation with each read, as a program that counts its hits would.
    fn refresh_and_count(&mut self) -> rusqlite::Result<()> {
        let mut connection = Connection::open(&self.path)?;
        let is_late = self.way == Way::CountsReadsLate;
        let behaviour =
            if is_late { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
        let transaction = connection.transaction_with_behavior(behaviour)?;
        if self.key.take() != Some(notes::number(&transaction, "SELECT generation FROM meta")?) {
            self.cache = notes::all(&transaction)?;
        }
        if is_late {
            transaction.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
        }
        let raised = notes::number(&transaction, RAISE)?;
        transaction.commit()?;
        self.key = Some(raised);
        Ok(())
    }

    /// A journal means that the main file may show a counter that is not committed.
    fn counter(&self) -> std::io::Result<Option<i64>> {
        let has_journal = || probe::stat(notes::beside(&self.path, "-journal")).is_ok();
        let (before, bytes) = (has_journal(), probe::read(&self.path)?);
        let counter = bytes[CHANGE_COUNTER].iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte));
        Ok((!before && !has_journal()).then_some(counter))
    }
}

impl Reader for Writing {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        match self.way {
            Way::ReadOnly => self.cache = notes::all(&notes::open(&self.path, false)?)?,
            Way::Recovers => self.cache = notes::all(&Connection::open(&self.path)?)?,
            Way::CountsReads | Way::CountsReadsLate => self.refresh_and_count()?,
            Way::CounterBeforeLoad | Way::CounterAfterLoad => {
                let key = self.counter()?;
                if key.is_none() || key != self.key {
                    self.cache = notes::all(&notes::open(&self.path, false)?)?;
                    self.key =
                        if self.way == Way::CounterAfterLoad { self.counter()? } else { key };
                }
            }
        }
        Ok(notes::answer(&self.cache, read))
    }
}
