//! The system calls that can concern a database, and where their arguments are.

use crate::Op;
use Call::Plain;
use Target::{Descriptor, Path, PathAt};

/// Which arguments of a call name its file.
#[derive(Clone, Copy)]
pub enum Target {
    Descriptor(usize),
    Path(usize),
    /// A folder's descriptor, with a path in the next argument.
    PathAt(usize),
}

/// A call that moves bytes out of a file. Each field is the place of an argument.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub source: usize,
    pub destination: Option<usize>,
    pub length: usize,
    /// The arguments that the caller would advance after a short transfer.
    pub cursors: &'static [usize],
}

#[derive(Clone, Copy)]
pub enum Call {
    Plain(Op, Target),
    /// The arguments that hold the result and the flags.
    Stat {
        target: Target,
        buffer: usize,
        flags: Option<usize>,
    },
    Statx,
    Control,
    Flock,
    Move(Transfer),
    /// The argument that points at the duration.
    Sleep(usize),
    Select,
    Watch,
}

const fn read(cursors: &'static [usize]) -> Call {
    Call::Move(Transfer { source: 0, destination: None, length: 2, cursors })
}

const fn copy(source: usize, destination: usize, length: usize) -> Call {
    Call::Move(Transfer { source, destination: Some(destination), length, cursors: &[] })
}

#[cfg(target_arch = "x86_64")]
pub const RENAMEAT: i64 = libc::SYS_renameat;
#[cfg(target_arch = "x86_64")]
const SENDFILE: i64 = libc::SYS_sendfile;
// libc does not name these two on this machine.
#[cfg(target_arch = "aarch64")]
pub const RENAMEAT: i64 = 38;
#[cfg(target_arch = "aarch64")]
const SENDFILE: i64 = 71;

pub const CALLS: &[(i64, Call)] = &[
    (libc::SYS_openat, Plain(Op::Open, PathAt(0))),
    (libc::SYS_openat2, Plain(Op::Open, PathAt(0))),
    (libc::SYS_close, Plain(Op::Close, Descriptor(0))),
    (libc::SYS_faccessat, Plain(Op::Stat, PathAt(0))),
    (libc::SYS_faccessat2, Plain(Op::Stat, PathAt(0))),
    (libc::SYS_newfstatat, Call::Stat { target: PathAt(0), buffer: 2, flags: Some(3) }),
    (libc::SYS_fstat, Call::Stat { target: Descriptor(0), buffer: 1, flags: None }),
    (libc::SYS_statx, Call::Statx),
    (libc::SYS_read, read(&[1])),
    (libc::SYS_pread64, read(&[1, 3])),
    (libc::SYS_readv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv2, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_copy_file_range, copy(0, 2, 4)),
    (libc::SYS_splice, copy(0, 2, 4)),
    (libc::SYS_write, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_writev, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_pwrite64, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_pwritev, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_pwritev2, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_ftruncate, Plain(Op::Truncate, Descriptor(0))),
    (libc::SYS_truncate, Plain(Op::Truncate, Path(0))),
    (libc::SYS_fsync, Plain(Op::Sync, Descriptor(0))),
    (libc::SYS_fdatasync, Plain(Op::Sync, Descriptor(0))),
    (libc::SYS_fcntl, Call::Control),
    (libc::SYS_flock, Call::Flock),
    (libc::SYS_mmap, Plain(Op::Map, Descriptor(4))),
    (libc::SYS_unlinkat, Plain(Op::Remove, PathAt(0))),
    (libc::SYS_renameat2, Plain(Op::Remove, PathAt(0))),
    (libc::SYS_nanosleep, Call::Sleep(0)),
    (libc::SYS_clock_nanosleep, Call::Sleep(2)),
    (libc::SYS_pselect6, Call::Select),
    (libc::SYS_inotify_add_watch, Call::Watch),
    (SENDFILE, copy(1, 0, 3)),
    (RENAMEAT, Plain(Op::Remove, PathAt(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Plain(Op::Open, Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Plain(Op::Stat, Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Call::Stat { target: Path(0), buffer: 1, flags: None }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Call::Stat { target: Path(0), buffer: 1, flags: None }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Plain(Op::Remove, Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Plain(Op::Remove, Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_select, Call::Select),
];
