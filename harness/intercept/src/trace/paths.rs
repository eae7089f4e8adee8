//! Every system call that names a file, and what it does with that name.

use super::calls::{RENAMEAT, Target};
use super::registers::Arguments;
use crate::overlay::Intent;
use Follows::{Always, Never, Unless};
use Intent::{Create, Look, Modify, RenameFrom, RenameTo};
use Target::{Descriptor, Path, PathAt};

/// libc does not name these on every machine.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const FILE_SETATTR: i64 = 469;

/// Each names a file in a way that cannot be redirected. Programs fall back when one is missing.
pub const UNSUPPORTED: [i64; 5] =
    [libc::SYS_openat2, libc::SYS_open_by_handle_at, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR];

/// Whether a link in the path's last part is followed.
#[derive(Clone, Copy)]
enum Follows {
    Always,
    Never,
    /// The argument in this place holds `AT_SYMLINK_NOFOLLOW`.
    Unless(usize),
}

#[derive(Clone, Copy)]
enum PathCall {
    One(Target, Intent, Follows),
    /// With the place of the flags.
    Open(Target, usize),
    UnlinkAt,
    Rename(Target, Target),
    /// With the place of the flags.
    Link(Target, Target, Option<usize>),
    Watch,
}

use PathCall::One;

const PATH_CALLS: &[(i64, PathCall)] = &[
    (libc::SYS_openat, PathCall::Open(PathAt(0), 2)),
    (libc::SYS_newfstatat, One(PathAt(0), Look, Unless(3))),
    (libc::SYS_statx, One(PathAt(0), Look, Unless(2))),
    (libc::SYS_faccessat, One(PathAt(0), Look, Always)),
    (libc::SYS_faccessat2, One(PathAt(0), Look, Unless(3))),
    (libc::SYS_readlinkat, One(PathAt(0), Look, Never)),
    (libc::SYS_statfs, One(Path(0), Look, Always)),
    (libc::SYS_chdir, One(Path(0), Look, Always)),
    (libc::SYS_execve, One(Path(0), Look, Always)),
    (libc::SYS_execveat, One(PathAt(0), Look, Unless(4))),
    (libc::SYS_getxattr, One(Path(0), Look, Always)),
    (libc::SYS_lgetxattr, One(Path(0), Look, Never)),
    (libc::SYS_listxattr, One(Path(0), Look, Always)),
    (libc::SYS_llistxattr, One(Path(0), Look, Never)),
    (libc::SYS_inotify_add_watch, PathCall::Watch),
    (libc::SYS_mkdirat, One(PathAt(0), Create, Never)),
    (libc::SYS_mknodat, One(PathAt(0), Create, Never)),
    (libc::SYS_symlinkat, One(PathAt(1), Create, Never)),
    (libc::SYS_linkat, PathCall::Link(PathAt(0), PathAt(2), Some(4))),
    (libc::SYS_unlinkat, PathCall::UnlinkAt),
    (RENAMEAT, PathCall::Rename(PathAt(0), PathAt(2))),
    (libc::SYS_renameat2, PathCall::Rename(PathAt(0), PathAt(2))),
    (libc::SYS_truncate, One(Path(0), Modify, Always)),
    (libc::SYS_fchmodat, One(PathAt(0), Modify, Always)),
    (FCHMODAT2, One(PathAt(0), Modify, Unless(3))),
    (libc::SYS_fchownat, One(PathAt(0), Modify, Unless(4))),
    (libc::SYS_utimensat, One(PathAt(0), Modify, Unless(3))),
    (libc::SYS_setxattr, One(Path(0), Modify, Always)),
    (libc::SYS_lsetxattr, One(Path(0), Modify, Never)),
    (libc::SYS_removexattr, One(Path(0), Modify, Always)),
    (libc::SYS_lremovexattr, One(Path(0), Modify, Never)),
    (libc::SYS_fchmod, One(Descriptor(0), Modify, Always)),
    (libc::SYS_fchown, One(Descriptor(0), Modify, Always)),
    (libc::SYS_fsetxattr, One(Descriptor(0), Modify, Always)),
    (libc::SYS_fremovexattr, One(Descriptor(0), Modify, Always)),
];

#[cfg(target_arch = "x86_64")]
const OLDER_PATH_CALLS: &[(i64, PathCall)] = &[
    (libc::SYS_open, PathCall::Open(Path(0), 1)),
    (libc::SYS_creat, One(Path(0), Intent::Open(libc::O_CREAT | libc::O_TRUNC), Always)),
    (libc::SYS_stat, One(Path(0), Look, Always)),
    (libc::SYS_lstat, One(Path(0), Look, Never)),
    (libc::SYS_access, One(Path(0), Look, Always)),
    (libc::SYS_readlink, One(Path(0), Look, Never)),
    (libc::SYS_mkdir, One(Path(0), Create, Never)),
    (libc::SYS_mknod, One(Path(0), Create, Never)),
    (libc::SYS_symlink, One(Path(1), Create, Never)),
    (libc::SYS_link, PathCall::Link(Path(0), Path(1), None)),
    (libc::SYS_unlink, One(Path(0), Intent::Unlink, Never)),
    (libc::SYS_rmdir, One(Path(0), Intent::RemoveFolder, Never)),
    (libc::SYS_rename, PathCall::Rename(Path(0), Path(1))),
    (libc::SYS_chmod, One(Path(0), Modify, Always)),
    (libc::SYS_chown, One(Path(0), Modify, Always)),
    (libc::SYS_lchown, One(Path(0), Modify, Never)),
    (libc::SYS_utime, One(Path(0), Modify, Always)),
    (libc::SYS_utimes, One(Path(0), Modify, Always)),
    (libc::SYS_futimesat, One(PathAt(0), Modify, Always)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_PATH_CALLS: &[(i64, PathCall)] = &[];

/// One of a call's files.
pub struct PathUse {
    pub target: Target,
    pub intent: Intent,
    pub follows: bool,
}

/// All that an overlay must see.
pub fn numbers() -> impl Iterator<Item = i64> {
    let by_path = PATH_CALLS.iter().chain(OLDER_PATH_CALLS).map(|(number, _)| *number);
    by_path.chain(UNSUPPORTED).chain([libc::SYS_getcwd, libc::SYS_getdents64])
}

/// For a call that reads a link, the place of its buffer. The buffer's size comes next.
pub fn link_buffer(number: i64) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if number == libc::SYS_readlink {
        return Some(1);
    }
    (number == libc::SYS_readlinkat).then_some(2)
}

pub fn uses(number: i64, arguments: &Arguments) -> Vec<PathUse> {
    let mut calls = PATH_CALLS.iter().chain(OLDER_PATH_CALLS);
    let Some((_, call)) = calls.find(|(known, _)| *known == number) else { return Vec::new() };
    let has = |place: usize, flag: i32| arguments[place] as i32 & flag == flag;
    let file = |target, intent, follows| PathUse { target, intent, follows };
    match *call {
        One(target, intent, Always) => vec![file(target, intent, true)],
        One(target, intent, Never) => vec![file(target, intent, false)],
        One(target, intent, Unless(flags)) => {
            vec![file(target, intent, !has(flags, libc::AT_SYMLINK_NOFOLLOW))]
        }
        PathCall::Open(target, flags) if has(flags, libc::O_PATH) => {
            vec![file(target, Look, !has(flags, libc::O_NOFOLLOW))]
        }
        PathCall::Open(target, flags) => {
            let follows =
                !has(flags, libc::O_NOFOLLOW) && !has(flags, libc::O_CREAT | libc::O_EXCL);
            vec![file(target, Intent::Open(arguments[flags] as i32), follows)]
        }
        PathCall::UnlinkAt if has(2, libc::AT_REMOVEDIR) => {
            vec![file(PathAt(0), Intent::RemoveFolder, false)]
        }
        PathCall::UnlinkAt => vec![file(PathAt(0), Intent::Unlink, false)],
        PathCall::Rename(old, new) => {
            let swaps = number == libc::SYS_renameat2 && has(4, libc::RENAME_EXCHANGE as i32);
            let intent = if swaps { RenameFrom } else { RenameTo };
            vec![file(old, RenameFrom, false), file(new, intent, false)]
        }
        PathCall::Link(old, new, flags) => {
            let follows = flags.is_some_and(|flags| has(flags, libc::AT_SYMLINK_FOLLOW));
            vec![file(old, Modify, follows), file(new, Create, false)]
        }
        PathCall::Watch => vec![file(Path(1), Intent::Watch, !has(2, libc::IN_DONT_FOLLOW as i32))],
    }
}
