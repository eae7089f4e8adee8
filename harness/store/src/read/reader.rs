use super::cache::Cache;
use super::files::Files;
use super::handle::{Handle, View};
use super::lifetime::{Attempt, Failure, Lifetime};
use super::{Options, Signature};
use crate::{CollectionInfo, Error, FILE_NAME, Result, tables};
use rusqlite::Connection;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A read-only view of a store. Every read shows one committed state, no older than the call.
///
/// Clones share one connection and one cache, and take turns on them. For reads in parallel,
/// open a reader for each thread.
#[derive(Clone)]
pub struct Reader(Arc<Shared>);

struct Shared {
    path: PathBuf,
    options: Options,
    lifetime: Lifetime<Handle>,
}

/// A reader's current handle, unvalidated.
pub struct Inspection<'a> {
    /// The handle's own connection.
    pub connection: &'a Connection,
    /// `"immutable"` or `"live"`.
    pub mode: &'static str,
    /// Differs after the handle is replaced.
    pub handle: u64,
    /// Differs after a matrix is loaded, and is absent until then.
    pub matrix: Option<u64>,
    /// The handle's baseline and the file's present signature.
    pub signatures: Option<(Signature, Signature)>,
}

impl Reader {
    /// Opens the existing store in `folder` with the default options.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Reader::open_with(folder, Options::default())
    }

    /// Opens the existing store in `folder`.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = folder.as_ref().join(FILE_NAME);
        let path = std::path::absolute(&path).map_err(Error::io("find", &path))?;
        let reader = Reader(Arc::new(Shared { path, options, lifetime: Lifetime::new() }));
        reader.read(|connection, _| tables::has_lexical_index(connection))?;
        Ok(reader)
    }

    /// In order of name.
    pub fn collections(&self) -> Result<Vec<CollectionInfo>> {
        self.read(|connection, _| tables::collections(connection))
    }

    /// Final: this reader, its clones and their collections fail with [`Error::Closed`] from now on.
    pub fn close(&self) {
        self.0.lifetime.close();
    }

    #[doc(hidden)]
    pub fn inspect<T>(&self, mut look: impl FnMut(Inspection) -> T) -> Result<T> {
        self.with_handle(|handle| {
            let (mode, signatures) = match &handle.view {
                View::Immutable(_, baseline) => {
                    let fresh = handle.files.connect(true);
                    let now = fresh.and_then(|fresh| Signature::read(&handle.files, &fresh));
                    ("immutable", now.ok().map(|now| (baseline.clone(), now)))
                }
                View::Locked { .. } => ("immutable", None),
                View::Live(..) => ("live", None),
            };
            Attempt::Done(look(Inspection {
                connection: handle.connection(),
                mode,
                handle: handle.identity,
                matrix: handle.cache.identity,
                signatures,
            }))
        })
    }

    pub(super) fn read<T>(
        &self,
        mut read: impl FnMut(&Connection, &mut Cache) -> Result<T>,
    ) -> Result<T> {
        self.with_handle(|handle| handle.attempt(&mut read))?
    }

    fn with_handle<T>(&self, attempt: impl FnMut(&mut Handle) -> Attempt<T>) -> Result<T> {
        let Shared { path, options, lifetime } = &*self.0;
        let mut held = None;
        let open = || Handle::open(Files::at(path, options.probe)?, options.strategy, &mut held);
        lifetime.query(open, attempt).map_err(|failure| match failure {
            Failure::Closed => Error::Closed,
            Failure::Exhausted => Error::KeptChanging,
            Failure::Open(error) => error,
        })
    }
}
