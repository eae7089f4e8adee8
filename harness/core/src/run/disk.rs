//! One case's folder: looks at its files, edits them, and keeps their times. It knows nothing of
//! actors. The catalogue says when an edit is allowed.

use super::clock::Clock;
use crate::catalogue::MainFile;
use crate::error::{Doing, Result};
use crate::evidence::FileChange;
use crate::files::{FileState, Files};
use crate::halt::Halt;
use crate::image::Image;
use crate::other_files::{Choice, OtherFiles};
use crate::process::{CasePaths, Placeholders};
use crate::schedule::Times;
use crate::scratch::{Recoverable, Scratch, Spare};
use crate::sql::{connect, connect_read_only};
use staleproof_intercept::{Role, pages};
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::Seek;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

pub struct Disk {
    scratch: Scratch,
    /// As at the last look.
    files: Files,
    clock: Clock,
    /// Handles on main files, held until the case ends: closing one would drop this process's
    /// locks, and might let its inode number come back.
    held: Vec<File>,
    /// The other files that are known to be in the folder.
    other_files: Vec<OsString>,
    /// For the copies in which states are recovered.
    spare: Arc<Spare>,
}

impl Disk {
    pub fn new(mut scratch: Scratch, spare: Arc<Spare>, aged: bool, is_timed: bool) -> Self {
        let (held, other_files) = (Vec::new(), scratch.other_files());
        Disk {
            files: scratch.observe(),
            scratch,
            clock: Clock::new(aged, is_timed),
            held,
            other_files,
            spare,
        }
    }

    pub fn paths(&self) -> &CasePaths {
        &self.scratch.paths
    }

    /// The case's own folder, which holds the database's.
    pub fn root(&self) -> &Path {
        &self.scratch.root
    }

    pub fn path(&self, role: Role) -> &Path {
        self.scratch.path(role)
    }

    pub fn files(&self) -> Files {
        self.files
    }

    pub fn times(&self) -> [Duration; 5] {
        self.clock.shown()
    }

    /// `None` unless the clock is virtual.
    pub fn now(&self) -> Option<Duration> {
        self.clock.virtual_now()
    }

    pub fn advance_to(&mut self, time: Duration) {
        self.clock.advance_to(time);
    }

    /// Keeps the files in a reader's `{tmp}` in step with its clock.
    pub fn restamp(&self, reader: u8) {
        if let Some(now) = self.now() {
            super::clock::restamp(Placeholders::new(self.paths(), reader).tmp(), now);
        }
    }

    /// Tells watchers of the last write to the WAL once more.
    pub fn repeat_event(&self) {
        super::clock::set_modified(self.path(Role::Wal), self.times()[Role::Wal as usize]);
    }

    pub fn set_times(&mut self, times: Times) {
        self.clock.set(times);
    }

    pub fn crossed_second(&self) -> bool {
        self.clock.crossed_second()
    }

    pub fn set_writable(&self, writable: bool) {
        self.scratch.set_writable(writable);
    }

    pub fn copy_to(&self, destination: &Path) -> Result<()> {
        self.scratch.copy_to(destination)
    }

    pub fn refuse_links(&self) -> Result<()> {
        self.scratch.refuse_links("the program")
    }

    pub fn remember_contents(&mut self) {
        self.scratch.remember_contents(&self.files);
    }

    /// Looks at the files again and advances the time of each that changed.
    pub fn observe(&mut self, written: impl Fn(Role) -> bool) -> FileChange {
        self.observe_only(|_| true, written)
    }

    /// The same, where only the `touched` files can have changed.
    pub fn observe_only(
        &mut self,
        touched: impl Fn(Role) -> bool,
        written: impl Fn(Role) -> bool,
    ) -> FileChange {
        let before = self.files;
        self.files = Files(Role::FILES.map(|role| {
            if touched(role) { self.scratch.observe_one(role) } else { before.0[role as usize] }
        }));
        let shape =
            |files: &Files, role| files.0[role as usize].map(|file| (file.size, file.inode));
        let changed = Role::FILES
            .map(|role| written(role) || shape(&before, role) != shape(&self.files, role));
        for role in Role::FILES.into_iter().filter(|role| changed[*role as usize]) {
            self.clock.touch(role);
            if before.has(role) != self.files.has(role) {
                self.clock.touch(Role::Folder);
            }
        }
        FileChange { before, after: self.files, changed, ..FileChange::default() }
    }

    /// Adds what only a closer look shows: other bytes at the same size, and new files.
    pub fn add_hidden_changes(&mut self, change: &mut FileChange) {
        change.rewritten = Role::FILES.map(|role| {
            let time = |files: &Files| files.0[role as usize].map(|file| file.modified);
            // Where the bytes cannot be compared, a new time is taken for new bytes.
            self.scratch.has_changed(role).unwrap_or(time(&change.before) != time(&change.after))
        });
        let known = std::mem::replace(&mut self.other_files, self.scratch.other_files());
        let created = self.other_files.iter().filter(|name| !known.contains(name));
        change.created = created.map(|name| name.to_string_lossy().into()).collect();
    }

    /// A writer that finds no lock empties the index. If a reader in this process has dropped its
    /// locks but still maps the file, its next look would end the harness with SIGBUS.
    pub fn keep_index_mapped(&mut self, change: &mut FileChange) {
        if let [Some(old), Some(new)] =
            [change.before, change.after].map(|files| files.0[Role::Shm as usize])
            && old.inode == new.inode
            && new.size < old.size
            && let Ok(file) = OpenOptions::new().write(true).open(self.path(Role::Shm))
        {
            let _ = file.set_len(old.size);
            self.files = self.scratch.observe();
            change.after = self.files;
        }
    }

    pub fn edit(&mut self, role: Role, edit: fn(&Path) -> io::Result<()>) -> Result<FileChange> {
        edit(self.path(role)).doing("edit", self.path(role))?;
        Ok(self.observe(|changed| changed == role))
    }

    /// The main file's pages, unless it is unreadable.
    pub fn back_up(&self, earlier: &Image) -> Option<Image> {
        let connection = connect_read_only(self.path(Role::Db), "immutable=1").ok()?;
        Image::read(&pages(&connection).ok()?[..], earlier).ok()
    }

    /// Removes the sidecars, and has `put` bring this image into the database's place.
    pub fn restore(
        &mut self,
        image: &Image,
        put: fn(&MainFile, &Image) -> io::Result<()>,
    ) -> Result<FileChange> {
        let (path, spare) = (self.path(Role::Db).to_owned(), self.root().join("incoming"));
        let handle = OpenOptions::new().read(true).write(true).open(&path).doing("open", &path)?;
        self.remove_sidecars()?;
        let done = put(&MainFile { path: &path, handle: &handle, spare: &spare }, image);
        self.held.push(handle);
        done.doing("replace", &path)?;
        let inode = |file: Option<FileState>| file.map(|file| file.inode);
        if inode(self.scratch.observe_one(Role::Db)) != inode(self.files.0[Role::Db as usize]) {
            self.clock.touch(Role::Folder);
        }
        Ok(self.observe(|role| role == Role::Db))
    }

    /// At its first byte, if there is one.
    fn main_file(&mut self) -> Result<Option<&File>> {
        let Some(main) = self.scratch.observe_one(Role::Db) else { return Ok(None) };
        let is_current = |file: &File| file.metadata().is_ok_and(|it| it.ino() == main.inode);
        if !self.held.last().is_some_and(is_current) {
            self.held.push(File::open(self.path(Role::Db)).doing("open", self.path(Role::Db))?);
        }
        let mut held = &self.held[self.held.len() - 1];
        held.rewind().doing("read", self.path(Role::Db))?;
        Ok(Some(held))
    }

    pub fn read_other_files(
        &self,
        earlier: &OtherFiles,
        are_private: impl Fn(&str) -> bool,
    ) -> Result<OtherFiles> {
        self.scratch.read_other_files(earlier, are_private)
    }

    /// The whole folder with nothing recovered. The WAL and the journal count among its other files.
    pub fn as_left(&mut self, earlier: &Image) -> Result<Image> {
        let path = self.path(Role::Db).to_owned();
        let choose =
            |name: &str| if path.ends_with(name) { Choice::LeaveOut } else { Choice::Read };
        let files = OtherFiles::read(self.paths().folder.path(), earlier.other_files(), choose)?;
        Ok(self.main_image(earlier)?.with_other_files(files).found_in(self.root()))
    }

    fn main_image(&mut self, earlier: &Image) -> Result<Image> {
        match self.main_file()? {
            Some(main) => Image::read(main, earlier).doing("read", self.path(Role::Db)),
            None => Ok(Image::missing()),
        }
    }

    /// Copies the files that hold the state. With `wal`, that file takes the place of the WAL.
    pub fn copy_files(&mut self, wal: Option<&Path>, earlier: &Image) -> Result<Recoverable> {
        let main = self.main_image(earlier)?;
        let copy = Recoverable::new(self.root(), main, self.spare.clone())?;
        for (role, path) in [
            (Role::Wal, wal.unwrap_or(self.path(Role::Wal))),
            (Role::Journal, self.path(Role::Journal)),
        ] {
            if path.exists() {
                fs::copy(path, copy.copies.path(role)).doing("copy", path)?;
            }
        }
        Ok(copy)
    }

    /// Keeps the WAL as it is now, and returns where. There may be none.
    pub fn save_wal(&self) -> Result<PathBuf> {
        let (wal, saved) = (self.path(Role::Wal), self.root().join("saved-wal"));
        let _ = fs::remove_file(&saved);
        if wal.exists() {
            fs::copy(wal, &saved).doing("copy", wal)?;
        }
        Ok(saved)
    }

    /// What a last close does, whoever is still attached. `None` if the checkpoint is blocked.
    pub fn clean_up(&mut self, halt: &Halt) -> Result<Option<FileChange>> {
        let is_blocked = connect(self.path(Role::Db), halt).and_then(|connection| {
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        });
        if is_blocked != Ok(false) {
            return Ok(None);
        }
        self.remove_sidecars()?;
        Ok(Some(self.observe(|_| true)))
    }

    fn remove_sidecars(&self) -> Result<()> {
        let paths = [Role::Shm, Role::Wal, Role::Journal].map(|role| self.path(role));
        let mut present = paths.into_iter().filter(|path| path.exists());
        present.try_for_each(|path| fs::remove_file(path).doing("remove", path))
    }
}
