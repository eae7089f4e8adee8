//! One case's folder, observed with `stat` alone: opening its files would drop our own locks.

use super::Spare;
use super::contents::Contents;
use crate::error::{Doing, Error, Result};
use crate::files::{FileState, Files};
use crate::image::Image;
use crate::other_files::{Choice, OtherFiles};
use crate::process::CasePaths;
use crate::schedule::OddPath;
use rustix::fs::{AtFlags, Dir, statat};
use staleproof_intercept::{Folder, PRIVATE_FOLDER, Role};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::fs::{DirBuilder, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Scratch {
    pub root: PathBuf,
    pub paths: CasePaths,
    file_paths: [PathBuf; 4],
    /// Held open, since the folder is looked at after every step.
    listing: Dir,
    contents: Contents,
    /// Takes the database's file in the end.
    spare: Option<Arc<Spare>>,
}

impl Scratch {
    /// `root` must hold no link and must not exist.
    pub fn create(
        root: PathBuf,
        name: &str,
        odd: Option<OddPath>,
        database: &Image,
        spare: Option<Arc<Spare>>,
    ) -> Result<Self> {
        let folder = root.join(match odd {
            None | Some(OddPath::Symlink) => "data",
            Some(OddPath::Space) => "my data",
            Some(OddPath::Hash) => "data#1",
            Some(OddPath::Question) => "data?x=1",
            Some(OddPath::Percent) => "100%25data",
            Some(OddPath::Unicode) => "données-データ",
        });
        let real =
            Arc::new(Folder { database: folder.join(name), page_size: database.page_size() });
        let linked = root.join("link");
        let path =
            if odd == Some(OddPath::Symlink) { linked.join(name) } else { folder.join(name) };
        let file_paths = Role::FILES.map(|role| real.file(role));
        fs::create_dir(&root).and_then(|()| fs::create_dir(&folder)).doing("create", &folder)?;
        let listing =
            fs::File::open(&folder).and_then(|open| Ok(Dir::new(open)?)).doing("open", &folder)?;
        let scratch = Scratch {
            paths: CasePaths { path, folder: real, root: root.clone(), sampler: None },
            root,
            file_paths,
            listing,
            contents: Contents::default(),
            spare,
        };
        scratch.put_database(database)?;
        database.other_files().write(&folder)?;
        if odd == Some(OddPath::Symlink) {
            let link = |()| std::os::unix::fs::symlink(scratch.path(Role::Db), &scratch.paths.path);
            fs::create_dir(&linked).and_then(link).doing("create", &scratch.paths.path)?;
        }
        Ok(scratch)
    }

    fn put_database(&self, database: &Image) -> Result<()> {
        let path = self.path(Role::Db);
        if database.is_missing() || self.spare.as_ref().and_then(|it| it.take(path)).is_none() {
            return database.save(path);
        }
        // A program may have done anything to the file.
        let patch = || {
            fs::set_permissions(path, Permissions::from_mode(0o644))?;
            let file = fs::File::options().read(true).write(true).open(path)?;
            database.write_over(&file, &Image::read(&file, database)?)?;
            file.set_modified(std::time::SystemTime::now())
        };
        patch().doing("write", path)
    }

    /// The other files as they are now. Those whose names `are_private` stay as they were.
    pub fn read_other_files(
        &self,
        earlier: &OtherFiles,
        are_private: impl Fn(&str) -> bool,
    ) -> Result<OtherFiles> {
        OtherFiles::read(self.paths.folder.path(), earlier, |name| {
            if self.is_database_file(name) {
                Choice::LeaveOut
            } else if are_private(name) {
                Choice::AsEarlier
            } else {
                Choice::Read
            }
        })
    }

    /// Whether this is the name of the database or of a sidecar.
    pub fn is_database_file(&self, name: &str) -> bool {
        self.file_paths.iter().any(|path| path.ends_with(name))
    }

    pub fn path(&self, role: Role) -> &Path {
        &self.file_paths[role as usize]
    }

    pub fn observe(&self) -> Files {
        Files(Role::FILES.map(|role| self.observe_one(role)))
    }

    pub fn observe_one(&self, role: Role) -> Option<FileState> {
        let stat =
            statat(self.listing.fd().ok()?, self.path(role).file_name()?, AtFlags::empty()).ok()?;
        let modified = (stat.st_mtime as _, stat.st_mtime_nsec as _);
        Some(FileState { size: stat.st_size as _, inode: stat.st_ino as _, modified })
    }

    /// Our own SQL and file steps would follow a link that `culprit` has left, to a real database.
    pub fn refuse_links(&self, culprit: &str) -> Result<()> {
        for path in [&self.paths.path].into_iter().chain(&self.file_paths) {
            let Ok(real) = path.canonicalize() else { continue };
            if real.starts_with(&self.root) {
                continue;
            }
            return Err(Error::Usage(format!(
                "{culprit} made {} a link to {}, which the harness would then write to. Nothing was written; \
                 to start from an existing database, name it in `from`",
                path.file_name().unwrap_or_default().display(),
                real.display()
            )));
        }
        Ok(())
    }

    pub fn remember_contents(&mut self, files: &Files) {
        self.contents.remember(&self.file_paths, files);
    }

    /// Since the contents were last remembered. `None` if that is not known.
    pub fn has_changed(&self, role: Role) -> Option<bool> {
        self.contents.has_changed(role)
    }

    /// The names in the folder that are not the database, its sidecars or an overlay's, in order.
    pub fn other_files(&mut self) -> Vec<OsString> {
        self.listing.rewind();
        let is_known = |name: &OsStr| {
            name == "."
                || name == ".."
                || name == PRIVATE_FOLDER
                || self.file_paths.iter().any(|path| path.file_name() == Some(name))
        };
        let mut names: Vec<OsString> = Vec::new();
        while let Some(Ok(entry)) = self.listing.read() {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if !is_known(name) {
                names.push(name.into());
            }
        }
        names.sort();
        names
    }

    /// Only one actor runs at a time, so the modes can follow whoever is running.
    pub fn set_writable(&self, writable: bool) {
        let write = if writable { 0o200 } else { 0 };
        let files = self.file_paths.iter().map(|path| (&**path, 0o444));
        for (path, mode) in files.chain([(self.paths.folder.path(), 0o555)]) {
            // Sidecars come and go.
            let _ = fs::set_permissions(path, Permissions::from_mode(mode | write));
        }
    }

    /// Copies the folder's files. No connection of this process may need its locks any more.
    pub fn copy_to(&self, destination: &Path) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(destination)
            .doing("create", destination)?;
        for path in self.file_paths.iter().filter(|path| path.exists()) {
            let copy = destination.join(path.file_name().unwrap_or_default());
            fs::copy(path, &copy).doing("write", &copy)?;
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(spare) = &self.spare
            && self.path(Role::Db).canonicalize().is_ok_and(|real| real.starts_with(&self.root))
        {
            spare.keep(self.path(Role::Db), Image::default());
        }
        if fs::remove_dir_all(&self.root).is_err() {
            self.set_writable(true);
            let _ = fs::remove_dir_all(&self.root);
        }
    }
}
