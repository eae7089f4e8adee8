//! The read-only side.

mod cache;
mod collection;
mod files;
mod handle;
mod lifetime;
mod lock;
mod reader;
mod signature;

pub use collection::Collection;
pub use files::{FileStat, read_only_uri};
pub use lock::{SharedLock, has_moved};
pub use reader::{Inspection, Reader};
pub use signature::Signature;

use std::sync::Mutex;

/// How a reader of a quiet database learns that a writer has been there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Compares file metadata and the write generation, and holds no lock between reads. It
    /// misses a same-size write only if the writer skips the generation and file times stand still.
    #[default]
    Signature,
    /// Holds SQLite's shared lock, which is right for any writer and any clock. Writers then leave
    /// their sidecars behind, and cannot lock exclusively or leave WAL mode.
    Locked,
}

/// Settings for [`Reader::open_with`].
#[derive(Clone, Copy, Debug)]
pub struct Options {
    strategy: Strategy,
    probe: files::Probe,
}

impl Default for Options {
    fn default() -> Self {
        Options { strategy: Strategy::default(), probe: FileStat::of }
    }
}

impl Options {
    /// Chooses how the reader notices writes.
    pub fn strategy(self, strategy: Strategy) -> Self {
        Options { strategy, ..self }
    }

    /// Replaces `stat`, so that a harness can pause at it and freeze it.
    #[doc(hidden)]
    pub fn probe(self, probe: fn(&std::path::Path) -> std::io::Result<FileStat>) -> Self {
        Options { probe, ..self }
    }
}
