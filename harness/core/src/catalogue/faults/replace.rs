//! An older copy is renamed over the database, with no writer open and no call paused.

use crate::catalogue::steps::{cycle, grow, rewrite};
use crate::catalogue::{Conditions, Effect, Entry, FileEdit, MainFile, Profile, Script};
use crate::image::Image;
use crate::schedule::{Action, FileStep};
use staleproof_intercept::Role;
use std::fs::File;
use std::{fs, io};

pub struct Replace;

impl Entry for Replace {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let restore = vec![Action::Files(RESTORE)];
        let backed_up = [cycle(grow()), vec![Action::Files(BACKUP)], cycle(rewrite())].concat();
        vec![
            Script::warm(profile, vec![restore.clone()]).after(cycle(rewrite())),
            // This brings every counter back to where it was, with other rows.
            Script::warm(profile, vec![[restore.clone(), cycle(rewrite())].concat()])
                .after(cycle(rewrite())),
            Script::warm(profile, vec![restore]).after(backed_up).optional(),
        ]
    }

    fn file_edits(&self) -> &'static [FileEdit] {
        &[
            FileEdit {
                step: BACKUP,
                refusal: refuse_backup,
                effect: Effect::BackUp,
                simpler: None,
            },
            FileEdit {
                step: RESTORE,
                refusal: Conditions::unless_idle,
                effect: Effect::Restore(rename_over),
                simpler: None,
            },
        ]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("restores")
    }
}

pub const BACKUP: FileStep = FileStep("backup");
pub const RESTORE: FileStep = FileStep("restore");

fn refuse_backup(now: &Conditions) -> Option<&'static str> {
    let is_unsettled = now.files.wal_holds_data() || now.files.has(Role::Journal) || now.in_doubt;
    (is_unsettled || now.writer_is_paused).then_some("the main file is not the whole database")
}

fn rename_over(main: &MainFile, backup: &Image) -> io::Result<()> {
    backup.write(File::create(main.spare)?)?;
    fs::rename(main.spare, main.path)
}
