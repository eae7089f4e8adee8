//! The state from which a drafted backend's cases start.

use crate::{Error, Result};
use staleproof_core::Role;
use staleproof_core::error::Doing;
use staleproof_core::other_files::{Choice, OtherFiles};
use staleproof_core::redact::secrets::{PRIVATE_FOLDER, private_folder};
use staleproof_core::sql::copy_consistently;
use std::io::Read;
use std::path::{Path, PathBuf};

const SAVED: &str = "start";
/// The place of the header's byte that is 2 in WAL mode.
const WRITE_VERSION: usize = 18;

#[derive(Clone, Default)]
pub enum Start {
    /// The program makes its database.
    #[default]
    Nothing,
    /// The user's database as the file names it, and a copy that stands in for it in trials.
    Existing { from: PathBuf, copy: PathBuf },
    /// A scratch folder with the database and the program's other files. It is kept for the user.
    Saved(PathBuf),
}

/// Where a saved state is kept, from the backend file's folder.
pub fn saved_folder() -> PathBuf {
    Path::new(PRIVATE_FOLDER).join(SAVED)
}

pub fn has_rollback_journal(database: &Path) -> Result<bool> {
    let mut header = Vec::new();
    std::fs::File::open(database)
        .and_then(|file| file.take(100).read_to_end(&mut header))
        .doing("read", database)?;
    Ok(header.get(WRITE_VERSION) == Some(&1))
}

/// All that a running program's folder holds.
pub fn snapshot(folder: &Path, earlier: &OtherFiles) -> Result<OtherFiles> {
    OtherFiles::read(folder, earlier, |_| Choice::Read)
}

/// Makes a folder for [`Start::Saved`] from a snapshot, in which the database lies at `within`.
/// Returns whether that has a rollback journal.
pub fn save(snapshot: &OtherFiles, within: &Path, folder: &Path) -> Result<bool> {
    std::fs::create_dir(folder).doing("create", folder)?;
    snapshot.write(folder)?;
    let (database, recovered) = (folder.join(within), folder.with_extension("db"));
    let has_rollback_journal = has_rollback_journal(&database)?;
    copy_consistently(&database, &recovered)?;
    for role in Role::FILES {
        // The sidecars need not be there.
        let _ = std::fs::remove_file(role.file_of(&database));
    }
    let kept = folder.join(within.file_name().unwrap_or_default());
    std::fs::rename(recovered, &kept).doing("write", &kept)?;
    Ok(has_rollback_journal)
}

/// Copies a saved state beside the backend file. An earlier one may belong to another backend file,
/// so it gets a number.
pub fn keep(saved: &Path, folder: &Path) -> Result<Option<PathBuf>> {
    let kept = private_folder(folder)?.join(SAVED);
    let mut earlier = None;
    if kept.exists() {
        let mut names = (1..1000).map(|number| kept.with_extension(number.to_string()));
        let free = names.find(|name| !name.exists());
        let free = free.ok_or_else(|| Error::Usage(format!("remove {}", kept.display())))?;
        std::fs::rename(&kept, &free).doing("move", &kept)?;
        earlier = Some(free);
    }
    std::fs::create_dir(&kept).doing("create", &kept)?;
    snapshot(saved, &OtherFiles::default())?.write(&kept)?;
    Ok(earlier)
}
