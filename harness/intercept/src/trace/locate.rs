//! Finds which of the database's files a system call names, if any.

use super::calls::Target;
use super::registers::Arguments;
use super::thread::Thread;
use crate::{Folder, Role};
use std::path::PathBuf;

pub struct Located {
    pub role: Role,
    pub path: PathBuf,
    /// As opposed to by a descriptor.
    pub by_path: bool,
}

pub fn locate(
    thread: Thread,
    folder: &Folder,
    target: Target,
    arguments: &Arguments,
    follow: bool,
) -> Option<Located> {
    let (path, by_path) = named_file(thread, target, arguments)?;
    let (role, path) =
        if by_path { folder.resolve(&path, follow)? } else { (folder.role(&path)?, path) };
    Some(Located { role, path, by_path })
}

/// The file's absolute path, and whether the call names it by a path, which may hold links.
pub fn named_file(
    thread: Thread,
    target: Target,
    arguments: &Arguments,
) -> Option<(PathBuf, bool)> {
    let (descriptor, path) = match target {
        Target::Descriptor(index) if (arguments[index] as i32) < 0 => return None,
        Target::Descriptor(index) => (arguments[index] as i32, PathBuf::new()),
        Target::Path(index) => (libc::AT_FDCWD, thread.path(arguments[index])?),
        Target::PathAt(index) if arguments[index + 1] == 0 => {
            (arguments[index] as i32, PathBuf::new())
        }
        Target::PathAt(index) => (arguments[index] as i32, thread.path(arguments[index + 1])?),
    };
    if path.as_os_str().is_empty() {
        return Some((thread.file(descriptor)?, false));
    }
    Some((if path.is_absolute() { path } else { thread.file(descriptor)?.join(path) }, true))
}
