//! Database files that are used again. A large one is quicker to patch than to write anew.

use crate::image::Image;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

const MIN_BYTES: u64 = 1 << 20;

/// For one use, such as the cases of one worker.
pub struct Spare {
    place: PathBuf,
    /// What the file there holds, as far as that is known.
    contents: Mutex<Option<Image>>,
}

impl Spare {
    pub fn new(place: PathBuf) -> Self {
        Spare { place, contents: Mutex::default() }
    }

    /// Moves the file away, if it is worth keeping and has no other name.
    pub fn keep(&self, path: &Path, contents: Image) {
        let is_fit = |file: std::fs::Metadata| {
            file.is_file() && file.nlink() == 1 && file.len() >= MIN_BYTES
        };
        if path.symlink_metadata().is_ok_and(is_fit) && std::fs::rename(path, &self.place).is_ok() {
            *self.contents.lock().unwrap_or_else(PoisonError::into_inner) = Some(contents);
        }
    }

    /// Moves a kept file to `path`, and returns what it was said to hold.
    pub fn take(&self, path: &Path) -> Option<Image> {
        let contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        std::fs::rename(&self.place, path).ok().map(|()| contents)
    }
}
