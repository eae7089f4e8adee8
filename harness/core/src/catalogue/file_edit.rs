//! Steps that edit the database's files behind the processes' backs.

use crate::files::Files;
use crate::image::Image;
use crate::schedule::FileStep;
use staleproof_intercept::Role;
use std::fs::File;
use std::io;
use std::path::Path;

pub struct FileEdit {
    /// A scenario spells it as `files NAME`.
    pub step: FileStep,
    /// Why the step must be skipped now. An edit is legal only where SQLite promises to cope.
    pub refusal: fn(&Conditions) -> Option<&'static str>,
    pub effect: Effect,
    /// A step that the minimiser tries in its place.
    pub simpler: Option<FileStep>,
}

pub enum Effect {
    /// Changes this file (`Db`, `Wal`, `Shm` or `Journal`), given its path, and leaves the database's contents as they are. Readers
    /// then see a new time on it. Closing the main file or `-shm` drops this process's locks on it,
    /// so open those only if nobody is attached.
    Edit(Role, fn(&Path) -> io::Result<()>),
    /// Keeps the present state for a later restore.
    BackUp,
    /// Puts the last backup, or else the starting database, in the main file's place. The sidecars
    /// have been removed.
    Restore(fn(&MainFile, &Image) -> io::Result<()>),
}

pub struct MainFile<'a> {
    pub path: &'a Path,
    /// Open for writing, and held until the case ends.
    pub handle: &'a File,
    /// A free path on the same file system.
    pub spare: &'a Path,
}

/// How things stand when an edit is attempted.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub files: Files,
    pub rollback_journal: bool,
    pub attachment: Attachment,
    pub writer_is_open: bool,
    pub writer_is_paused: bool,
    pub call_is_paused: bool,
    /// A commit whose writer was killed may or may not have survived.
    pub in_doubt: bool,
    /// The harness created the `-wal`, and nobody has opened it.
    pub wal_is_untouched: bool,
}

/// Who has the database open, as far as its locks show. Only an [`Effect::Edit`] is told.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Attachment {
    Nobody,
    /// Idle readers hold a shared lock on the main file, and use no index.
    ImmutableReaders,
    #[default]
    Somebody,
}

impl Conditions {
    /// The refusal for an edit that needs the files to itself.
    pub fn unless_detached(&self) -> Option<&'static str> {
        (self.attachment != Attachment::Nobody).then_some("somebody is attached")
    }

    /// The refusal for a restore.
    pub fn unless_idle(&self) -> Option<&'static str> {
        if self.call_is_paused {
            Some("a call is paused")
        } else if self.writer_is_open {
            Some("a writer is open")
        } else {
            None
        }
    }
}
