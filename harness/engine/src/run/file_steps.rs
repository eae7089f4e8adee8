//! Edits to the files themselves, allowed only where SQLite promises to cope.
//!
//! With nobody attached: an empty `-wal` may be created or removed; `-shm` may be created, removed
//! or garbled; junk may follow the WAL's last frame. Under an immutable connection's lock alone,
//! an empty `-wal` may be created, and removed while nobody has opened it. A restore removes the
//! sidecars and renames in one step, with no writer open and no call paused. A WAL is never cut,
//! and never removed from under the database that its commits belong to.

use super::Part;
use super::case::{Case, Skip};
use super::scratch::Files;
use super::situation::Happening;
use crate::actor::Activity;
use crate::contract::Fault;
use crate::error::{Doing, Result};
use crate::schedule::{FileStep, Who};
use crate::sql::connect;
use rusqlite::{Connection, OpenFlags};
use staleproof_intercept::{Op, Role, pages};
use staleproof_model::Table;
use staleproof_store::testing::read_only_uri;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::Write;

const SHM_BYTES: usize = 32 << 10;
/// More than a frame, and not a whole number of them.
const JUNK_BYTES: usize = 5000;

#[derive(Default)]
pub(super) struct FileFaults {
    backup: Option<(Vec<u8>, Table)>,
    /// We created the `-wal`, and nobody has opened it.
    wal_is_untouched: bool,
    /// Held until the case ends, so that no inode number comes back.
    replaced: Vec<File>,
    /// Files that readers have left in the folder.
    pub strangers: Vec<OsString>,
}

#[derive(PartialEq)]
enum Attached {
    Nobody,
    OnlyALock,
    Somebody,
}

impl Case<'_, '_> {
    pub fn file_step(&mut self, step: FileStep) -> Result<Skip> {
        if let Some(reason) = self.forbids(step)? {
            return Ok(Some(reason.into()));
        }
        let role = match step {
            FileStep::CreateWal | FileStep::RemoveWal | FileStep::JunkWal => Role::Wal,
            FileStep::CreateShm | FileStep::RemoveShm | FileStep::GarbleShm => Role::Shm,
            FileStep::Backup | FileStep::Restore => Role::Db,
        };
        let path = self.scratch.path(role).to_owned();
        let junk = |length| (0..length).map(|index| (index * 31 + 7) as u8).collect::<Vec<_>>();
        let mut note = String::new();
        match step {
            FileStep::CreateWal | FileStep::CreateShm => {
                fs::write(&path, []).doing("create", &path)?
            }
            FileStep::RemoveWal | FileStep::RemoveShm => {
                fs::remove_file(&path).doing("remove", &path)?
            }
            FileStep::JunkWal | FileStep::GarbleShm => {
                let is_wal = role == Role::Wal;
                let file = OpenOptions::new()
                    .write(true)
                    .append(is_wal)
                    .create(true)
                    .truncate(false)
                    .open(&path);
                let bytes = junk(if is_wal { JUNK_BYTES } else { SHM_BYTES });
                file.and_then(|mut file| file.write_all(&bytes)).doing("write", &path)?;
                self.note(if is_wal { Happening::JunkWal } else { Happening::GarbledShm });
            }
            FileStep::Backup => {
                // An immutable connection reads the file without dropping this process's locks.
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                let connection = Connection::open_with_flags(read_only_uri(&path, true), flags);
                let Ok(bytes) = connection.and_then(|connection| pages(&connection)) else {
                    return Ok(Some("the database is unreadable".into()));
                };
                note = format!("of state {}", self.settled());
                self.file_faults.backup =
                    Some((bytes, self.history.states[self.settled()].table.clone()));
            }
            FileStep::Restore => note = self.restore()?,
        }
        if role == Role::Wal {
            self.file_faults.wal_is_untouched = step == FileStep::CreateWal;
        }
        self.flights.values_mut().for_each(|flight| flight.witnesses.file_step = true);
        self.observe_files(|changed| changed == role && step != FileStep::Backup);
        self.write_line(Part::Whole, note);
        Ok(None)
    }

    fn forbids(&mut self, step: FileStep) -> Result<Option<&'static str>> {
        let files = self.files;
        let writer_paused = self.flights.keys().any(|who| !who.is_reader());
        let unsettled =
            files.wal_holds_data() || files.has(Role::Journal) || self.transactions.has_doubts();
        Ok(match step {
            FileStep::Backup if unsettled || writer_paused => {
                Some("the main file is not the whole database")
            }
            FileStep::Restore if !self.flights.is_empty() => Some("a call is paused"),
            FileStep::Restore if !self.writers.is_empty() => Some("a writer is open"),
            FileStep::Backup | FileStep::Restore => None,
            _ if self.start.rollback_journal => Some("not in WAL mode"),
            FileStep::CreateWal if files.has(Role::Wal) => Some("it exists"),
            FileStep::CreateShm if files.has(Role::Shm) => Some("it exists"),
            FileStep::RemoveWal if !files.has(Role::Wal) => Some("it does not exist"),
            FileStep::RemoveShm if !files.has(Role::Shm) => Some("it does not exist"),
            FileStep::RemoveWal if files.wal_holds_data() => Some("it is not empty"),
            _ => match (self.attached()?, step) {
                (Attached::Nobody, _) | (Attached::OnlyALock, FileStep::CreateWal) => None,
                (Attached::OnlyALock, FileStep::RemoveWal) if self.file_faults.wal_is_untouched => {
                    None
                }
                _ => Some("somebody is attached"),
            },
        })
    }

    fn attached(&mut self) -> Result<Attached> {
        if !self.writers.is_empty() || self.flights.keys().any(|who| !who.is_reader()) {
            return Ok(Attached::Somebody);
        }
        if self.flights.is_empty() && self.readers.is_empty() {
            return Ok(Attached::Nobody);
        }
        if !self.rig.has_helper {
            return Ok(Attached::Somebody);
        }
        let mut lock = |role| self.lab.strongest_lock(self.scratch.path(role).into());
        let (main, index) = (lock(Role::Db)?, lock(Role::Shm)?);
        let alone = self.flights.is_empty() && !self.files.has(Role::Shm) && self.rig.pauses;
        Ok(match (main, index) {
            (None, None) => Attached::Nobody,
            (Some(false), None) if alone => Attached::OnlyALock,
            _ => Attached::Somebody,
        })
    }

    /// The last writer to close takes an unlocked main file to mean that it is alone. The bundled
    /// SQLite also looks at `-shm`, which would hide a reader that has dropped its lock on the
    /// main file, though the SQLite that its users have may not look.
    pub fn clean_up_as_older_sqlite(&mut self) -> Result<()> {
        let is_old = self.start.old_writer.unwrap_or(self.rig.contract.has(Fault::OldWriter));
        let is_last = is_old && self.writers.is_empty() && self.flights.is_empty();
        let has_both = self.files.has(Role::Wal) && self.files.has(Role::Shm);
        if !is_last || !has_both || !self.rig.has_helper || self.rig.subject.is_in_process() {
            return Ok(());
        }
        let mut is_locked =
            |role| Ok(self.lab.strongest_lock(self.scratch.path(role).into())?.is_some());
        if is_locked(Role::Db)? || !is_locked(Role::Shm)? {
            return Ok(());
        }
        let checkpoint = |connection: Connection| {
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        };
        if connect(self.scratch.path(Role::Db), &self.rig.halt).and_then(checkpoint) != Ok(false) {
            return Ok(());
        }
        self.remove_sidecars()?;
        self.observe_files(|_| true);
        let files = self.files;
        let line = self.last_line();
        (line.files, line.cleaned_up) = (files, true);
        line.note = "the reader has dropped its lock, as closing any handle on the file does; \
                     removed the sidecars, as older SQLite would"
            .into();
        Ok(())
    }

    fn remove_sidecars(&self) -> Result<()> {
        let paths = [Role::Shm, Role::Wal, Role::Journal].map(|role| self.scratch.path(role));
        paths
            .into_iter()
            .filter(|path| path.exists())
            .try_for_each(|path| fs::remove_file(path).doing("remove", path))
    }

    /// With no backup, the starting database comes back.
    fn restore(&mut self) -> Result<String> {
        let start = || (self.template.bytes.clone(), self.history.states[0].table.clone());
        let (bytes, table) = self.file_faults.backup.clone().unwrap_or_else(start);
        let (main, incoming) =
            (self.scratch.path(Role::Db).to_owned(), self.scratch.root.join("incoming"));
        self.file_faults.replaced.extend(File::open(&main));
        self.remove_sidecars()?;
        fs::write(&incoming, &bytes)
            .and_then(|()| fs::rename(&incoming, &main))
            .doing("replace", &main)?;
        if let Some(image) = self.begin_state(table) {
            fs::write(&image, &bytes).doing("write", &image)?;
        }
        self.clock.touch(Role::Folder);
        self.note(Happening::Restore);
        Ok(self.acknowledge(self.now()))
    }

    pub fn watch_sidecars(&mut self, who: Who, before: &Files, activity: &Activity) {
        let mut events = activity.points.iter().map(|point| point.event);
        self.file_faults.wal_is_untouched &=
            !events.any(|event| (event.op, event.role) == (Op::Open, Role::Wal));

        // A writer that finds no lock empties the index. If a reader in this process has dropped
        // its locks but still maps the file, its next look would end the harness with SIGBUS.
        if let [Some(old), Some(new)] =
            [before, &self.files].map(|files| files.0[Role::Shm as usize])
            && self.apart
            && !who.is_reader()
            && self.rig.subject.is_in_process()
            && old.inode == new.inode
            && new.size < old.size
            && let Ok(file) = OpenOptions::new().write(true).open(self.scratch.path(Role::Shm))
        {
            let _ = file.set_len(old.size);
            self.files = self.scratch.observe();
        }
    }
}
