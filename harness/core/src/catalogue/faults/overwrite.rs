//! An older state is copied over the database in place, or the file is deleted and made anew.

use crate::catalogue::steps::{cycle, rewrite};
use crate::catalogue::{Conditions, Effect, Entry, FileEdit, MainFile, Profile, Script};
use crate::image::Image;
use crate::schedule::{Action, FileStep};
use std::fs::File;
use std::{fs, io};

pub struct Overwrite;

impl Entry for Overwrite {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let script =
            |step| Script::warm(profile, vec![vec![Action::Files(step)]]).after(cycle(rewrite()));
        vec![script(OVERWRITE), script(RECREATE)]
    }

    fn file_edits(&self) -> &'static [FileEdit] {
        &[
            FileEdit {
                step: OVERWRITE,
                refusal: Conditions::unless_idle,
                effect: Effect::Restore(overwrite),
                simpler: None,
            },
            FileEdit {
                step: RECREATE,
                refusal: Conditions::unless_idle,
                effect: Effect::Restore(recreate),
                simpler: None,
            },
        ]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("overwrites")
    }
}

const OVERWRITE: FileStep = FileStep("overwrite");
const RECREATE: FileStep = FileStep("recreate");

fn overwrite(main: &MainFile, backup: &Image) -> io::Result<()> {
    main.handle.set_len(0)?;
    backup.write(main.handle)
}

fn recreate(main: &MainFile, backup: &Image) -> io::Result<()> {
    fs::remove_file(main.path)?;
    backup.write(File::create(main.path)?)
}
