//! The system calls that can change a file, and the database that one of them would harm.

use super::calls::{CALLS, Call, Target};
use super::locate::named_file;
use super::registers::Arguments;
use super::thread::Thread;
use crate::Op;
use crate::guard::{Access, Guard};
#[cfg(target_arch = "x86_64")]
use Target::Path;
use Target::{Descriptor, PathAt};
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub enum Change {
    /// With the argument that holds the flags.
    Open(Target, usize),
    /// `openat2`, whose third argument points at the flags.
    OpenHow,
    Write(Target),
    Map,
    Remove(Target),
    /// The old name and the new.
    Rename(Target, Target),
    Link(Target),
}

/// Those that only write through a descriptor or copy to one are told from [`CALLS`].
pub const CHANGES: &[(i64, Change)] = &[
    (libc::SYS_openat, Change::Open(PathAt(0), 2)),
    (libc::SYS_openat2, Change::OpenHow),
    (libc::SYS_fallocate, Change::Write(Descriptor(0))),
    (libc::SYS_mmap, Change::Map),
    (libc::SYS_unlinkat, Change::Remove(PathAt(0))),
    (libc::SYS_renameat2, Change::Rename(PathAt(0), PathAt(2))),
    (super::calls::RENAMEAT, Change::Rename(PathAt(0), PathAt(2))),
    (libc::SYS_linkat, Change::Link(PathAt(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Change::Open(Path(0), 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Change::Write(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Change::Remove(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Change::Rename(Path(0), Path(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Change::Link(Path(0))),
];

fn change(number: i64) -> Option<Change> {
    if let Some((_, change)) = CHANGES.iter().find(|(known, _)| *known == number) {
        return Some(*change);
    }
    match CALLS.iter().find(|(known, _)| *known == number)?.1 {
        Call::Plain(Op::Write | Op::Truncate, target) => Some(Change::Write(target)),
        Call::Move(transfer) => Some(Change::Write(Descriptor(transfer.destination?))),
        _ => None,
    }
}

/// For a task that has stopped at the entry of this call.
pub fn endangered(
    guard: &Guard,
    thread: Thread,
    number: i64,
    arguments: &Arguments,
) -> Option<PathBuf> {
    let file = |target, follow| real_path(thread, target, arguments, follow);
    let open = |target, flags: i32| {
        let has = |flag| flags & flag != 0;
        // Writes to the standard streams are not traced, so a redirection is stopped here.
        let only_writes = flags & libc::O_ACCMODE == libc::O_WRONLY;
        let access = if only_writes || has(libc::O_TRUNC) || has(libc::O_APPEND) {
            Access::Write
        } else if has(libc::O_CREAT) {
            Access::Create
        } else {
            return None;
        };
        let path = file(target, true)?;
        let database = guard.endangered(&path, access);
        if database.is_none() {
            guard.note_creation(&path, has(libc::O_TRUNC));
        }
        database
    };
    match change(number)? {
        Change::Open(target, flags) => open(target, arguments[flags] as i32),
        Change::OpenHow => open(PathAt(0), u64::from_ne_bytes(thread.bytes(arguments[2])?) as i32),
        Change::Write(target) => guard.endangered(&file(target, true)?, Access::Write),
        Change::Map => {
            let is_writable = arguments[2] as i32 & libc::PROT_WRITE != 0;
            let is_shared = arguments[3] as i32 & libc::MAP_SHARED != 0;
            if !is_writable || !is_shared {
                return None;
            }
            guard.endangered(&file(Descriptor(4), true)?, Access::Write)
        }
        Change::Link(target) => guard.endangered(&file(target, true)?, Access::Unlink),
        Change::Remove(target) => {
            let path = file(target, false).filter(|path| !path.is_symlink())?;
            let database = guard.endangered(&path, Access::Unlink);
            guard.note_removal(&path);
            database
        }
        Change::Rename(old, new) => {
            let (old, new) = (file(old, false)?, file(new, false)?);
            let mut files = [&old, &new].into_iter().filter(|path| !path.is_symlink());
            let database = files.find_map(|path| guard.endangered(path, Access::Unlink));
            if database.is_none() {
                guard.note_removal(&old);
                guard.note_creation(&new, true);
            }
            database
        }
    }
}

/// With its links resolved, in its last part only if `follow`. The file need not exist.
fn real_path(
    thread: Thread,
    target: Target,
    arguments: &Arguments,
    follow: bool,
) -> Option<PathBuf> {
    let (path, by_path) = named_file(thread, target, arguments)?;
    if !by_path {
        // A pipe or a socket has no path.
        return path.is_absolute().then_some(path);
    }
    if follow && let Ok(real) = path.canonicalize() {
        return Some(real);
    }
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Whether the call opens this file so as to create or to empty it.
pub fn creates(thread: Thread, number: i64, arguments: &Arguments, path: &std::path::Path) -> bool {
    let flags = match change(number) {
        Some(Change::Open(_, flags)) => arguments[flags] as i32,
        Some(Change::OpenHow) => {
            thread.bytes(arguments[2]).map_or(0, |flags| u64::from_ne_bytes(flags) as i32)
        }
        _ => 0,
    };
    flags & libc::O_TRUNC != 0 || (flags & libc::O_CREAT != 0 && !path.exists())
}

/// Where a rename has its new name.
pub fn new_name(number: i64) -> Option<Target> {
    if let Change::Rename(_, new) = change(number)? { Some(new) } else { None }
}
