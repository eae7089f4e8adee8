//! The sidecars are edited where SQLite promises to cope.
//!
//! With nobody attached: an empty `-wal` may be created or removed; `-shm` may be created, removed or
//! garbled; junk may follow the WAL's last frame. Under an immutable connection's lock alone, an empty
//! `-wal` may be created, and removed while nobody has opened it. A WAL is never cut, and never removed
//! from under the database that its commits belong to.

use crate::catalogue::{
    Attachment, Conditions, Effect, Entry, FileEdit, Profile, Requirement, Script,
};
use crate::schedule::{Action, FileStep};
use staleproof_intercept::Role;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::{fs, io};

pub struct Sidecars;

impl Entry for Sidecars {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let edits = |steps: &[FileStep]| steps.iter().copied().map(Action::Files).collect();
        let others = [
            &[CREATE_WAL, REMOVE_WAL][..],
            &[REMOVE_SHM],
            &[GARBLE_SHM],
            &[JUNK_WAL],
            &[CREATE_WAL, CREATE_SHM],
        ];
        vec![
            Script::cold(profile, edits(&[CREATE_WAL])),
            Script::cold(profile, edits(&[CREATE_SHM])),
            Script::warm(profile, others.map(edits).into()).optional(),
        ]
    }

    fn file_edits(&self) -> &'static [FileEdit] {
        &EDITS
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("sidecar edits")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Wal]
    }
}

pub const CREATE_WAL: FileStep = FileStep("create-wal");
pub const REMOVE_WAL: FileStep = FileStep("remove-wal");
pub const JUNK_WAL: FileStep = FileStep("junk-wal");
pub const CREATE_SHM: FileStep = FileStep("create-shm");
pub const REMOVE_SHM: FileStep = FileStep("remove-shm");
pub const GARBLE_SHM: FileStep = FileStep("garble-shm");

const SHM_BYTES: usize = 32 << 10;
/// More than a frame, and not a whole number of them.
const JUNK_BYTES: usize = 5000;

const EDITS: [FileEdit; 6] = [
    FileEdit {
        step: CREATE_WAL,
        refusal: refuse_to_create_wal,
        effect: Effect::Edit(Role::Wal, |path| fs::write(path, [])),
        simpler: None,
    },
    FileEdit {
        step: REMOVE_WAL,
        refusal: refuse_to_remove_wal,
        effect: Effect::Edit(Role::Wal, |path| fs::remove_file(path)),
        simpler: None,
    },
    FileEdit {
        step: JUNK_WAL,
        refusal: |now| unless_wal_mode(now).or(now.unless_detached()),
        effect: Effect::Edit(Role::Wal, |path| {
            write_junk(File::options().append(true), path, JUNK_BYTES)
        }),
        simpler: Some(CREATE_WAL),
    },
    FileEdit {
        step: CREATE_SHM,
        refusal: |now| unless_absent(now, Role::Shm).or(now.unless_detached()),
        effect: Effect::Edit(Role::Shm, |path| fs::write(path, [])),
        simpler: None,
    },
    FileEdit {
        step: REMOVE_SHM,
        refusal: |now| unless_present(now, Role::Shm).or(now.unless_detached()),
        effect: Effect::Edit(Role::Shm, |path| fs::remove_file(path)),
        simpler: None,
    },
    FileEdit {
        step: GARBLE_SHM,
        refusal: |now| unless_wal_mode(now).or(now.unless_detached()),
        effect: Effect::Edit(Role::Shm, |path| {
            write_junk(File::options().write(true), path, SHM_BYTES)
        }),
        simpler: Some(CREATE_SHM),
    },
];

fn unless_wal_mode(now: &Conditions) -> Option<&'static str> {
    now.rollback_journal.then_some("not in WAL mode")
}

fn unless_absent(now: &Conditions, role: Role) -> Option<&'static str> {
    unless_wal_mode(now).or(now.files.has(role).then_some("it exists"))
}

fn unless_present(now: &Conditions, role: Role) -> Option<&'static str> {
    unless_wal_mode(now).or((!now.files.has(role)).then_some("it does not exist"))
}

fn refuse_to_create_wal(now: &Conditions) -> Option<&'static str> {
    match unless_absent(now, Role::Wal) {
        None if now.attachment == Attachment::ImmutableReaders => None,
        refusal => refusal.or(now.unless_detached()),
    }
}

fn refuse_to_remove_wal(now: &Conditions) -> Option<&'static str> {
    match unless_present(now, Role::Wal) {
        None if now.files.wal_holds_data() => Some("it is not empty"),
        None if now.attachment == Attachment::ImmutableReaders && now.wal_is_untouched => None,
        refusal => refusal.or(now.unless_detached()),
    }
}

fn write_junk(options: &mut OpenOptions, path: &Path, length: usize) -> io::Result<()> {
    let junk: Vec<_> = (0..length).map(|index| (index * 31 + 7) as u8).collect();
    options.create(true).open(path)?.write_all(&junk)
}
