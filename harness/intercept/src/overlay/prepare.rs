//! Makes the copies that a system call needs, and says which path it is to be given.
//!
//! The view is the same before and after, so a task may be paused or killed before its call.

use super::Overlay;
use super::walk::{Lookup, Node, Walked};
use crate::{Role, is_database};
use rustix::fs::{Access, access};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A larger file that is only appended to or removed, such as a log, gets an empty copy.
const MAX_UNREAD_BYTES: u64 = 8 << 20;
/// The size of every database is a multiple of it.
const SMALLEST_PAGE: u64 = 512;

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Look,
    Watch,
    /// With the flags of `open`.
    Open(i32),
    /// Changes an existing file's contents or attributes, or gives it a second name.
    Modify,
    /// Makes a new name, and fails if that is taken.
    Create,
    Unlink,
    RemoveFolder,
    RenameFrom,
    RenameTo,
}

fn failure<T>(errno: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(errno))
}

impl Overlay {
    /// `None` if the call is right as it is. An error is the call's own.
    pub(crate) fn prepare(&self, lookup: Lookup, intent: Intent) -> io::Result<Option<PathBuf>> {
        let mut walked = self.walk(lookup)?;
        if self.reveals_database(&walked.node, intent) {
            self.usual_database.get_or_init(|| walked.node.usual.clone());
            walked = self.walk(lookup)?;
        }
        let Walked { node, parent } = &walked;
        let as_it_is = || Ok(node.differs.then(|| self.actual_path(node)));
        if node.is_exempt {
            return as_it_is();
        }
        match (intent, node.metadata()) {
            (Intent::Watch, Some(_)) if self.holds_database(&node.usual) => {
                return Ok(Some(self.folder().into()));
            }
            (Intent::Look, _) => return as_it_is(),
            (Intent::Watch, Some(file)) if file.is_dir() && node.copy.is_some() => {}
            (Intent::Watch, _) => return as_it_is(),
            (Intent::Open(flags), Some(file)) => {
                if !self.prepare_to_open(node, file, flags)? {
                    return as_it_is();
                }
            }
            (Intent::Open(flags), None) if flags & libc::O_CREAT == 0 => return as_it_is(),
            (Intent::Open(_) | Intent::Create | Intent::RenameTo, None) => {
                self.prepare_folder(parent.as_ref())?;
            }
            (Intent::Create, Some(_)) => return failure(libc::EEXIST),
            (_, None) if self.case_file(&node.usual).is_some() => {}
            (_, None) => return failure(libc::ENOENT),
            (Intent::Modify, Some(_)) => self.copy_up(node, true)?,
            (Intent::Unlink, Some(file)) if file.is_dir() => return failure(libc::EISDIR),
            (Intent::RemoveFolder, Some(file)) if !file.is_dir() => return failure(libc::ENOTDIR),
            (Intent::RemoveFolder | Intent::RenameTo, Some(file))
                if file.is_dir() && !self.listing(node)?.is_empty() =>
            {
                return failure(libc::ENOTEMPTY);
            }
            (_, Some(_)) => {
                self.prepare_folder(parent.as_ref())?;
                self.detach(node, intent == Intent::RenameFrom)?;
            }
        }
        Ok(Some(self.copy_path(&node.usual)))
    }

    fn reveals_database(&self, node: &Node, intent: Intent) -> bool {
        if self.usual_database.get().is_some()
            || node.is_exempt
            || node.usual.file_name() != self.database.file_name()
        {
            return false;
        }
        match intent {
            _ if self.original.as_ref() == Some(&node.usual) => true,
            Intent::Open(flags) => match node.metadata() {
                Some(file) => file.is_file(),
                // A program may only be trying paths. `O_NOFOLLOW` marks an open of SQLite's own.
                None => flags & (libc::O_CREAT | libc::O_NOFOLLOW) != 0,
            },
            _ => intent == Intent::RenameTo,
        }
    }

    /// For a file that exists. Returns whether its copy is to be opened.
    fn prepare_to_open(&self, node: &Node, file: &Metadata, flags: i32) -> io::Result<bool> {
        let has = |flag| flags & flag == flag;
        let writes = flags & libc::O_ACCMODE != libc::O_RDONLY || has(libc::O_TRUNC);
        #[cfg(target_os = "linux")]
        if file.is_dir() && has(libc::O_TMPFILE) {
            return self.prepare_folder(Some(node)).map(|()| true);
        }
        if !file.is_file() || node.copy.is_some() {
            return Ok(false);
        }
        // Even a reader takes locks on a database and makes sidecars.
        if file.len().is_multiple_of(SMALLEST_PAGE) && is_database(&node.usual) {
            self.copy_database(node)?;
            return Ok(true);
        }
        if !writes {
            return Ok(false);
        }
        access(&node.usual, Access::WRITE_OK)?;
        let only_appends = flags & libc::O_ACCMODE == libc::O_WRONLY && has(libc::O_APPEND);
        self.copy_up(node, !only_appends && !has(libc::O_TRUNC))?;
        Ok(true)
    }

    /// The real index belongs to the real program's connections, and SQLite rebuilds it.
    fn copy_database(&self, node: &Node) -> io::Result<()> {
        self.copy_up(node, true)?;
        for role in [Role::Wal, Role::Journal, Role::Shm] {
            let path = role.file_of(&node.usual);
            let lookup = Lookup { path: &path, base: &path, follows: false, task: 0 };
            let sidecar = self.walk(lookup)?.node;
            if sidecar.real.is_none() {
                continue;
            }
            // The real program may remove it at any time.
            if role != Role::Shm {
                let _ = self.copy_up(&sidecar, true);
            }
            self.bury(&path)?;
        }
        Ok(())
    }

    /// For a folder in which a name is to be made or removed.
    fn prepare_folder(&self, folder: Option<&Node>) -> io::Result<()> {
        let Some(folder) = folder else { return failure(libc::EBUSY) };
        if folder.real.is_some() {
            access(&folder.usual, Access::WRITE_OK)?;
        }
        self.make_copied_folder(&folder.usual)
    }

    /// A folder gets an empty copy, through which its real contents still show.
    fn copy_up(&self, node: &Node, is_read: bool) -> io::Result<()> {
        let (None, Some(real)) = (&node.copy, &node.real) else { return Ok(()) };
        if real.is_dir() {
            return self.make_copied_folder(&node.usual);
        }
        let copy = self.copy_path(&node.usual);
        fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
        let made = if real.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(&node.usual)?, &copy)
        } else {
            let has_contents = real.is_file() && (is_read || real.len() <= MAX_UNREAD_BYTES);
            copy_file(&node.usual, real, &copy, has_contents)
        };
        match made {
            // Another process was quicker.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    /// Leaves the copy as the only thing under this name, so that the kernel can move or remove it.
    fn detach(&self, node: &Node, is_read: bool) -> io::Result<()> {
        if node.is_folder() {
            let database = self.usual_database.get().filter(|_| self.database.exists());
            let mut fixed = self.areas().map(|(_, top)| top).chain(database.map(|it| &**it));
            if fixed.any(|path| path.starts_with(&node.usual)) {
                return failure(libc::EBUSY);
            }
        }
        if node.real.is_none() {
            return Ok(());
        }
        self.copy_up(node, is_read)?;
        if node.is_folder() {
            for name in self.listing(node)?.keys() {
                self.detach(&self.child(node, name)?, is_read)?;
            }
        }
        self.bury(&node.usual)
    }

    /// Hides the real file, and all that a real folder holds.
    fn bury(&self, usual: &Path) -> io::Result<()> {
        let tombstone = self.tombstone(usual);
        if tombstone.is_dir() {
            fs::remove_dir_all(&tombstone)?;
        }
        fs::create_dir_all(tombstone.parent().unwrap_or(&tombstone))?;
        File::create(tombstone).map(drop)
    }

    /// Whether this open file is a real one, whose attributes must stay as they are.
    pub(crate) fn is_real(&self, actual: &Path) -> bool {
        actual.is_absolute()
            && !actual.starts_with(&self.scratch)
            && !actual.starts_with(&self.caches)
    }
}

/// The copy gets its name only once it is whole.
fn copy_file(real: &Path, about: &Metadata, copy: &Path, has_contents: bool) -> io::Result<()> {
    static COPIES: AtomicU64 = AtomicU64::new(0);
    let unfinished =
        copy.with_file_name(format!(".unfinished-{}", COPIES.fetch_add(1, Ordering::Relaxed)));
    let mut file = File::create_new(&unfinished)?;
    let mut fill = || {
        if has_contents {
            io::copy(&mut File::open(real)?, &mut file)?;
        }
        file.set_permissions(about.permissions())?;
        file.set_modified(about.modified()?)?;
        fs::hard_link(&unfinished, copy)
    };
    fill().and(fs::remove_file(&unfinished))
}
