//! Follows a path through the program's view, one name at a time, as the kernel would.

use super::{Overlay, is_cache};
use crate::Role;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

/// The kernel's limit.
const MAX_LINKS: usize = 40;

/// A path as one task gives it.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub path: &'a Path,
    /// The actual path of the folder from which a relative path starts.
    pub base: &'a Path,
    /// Whether a link in the last part is followed.
    pub follows: bool,
    /// What `/proc/self` stands for.
    pub task: i32,
}

/// One name in the view. Nothing need be there.
pub(super) struct Node {
    pub usual: PathBuf,
    pub copy: Option<Metadata>,
    /// The real file, unless that is hidden.
    pub real: Option<Metadata>,
    /// The kernel would see something else under the usual path.
    pub differs: bool,
    /// It is the kernel's or the harness's, and is used as it is.
    pub is_exempt: bool,
}

impl Node {
    pub fn metadata(&self) -> Option<&Metadata> {
        self.copy.as_ref().or(self.real.as_ref())
    }

    pub fn is_folder(&self) -> bool {
        self.metadata().is_some_and(Metadata::is_dir)
    }
}

pub(super) struct Walked {
    /// With `differs` set if any step to it did.
    pub node: Node,
    pub parent: Option<Node>,
}

pub(crate) struct Listed {
    pub inode: u64,
    pub kind: FileType,
}

fn look_at(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => found.map(Some),
    }
}

/// Last name first, so that they can be popped.
fn names(path: &Path) -> impl Iterator<Item = OsString> {
    let parts = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    parts.filter(|part| !part.is_empty()).map(|part| OsStr::from_bytes(part).into())
}

impl Overlay {
    fn root(&self) -> io::Result<Node> {
        let (usual, real) = (PathBuf::from("/"), look_at(Path::new("/"))?);
        let copy = look_at(&self.copy_path(&usual))?;
        Ok(Node { usual, copy, real, differs: false, is_exempt: false })
    }

    pub(super) fn child(&self, parent: &Node, name: &OsStr) -> io::Result<Node> {
        let usual = parent.usual.join(name);
        if let Some(file) = self.case_file(&usual) {
            let copy = look_at(&file)?;
            return Ok(Node { usual, copy, real: None, differs: true, is_exempt: false });
        }
        let is_exempt = parent.is_exempt
            || [Path::new("/proc"), Path::new("/sys"), &self.scratch, &self.caches]
                .contains(&&*usual);
        // A copy or a tombstone is only ever made in a folder that has a copy.
        let may_be_changed =
            parent.copy.is_some() || is_cache(name) || self.areas().any(|(_, top)| top == usual);
        let (mut copy, mut is_hidden) = (None, !parent.real.as_ref().is_some_and(Metadata::is_dir));
        if may_be_changed && !is_exempt {
            copy = look_at(&self.copy_path(&usual))?;
            is_hidden |= self.tombstone(&usual).is_file();
        }
        let real = if is_hidden { None } else { look_at(&usual)? };
        let differs = is_hidden || copy.as_ref().is_some_and(|it| !it.is_dir() || real.is_none());
        Ok(Node { usual, copy, real, differs, is_exempt })
    }

    /// Where the kernel is to look. A real folder stands for its copy, so that it keeps its inode.
    pub(super) fn actual_path(&self, node: &Node) -> PathBuf {
        let is_real = node.real.is_some() && node.copy.as_ref().is_none_or(Metadata::is_dir);
        if is_real || node.is_exempt { node.usual.clone() } else { self.copy_path(&node.usual) }
    }

    pub(super) fn walk(&self, lookup: Lookup) -> io::Result<Walked> {
        let (mut ahead, mut differs) = (Vec::from_iter(names(lookup.path)), false);
        if lookup.path.is_relative() {
            let base = self.usual_path(lookup.base);
            differs = base != lookup.base;
            ahead.extend(names(&base));
        }
        let (mut parents, mut node, mut links) = (Vec::<Node>::new(), self.root()?, 0);
        while let Some(mut name) = ahead.pop() {
            if !node.is_folder() {
                let errno = if node.metadata().is_some() { libc::ENOTDIR } else { libc::ENOENT };
                return Err(io::Error::from_raw_os_error(errno));
            }
            if name == "." {
                continue;
            } else if name == ".." {
                node = parents.pop().unwrap_or(node);
                continue;
            } else if node.usual == Path::new("/proc") && (name == "self" || name == "thread-self")
            {
                name = lookup.task.to_string().into();
            }
            let child = self.child(&node, &name)?;
            differs |= child.differs;
            let is_link = child.metadata().is_some_and(Metadata::is_symlink);
            let target = if is_link && (lookup.follows || !ahead.is_empty()) {
                self.link_target(&child)?
            } else {
                None
            };
            let Some((target, was_translated)) = target else {
                parents.push(std::mem::replace(&mut node, child));
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::from_raw_os_error(libc::ELOOP));
            }
            differs |= was_translated;
            ahead.extend(names(&target));
            if target.is_absolute() {
                (parents, node) = (Vec::new(), self.root()?);
            }
        }
        Ok(Walked { node: Node { differs, ..node }, parent: parents.pop() })
    }

    /// Also tells whether the link names a copy. `None` for a link in `/proc` to something with no
    /// path, such as a pipe, which only the kernel can follow.
    fn link_target(&self, link: &Node) -> io::Result<Option<(PathBuf, bool)>> {
        let target = fs::read_link(self.actual_path(link))?;
        if !link.usual.starts_with("/proc") {
            return Ok(Some((target, false)));
        }
        let text = target.as_os_str().as_bytes();
        if text.ends_with(b" (deleted)") || (target.is_relative() && text.contains(&b':')) {
            return Ok(None);
        }
        let usual = self.usual_path(&target);
        let was_translated = usual != target;
        Ok(Some((usual, was_translated)))
    }

    /// The text of a link in `/proc` that names a copy, as the program is to see it.
    pub(crate) fn translated_link(&self, lookup: Lookup) -> Option<PathBuf> {
        let link = self.walk(lookup).ok().filter(|it| it.node.usual.starts_with("/proc"))?.node;
        let (target, was_translated) = self.link_target(&link).ok()??;
        was_translated.then_some(target)
    }

    /// What an open folder holds in the view. `None` if the kernel's own listing is right.
    pub(crate) fn changed_listing(&self, actual: &Path) -> Option<BTreeMap<OsString, Listed>> {
        let lookup = Lookup { path: Path::new("."), base: actual, follows: false, task: 0 };
        let folder = self.walk(lookup).ok()?.node;
        let is_merged = folder.copy.is_some() && folder.real.is_some();
        if !is_merged && !self.holds_database(&folder.usual) {
            return None;
        }
        self.listing(&folder).ok()
    }

    pub(super) fn holds_database(&self, usual: &Path) -> bool {
        self.usual_database.get().is_some_and(|database| database.parent() == Some(usual))
    }

    pub(super) fn listing(&self, folder: &Node) -> io::Result<BTreeMap<OsString, Listed>> {
        let mut listing = BTreeMap::new();
        let mut add_all = |path: &Path, is_shown: &dyn Fn(&Path) -> bool| -> io::Result<()> {
            for entry in fs::read_dir(path)?.flatten() {
                if let (true, Ok(kind)) =
                    (is_shown(&folder.usual.join(entry.file_name())), entry.file_type())
                {
                    listing.insert(entry.file_name(), Listed { inode: entry.ino(), kind });
                }
            }
            Ok(())
        };
        if folder.real.is_some() {
            let is_shown =
                |usual: &Path| self.case_file(usual).is_none() && !self.tombstone(usual).is_file();
            add_all(&folder.usual, &is_shown)?;
        }
        if folder.copy.is_some() {
            add_all(&self.copy_path(&folder.usual), &|usual| self.case_file(usual).is_none())?;
        }
        if let Some(database) = self.usual_database.get()
            && self.holds_database(&folder.usual)
        {
            for role in Role::FILES {
                let Some(file) = look_at(&role.file_of(&self.database))? else { continue };
                let name = role.file_of(database).file_name().unwrap_or_default().to_owned();
                let inode = std::os::unix::fs::MetadataExt::ino(&file);
                listing.insert(name, Listed { inode, kind: file.file_type() });
            }
        }
        Ok(listing)
    }
}
