//! One case's folder: looks at its files, edits them, and keeps their times. It knows nothing of
//! actors. `permits` says when an edit is allowed.

use super::Scratch;
use super::clock::Clock;
use crate::actor::Site;
use crate::error::{Doing, Result};
use crate::evidence::{Files, Look};
use crate::halt::Halt;
use crate::schedule::{FileStep, Times};
use crate::sql::{connect, connect_read_only};
use rusqlite::Connection;
use staleproof_intercept::{Role, pages};
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

const SHM_BYTES: usize = 32 << 10;
/// More than a frame, and not a whole number of them.
const JUNK_BYTES: usize = 5000;

pub struct Disk {
    scratch: Scratch,
    /// As at the last look.
    files: Files,
    clock: Clock,
    /// Handles on main files, held until the case ends: closing one would drop this process's
    /// locks, and might let its inode number come back.
    held: Vec<File>,
    /// The other files that are known to be in the folder.
    strangers: Vec<OsString>,
}

impl Disk {
    pub fn new(mut scratch: Scratch, aged: bool, is_timed: bool) -> Self {
        let (held, strangers) = (Vec::new(), scratch.strangers());
        Disk {
            files: scratch.observe(),
            scratch,
            clock: Clock::new(aged, is_timed),
            held,
            strangers,
        }
    }

    pub fn site(&self) -> &Site {
        &self.scratch.site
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
        self.now().inspect(|now| {
            super::clock::restamp(crate::backend::Places::new(self.site(), reader).tmp(), *now)
        });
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
    pub fn look(&mut self, written: impl Fn(Role) -> bool) -> Look {
        self.look_at(|_| true, written)
    }

    /// The same, where only the `touched` files can have changed.
    pub fn look_at(
        &mut self,
        touched: impl Fn(Role) -> bool,
        written: impl Fn(Role) -> bool,
    ) -> Look {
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
        Look { before, after: self.files, changed, ..Look::default() }
    }

    /// Adds what only a closer look shows: other bytes at the same size, and new files.
    pub fn look_closer(&mut self, look: &mut Look) {
        look.rewritten = Role::FILES.map(|role| {
            let time = |files: &Files| files.0[role as usize].map(|file| file.modified);
            // Where the bytes cannot be compared, a new time is taken for new bytes.
            self.scratch.has_changed(role).unwrap_or(time(&look.before) != time(&look.after))
        });
        let known = std::mem::replace(&mut self.strangers, self.scratch.strangers());
        let created = self.strangers.iter().filter(|name| !known.contains(name));
        look.created = created.map(|name| name.to_string_lossy().into()).collect();
    }

    /// A writer that finds no lock empties the index. If a reader in this process has dropped its
    /// locks but still maps the file, its next look would end the harness with SIGBUS.
    pub fn keep_index_mapped(&mut self, look: &mut Look) {
        if let [Some(old), Some(new)] =
            [look.before, look.after].map(|files| files.0[Role::Shm as usize])
            && old.inode == new.inode
            && new.size < old.size
            && let Ok(file) = OpenOptions::new().write(true).open(self.path(Role::Shm))
        {
            let _ = file.set_len(old.size);
            self.files = self.scratch.observe();
            look.after = self.files;
        }
    }

    pub fn edit_sidecar(&mut self, step: FileStep) -> Result<Look> {
        use FileStep::*;
        let is_wal = matches!(step, CreateWal | RemoveWal | JunkWal);
        let role = if is_wal { Role::Wal } else { Role::Shm };
        let path = self.path(role);
        match step {
            CreateWal | CreateShm => fs::write(path, []).doing("create", path)?,
            RemoveWal | RemoveShm => fs::remove_file(path).doing("remove", path)?,
            _ => {
                let length = if is_wal { JUNK_BYTES } else { SHM_BYTES };
                let junk: Vec<_> = (0..length).map(|index| (index * 31 + 7) as u8).collect();
                let file = OpenOptions::new()
                    .write(true)
                    .append(is_wal)
                    .create(true)
                    .truncate(false)
                    .open(path);
                file.and_then(|mut file| file.write_all(&junk)).doing("write", path)?;
            }
        }
        Ok(self.look(|changed| changed == role))
    }

    /// The main file's pages, unless it is unreadable.
    pub fn back_up(&self) -> Option<Vec<u8>> {
        connect_read_only(self.path(Role::Db), "immutable=1")
            .and_then(|connection| pages(&connection))
            .ok()
    }

    /// Removes the sidecars, and puts these bytes in the database's place as `step` says.
    pub fn restore(&mut self, step: FileStep, bytes: &[u8]) -> Result<Look> {
        let (main, incoming) = (self.path(Role::Db).to_owned(), self.root().join("incoming"));
        let mut old = OpenOptions::new().read(true).write(true).open(&main).doing("open", &main)?;
        self.remove_sidecars()?;
        let done = match step {
            FileStep::Overwrite => old.set_len(0).and_then(|()| old.write_all(bytes)),
            FileStep::Recreate => fs::remove_file(&main).and_then(|()| fs::write(&main, bytes)),
            _ => fs::write(&incoming, bytes).and_then(|()| fs::rename(&incoming, &main)),
        };
        self.held.push(old);
        done.doing("replace", &main)?;
        if step != FileStep::Overwrite {
            self.clock.touch(Role::Folder);
        }
        Ok(self.look(|role| role == Role::Db))
    }

    /// Shows `work` a copy of the files as SQLite would recover them. `None` if they are unreadable.
    pub fn recovered<T>(
        &mut self,
        halt: &Halt,
        work: impl FnOnce(&Connection, Vec<u8>) -> T,
    ) -> Result<Option<T>> {
        let files = self.scratch.observe();
        let Some(main) = files.0[Role::Db as usize] else { return Ok(None) };
        let is_current = |file: &File| file.metadata().is_ok_and(|it| it.ino() == main.inode);
        if !self.held.last().is_some_and(is_current) {
            self.held.push(File::open(self.path(Role::Db)).doing("open", self.path(Role::Db))?);
        }
        let folder = tempfile::tempdir_in(self.root()).doing("create a folder in", self.root())?;
        let copy = |role: Role| folder.path().join(format!("copy{}", role.suffix()));
        let mut bytes = vec![0; main.size as usize];
        let read = self.held[self.held.len() - 1].read_exact_at(&mut bytes, 0);
        read.and_then(|()| fs::write(copy(Role::Db), bytes)).doing("copy", self.path(Role::Db))?;
        for role in [Role::Wal, Role::Journal].into_iter().filter(|role| files.has(*role)) {
            fs::copy(self.path(role), copy(role)).doing("copy", self.path(role))?;
        }
        let opened = connect(&copy(Role::Db), halt)
            .and_then(|connection| Ok((pages(&connection)?, connection)));
        Ok(opened.ok().map(|(image, connection)| work(&connection, image)))
    }

    /// What a last close does, whoever is still attached. `None` if the checkpoint is blocked.
    pub fn clean_up(&mut self, halt: &Halt) -> Result<Option<Look>> {
        let is_blocked = connect(self.path(Role::Db), halt).and_then(|connection| {
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        });
        if is_blocked != Ok(false) {
            return Ok(None);
        }
        self.remove_sidecars()?;
        Ok(Some(self.look(|_| true)))
    }

    fn remove_sidecars(&self) -> Result<()> {
        let paths = [Role::Shm, Role::Wal, Role::Journal].map(|role| self.path(role));
        let mut present = paths.into_iter().filter(|path| path.exists());
        present.try_for_each(|path| fs::remove_file(path).doing("remove", path))
    }
}
