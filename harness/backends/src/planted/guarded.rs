//! A reader built like the store's: immutable while it can prove that nothing changed, and live
//! otherwise. Each [`Hole`] leaves out one part of that proof.

use super::notes;
use rusqlite::Connection;
use staleproof_core::probe;
use staleproof_core::{Reader, ReaderError};
use staleproof_model::{Answer, ErrorKind, Read};
use staleproof_store::testing::{SharedLock, has_moved};
use std::path::{Path, PathBuf};

const ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Hole {
    NoSignature,
    NoGeneration,
    GenerationOnly,
    FailureEqualsFailure,
    SignatureFirst,
    WalNeedsShm,
    OnlyNearestValidated,
    ErrorsEscape,
    RetiredIsClosed,
    NoLock,
    ProbesOnce,
    KeepsLink,
    IgnoresJournalMode,
}

/// `None` if it could not be read.
type Signature = Option<(Option<probe::Stat>, i64, i64)>;

enum Handle {
    Immutable(Connection, Signature),
    Live(Connection),
}

pub struct Guarded {
    path: PathBuf,
    hole: Option<Hole>,
    handle: Option<Handle>,
}

impl Guarded {
    pub fn new(path: &Path, hole: Option<Hole>) -> std::io::Result<Self> {
        let path = if hole == Some(Hole::KeepsLink) { path.into() } else { path.canonicalize()? };
        Ok(Guarded { path, hole, handle: None })
    }

    fn has(&self, hole: Hole) -> bool {
        self.hole == Some(hole)
    }

    fn size(&self, suffix: &str) -> Option<u64> {
        probe::stat(notes::beside(&self.path, suffix)).ok().map(|stat| stat.size)
    }

    fn signature(&self) -> Signature {
        let stat = probe::stat(&self.path).ok()?;
        let fresh = if self.has(Hole::FailureEqualsFailure) {
            notes::open_uri(&format!("file:{}?immutable=1", self.path.display())).ok()?
        } else {
            notes::open(&self.path, true).ok()?
        };
        let pages = notes::number(&fresh, "PRAGMA page_count").ok()?;
        let generation = notes::number(&fresh, "SELECT generation FROM meta").ok()?;
        Some(match self.hole {
            Some(Hole::NoSignature) => (None, 0, 0),
            Some(Hole::NoGeneration) => (Some(stat), pages, 0),
            Some(Hole::GenerationOnly) => (None, 0, generation),
            _ => (Some(stat), pages, generation),
        })
    }

    fn has_sidecars(&self) -> Result<bool, ReaderError> {
        let probe = || (self.size("-wal").is_some(), self.size("-shm").is_some());
        let mut found = probe();
        if found.0 != found.1 && !self.has(Hole::ProbesOnce) {
            found = probe();
        }
        match found {
            (wal, shm) if wal == shm => Ok(wal),
            _ => Err(ReaderError::new(ErrorKind::Refused, "incomplete sidecar set")),
        }
    }

    fn open(&self, held: &mut Option<SharedLock>) -> Result<Handle, ReaderError> {
        let lock = SharedLock::take(notes::open(&self.path, true)?)?;
        if !lock.in_wal_mode()? && !self.has(Hole::IgnoresJournalMode) {
            return Ok(Handle::Live(notes::open(&self.path, false)?));
        }
        *held = Some(lock);
        if self.has(Hole::NoLock) {
            *held = None;
        }
        let baseline = self.signature();
        Ok(if self.has_sidecars()? {
            Handle::Live(notes::open(&self.path, false)?)
        } else {
            Handle::Immutable(notes::open(&self.path, true)?, baseline)
        })
    }

    fn is_current(&self, handle: &Handle) -> bool {
        let (connection, baseline) = match handle {
            Handle::Live(connection) => return has_moved(connection) == Ok(false),
            Handle::Immutable(connection, baseline) => (connection, baseline),
        };
        let wal_is_empty = || {
            self.size("-wal").unwrap_or(0) == 0
                || (self.has(Hole::WalNeedsShm) && self.size("-shm").is_none())
        };
        let is_same = || {
            self.signature() == *baseline
                && (baseline.is_some() || self.has(Hole::FailureEqualsFailure))
        };
        match self.hole {
            Some(Hole::SignatureFirst) => is_same() && wal_is_empty(),
            Some(Hole::GenerationOnly) => wal_is_empty() && is_same(),
            _ => wal_is_empty() && is_same() && has_moved(connection) == Ok(false),
        }
    }
}

impl Reader for Guarded {
    fn read(&mut self, read: &Read) -> Result<Answer, ReaderError> {
        let mut held = None;
        for _ in 0..ATTEMPTS {
            let handle = self.handle.take().map_or_else(|| self.open(&mut held), Ok)?;
            let (Handle::Immutable(connection, _) | Handle::Live(connection)) = &handle;
            let is_live = matches!(handle, Handle::Live(_));
            let unvalidated =
                self.has(Hole::OnlyNearestValidated) && !matches!(read, Read::Nearest { .. });
            if (is_live || unvalidated || self.has(Hole::ErrorsEscape)) && !self.is_current(&handle)
            {
                continue;
            }
            let result = notes::in_transaction(connection, read);
            let trusted =
                is_live || unvalidated || (result.is_err() && self.has(Hole::ErrorsEscape));
            if trusted || self.is_current(&handle) {
                self.handle = result.is_ok().then_some(handle);
                return Ok(result?);
            }
            if self.has(Hole::RetiredIsClosed) {
                return Err(ReaderError::new(ErrorKind::Closed, "the handle is closed"));
            }
        }
        Err(ReaderError::new(ErrorKind::Busy, "the database kept changing"))
    }
}
