//! Tells whether a program would have found the same files in another case's view.

use super::{Overlay, TOMBSTONES};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The files that a program has looked for. They are known by their names alone, since links give
/// one file many paths.
pub struct Lookups {
    /// How its view differed from the real files.
    differences: BTreeSet<Difference>,
    names: HashSet<OsString>,
    listed_folders: HashSet<OsString>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Difference {
    usual: PathBuf,
    is_removed: bool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl Lookups {
    pub(crate) fn new(overlay: Option<&Overlay>) -> Self {
        let differences = overlay.map(Overlay::differences).unwrap_or_default();
        Lookups { differences, names: HashSet::new(), listed_folders: HashSet::new() }
    }

    pub(crate) fn note_path(&mut self, path: &Path) {
        for name in path {
            if !self.names.contains(name) {
                self.names.insert(name.into());
            }
        }
    }

    pub(crate) fn note_listing(&mut self, folder: &Path) {
        self.listed_folders.extend(folder.file_name().map(Into::into));
    }

    pub(crate) fn hold_for(&self, overlay: &Overlay) -> bool {
        let was_seen = |Difference { usual, .. }: &Difference| {
            let folder = usual.parent().and_then(Path::file_name).unwrap_or_default();
            self.names.contains(usual.file_name().unwrap_or_default())
                || self.listed_folders.contains(folder)
        };
        !self.differences.symmetric_difference(&overlay.differences()).any(was_seen)
    }
}

impl Overlay {
    fn differences(&self) -> BTreeSet<Difference> {
        let (mut differences, private) = (BTreeSet::new(), self.private_folder());
        if let (Some(usual), true) = (self.usual_database.get(), self.database.exists()) {
            differences.insert(Difference { usual: usual.clone(), is_removed: false });
        }
        let mut folders = vec![private.clone()];
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (path, is_folder) =
                    (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
                let removed = path.strip_prefix(private.join(TOMBSTONES)).ok();
                let usual = self.usual_path(&removed.map_or(path.clone(), |it| private.join(it)));
                let is_removed = removed.is_some();
                if !is_folder || !(is_removed || usual.is_dir()) {
                    differences.insert(Difference { usual, is_removed });
                }
                if is_folder {
                    folders.push(path);
                }
            }
        }
        differences
    }
}
