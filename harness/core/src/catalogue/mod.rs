//! Every fault and every kind of change, each described once in a file of its own. The essentials,
//! the sweep and the fuzzer all draw from here.

mod entry;
mod file_edit;
mod interruption;
mod profile;
mod script;
pub mod steps;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Requirement};
pub use file_edit::{Attachment, Conditions, Effect, FileEdit, MainFile};
pub use interruption::{Aim, Gap, Interruption, PausedCall};
pub use profile::{FirstStart, OwnWrite, Profile, Write};
pub use script::{Reads, Script};
pub use staleproof_intercept::Role;

use crate::schedule::{Action, FileStep, Schedule, Start};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use strum::{Display, IntoStaticStr, VariantArray};

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident in $file:ident,)*) => {
        pub mod faults {
            $(pub mod $file;)*
        }

        /// A hardship that the harness inflicts only on backends that claim to survive it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Display, IntoStaticStr, VariantArray, Serialize, Deserialize)]
        #[strum(serialize_all = "kebab-case")]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Fault {
            $($(#[$doc])* $name,)*
        }

        impl Fault {
            pub(crate) fn entry(self) -> &'static dyn Entry {
                match self {
                    $(Fault::$name => &faults::$file::$name,)*
                }
            }
        }
    };
}

macro_rules! changes {
    ($($name:ident in $file:ident,)*) => {
        pub mod changes {
            $(pub mod $file;)*
        }

        const CHANGES: &[&dyn Entry] = &[$(&changes::$file::$name),*];
    };
}

// Each line names a type that implements `Entry`, and its file in `faults/`.
faults! {
    /// A writer is killed at any point.
    Kill in kill,
    /// `-wal` and `-shm` are created, removed and garbled while nobody is attached.
    Sidecars in sidecars,
    /// File times stand still or count whole seconds.
    FrozenStat in frozen_stat,
    /// An older copy is renamed over the database.
    Replace in replace,
    /// The database is not in WAL mode.
    RollbackJournal in rollback_journal,
    /// A writer uses `locking_mode = EXCLUSIVE`.
    ExclusiveLock in exclusive_lock,
    /// The path holds a space, `#`, `?`, `%`, non-ASCII letters or a link.
    OddPaths in odd_paths,
    /// The reader cannot write in the database's folder.
    ReadOnlyDir in read_only_dir,
    /// A writer commits without running `on_commit`.
    SkipGeneration in skip_generation,
    /// The harness's writer cleans up as SQLite did before 3.51.0.
    OldWriter in old_writer,
    /// File times count whole seconds. [`Fault::FrozenStat`] includes it.
    CoarseStat in coarse_stat,
    /// Another state is copied over the database in place, or the file is deleted and made anew.
    Overwrite in overwrite,
    /// One of the reader's file operations fails. That call may fail; no answer may be wrong.
    IoErrors in io_errors,
    /// A watcher reacts to a commit's last file event before the commit has become visible.
    SilentCommit in silent_commit,
    /// The program is killed inside its own writes and its first start, and started again.
    Crash in crash,
}

// What every backend must bear, with the files in `changes/`.
changes! {
    Commits in commits,
    AgedFiles in aged_files,
    Misuse in misuse,
    ReadsInsideWrites in reads_inside_writes,
    SecondCalls in second_calls,
    OwnWrites in own_writes,
}

impl Fault {
    /// As files and reports spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The one that a contract must list for this step to run.
    pub(crate) fn of(action: &Action) -> Option<Fault> {
        Fault::VARIANTS.iter().copied().find(|fault| fault.entry().owns(action))
    }

    pub(crate) fn all_in(schedule: &Schedule) -> BTreeSet<Fault> {
        let mut faults = BTreeSet::new();
        for fault in Fault::VARIANTS {
            let entry = fault.entry();
            if entry.is_set_in(&schedule.start)
                || schedule.steps.iter().any(|step| entry.owns(&step.action))
            {
                faults.insert(*fault);
            }
        }
        if faults.contains(&Fault::FrozenStat) {
            faults.remove(&Fault::CoarseStat);
        }
        faults
    }
}

/// The changes, and then the faults, that a backend is to meet.
pub fn entries(profile: &Profile) -> Vec<&'static dyn Entry> {
    let faults =
        Fault::VARIANTS.iter().filter(|fault| fault.entry().applies(profile, profile.has(**fault)));
    let changes = CHANGES.iter().copied().filter(|change| change.applies(profile, true));
    changes.chain(faults.map(|fault| fault.entry())).collect()
}

pub fn scripts(profile: &Profile) -> Vec<Script> {
    entries(profile).iter().flat_map(|entry| entry.scripts(profile)).collect()
}

pub fn interruptions(profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
    entries(profile).iter().flat_map(|entry| entry.interruptions(profile, call)).collect()
}

/// For a case in which a writer may be paused.
pub fn start_for_paused_writer(profile: &Profile, start: Start) -> Start {
    entries(profile).iter().fold(start, |start, entry| entry.start_for_paused_writer(start))
}

pub fn file_edits() -> impl Iterator<Item = &'static FileEdit> {
    Fault::VARIANTS.iter().flat_map(|fault| fault.entry().file_edits())
}

pub fn file_edit(step: FileStep) -> &'static FileEdit {
    file_edits().find(|edit| edit.step == step).expect("each file step is listed by its fault")
}

/// Whether the step puts another state in the database's place.
pub fn restores(step: FileStep) -> bool {
    matches!(file_edit(step).effect, Effect::Restore(_))
}
