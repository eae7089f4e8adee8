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
    let (descriptor, path) = match target {
        Target::Descriptor(index) if (arguments[index] as i32) < 0 => return None,
        Target::Descriptor(index) => (arguments[index] as i32, PathBuf::new()),
        Target::Path => (libc::AT_FDCWD, thread.path(arguments[0])?),
        Target::PathAt if arguments[1] == 0 => (arguments[0] as i32, PathBuf::new()),
        Target::PathAt => (arguments[0] as i32, thread.path(arguments[1])?),
    };
    if path.as_os_str().is_empty() {
        let path = thread.file(descriptor)?;
        return Some(Located { role: folder.role(&path)?, path, by_path: false });
    }
    let path = if path.is_absolute() { path } else { thread.file(descriptor)?.join(path) };
    folder.resolve(&path, follow).map(|(role, path)| Located { role, path, by_path: true })
}
