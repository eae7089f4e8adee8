//! Temporary folders. Each holds a locked marker, so that a later run can tell those that a killed
//! one left behind from those in use.

use crate::error::{Doing, Result};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

const TMPFS: &str = "/dev/shm";
const PREFIX: &str = "staleproof-";
const MARKER: &str = ".staleproof-scratch";

/// Only its owner may enter it, since it holds copies of a private database. Removed when dropped.
pub struct Temporary {
    folder: tempfile::TempDir,
    _marker: File,
    names_given: AtomicU64,
}

impl Temporary {
    /// On tmpfs if that has room, and with no link in its path.
    pub fn new(bytes_needed: u64) -> Result<Self> {
        static TIDY: Once = Once::new();
        TIDY.call_once(|| {
            [TMPFS.as_ref(), &*std::env::temp_dir()].into_iter().for_each(remove_abandoned)
        });
        let roomy = rustix::fs::statvfs(TMPFS)
            .is_ok_and(|fs| fs.f_bavail.saturating_mul(fs.f_frsize) >= bytes_needed);
        let preferred = roomy.then(|| Self::inside(TMPFS.as_ref()).ok()).flatten();
        preferred.map_or_else(Self::on_disk, Ok)
    }

    /// The same, but where a program may run what it has written. Docker's tmpfs forbids that.
    pub fn executable(bytes_needed: u64) -> Result<Self> {
        #[cfg(target_os = "linux")]
        if rustix::fs::statvfs(TMPFS)
            .is_ok_and(|fs| fs.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
        {
            return Self::new(u64::MAX);
        }
        Self::new(bytes_needed)
    }

    pub fn on_disk() -> Result<Self> {
        Self::inside(&std::env::temp_dir())
    }

    fn inside(parent: &Path) -> Result<Self> {
        let create = || -> std::io::Result<_> {
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent.canonicalize()?)?;
            // It gets its name only once it is locked.
            let marker = tempfile::NamedTempFile::new_in(&folder)?;
            marker.as_file().lock()?;
            Ok(Temporary {
                _marker: marker.persist(folder.path().join(MARKER))?,
                folder,
                names_given: 0.into(),
            })
        };
        create().doing("create a folder in", parent)
    }

    /// No path is given twice, so nothing that a reader remembers by path carries over.
    pub fn new_path(&self) -> std::path::PathBuf {
        self.path().join(format!("{:08}", self.names_given.fetch_add(1, Ordering::Relaxed) + 1))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && (entry.metadata())
                .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw());
        if is_ours && File::open(entry.path().join(MARKER)).is_ok_and(|it| it.try_lock().is_ok()) {
            staleproof_intercept::kill_strays(&entry.path());
            make_writable(&entry.path());
            // Another run may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// The run may have been killed while a folder was read-only.
fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.for_each(|entry| make_writable(&entry.path()));
}
