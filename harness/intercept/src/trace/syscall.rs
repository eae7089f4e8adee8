//! Turns system calls into events, and rewrites the results that are virtual.

use super::thread::Thread;
use crate::{Effect, Event, Folder, Observer, Op, Role};
use std::mem::offset_of;
use std::path::PathBuf;
use std::time::Duration;

/// Longer sleeps are not waits for a lock.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Which arguments of a call name its file.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Descriptor(usize),
    Path,
    /// A folder's descriptor, then a path.
    PathAt,
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Plain(Op, Target),
    /// The arguments that hold the result and the flags.
    Stat {
        target: Target,
        buffer: usize,
        flags: Option<usize>,
    },
    Statx,
    Control,
    /// Reads the first descriptor argument and writes the second.
    Copy(usize, usize),
    /// The argument that points at the duration.
    Sleep(usize),
    Select,
}

use Call::Plain;
use Target::{Descriptor, Path, PathAt};

pub(super) const CALLS: &[(i64, Call)] = &[
    (libc::SYS_openat, Plain(Op::Open, PathAt)),
    (libc::SYS_openat2, Plain(Op::Open, PathAt)),
    (libc::SYS_close, Plain(Op::Close, Descriptor(0))),
    (libc::SYS_faccessat, Plain(Op::Stat, PathAt)),
    (libc::SYS_faccessat2, Plain(Op::Stat, PathAt)),
    (libc::SYS_newfstatat, Call::Stat { target: PathAt, buffer: 2, flags: Some(3) }),
    (libc::SYS_fstat, Call::Stat { target: Descriptor(0), buffer: 1, flags: None }),
    (libc::SYS_statx, Call::Statx),
    (libc::SYS_read, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_readv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_pread64, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_preadv2, Plain(Op::Read, Descriptor(0))),
    (libc::SYS_copy_file_range, Call::Copy(0, 2)),
    (libc::SYS_splice, Call::Copy(0, 2)),
    (libc::SYS_write, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_pwrite64, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_pwritev, Plain(Op::Write, Descriptor(0))),
    (libc::SYS_ftruncate, Plain(Op::Truncate, Descriptor(0))),
    (libc::SYS_truncate, Plain(Op::Truncate, Path)),
    (libc::SYS_fsync, Plain(Op::Sync, Descriptor(0))),
    (libc::SYS_fdatasync, Plain(Op::Sync, Descriptor(0))),
    (libc::SYS_fcntl, Call::Control),
    (libc::SYS_mmap, Plain(Op::Map, Descriptor(4))),
    (libc::SYS_unlinkat, Plain(Op::Remove, PathAt)),
    (libc::SYS_renameat2, Plain(Op::Remove, PathAt)),
    (libc::SYS_nanosleep, Call::Sleep(0)),
    (libc::SYS_clock_nanosleep, Call::Sleep(2)),
    (libc::SYS_pselect6, Call::Select),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_sendfile, Call::Copy(1, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_renameat, Plain(Op::Remove, PathAt)),
    // sendfile and renameat, which libc does not name on this machine.
    #[cfg(target_arch = "aarch64")]
    (71, Call::Copy(1, 0)),
    #[cfg(target_arch = "aarch64")]
    (38, Plain(Op::Remove, PathAt)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Plain(Op::Open, Path)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Plain(Op::Stat, Path)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Call::Stat { target: Path, buffer: 1, flags: None }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Call::Stat { target: Path, buffer: 1, flags: None }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Plain(Op::Remove, Path)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Plain(Op::Remove, Path)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_select, Call::Select),
];

/// What remains to be done once a call has returned.
enum Pending {
    OnSuccess(Effect),
    SetLock,
    /// The address of the `flock` that describes the conflict.
    GetLock(u64),
    /// The addresses of the two times in the result.
    Times(Role, [u64; 2]),
    RestoreDuration(u64, [u8; 16]),
}

/// What the tracer remembers about one thread.
#[derive(Default)]
pub(super) struct Progress {
    pending: Option<Pending>,
    /// A lock was refused, and the thread has not slept since.
    refused: bool,
    last: Option<Event>,
}

impl Progress {
    pub fn awaits_result(&self) -> bool {
        self.pending.is_some()
    }

    /// Returns whether the call concerns the database.
    pub fn enter(&mut self, thread: Thread, observer: &dyn Observer) -> bool {
        self.pending = None;
        let event = observer.folder().and_then(|folder| self.decode(thread, &folder, observer));
        if let Some(event) = event {
            self.last = Some(event);
            observer.before(event);
        }
        event.is_some()
    }

    fn decode(
        &mut self,
        thread: Thread,
        folder: &Folder,
        observer: &dyn Observer,
    ) -> Option<Event> {
        let info = thread.syscall()?;
        let (number, arguments) = (info.number_or_result, info.arguments);
        let locate = |target, follow| locate(thread, folder, target, &arguments, follow);
        let stat = |target, flags: u64, times: [u64; 2]| {
            #[cfg(target_arch = "x86_64")]
            let flags =
                if number == libc::SYS_lstat { libc::AT_SYMLINK_NOFOLLOW as u64 } else { flags };
            let (role, _, by_path) = locate(target, flags & libc::AT_SYMLINK_NOFOLLOW as u64 == 0)?;
            let pending = (role != Role::Other).then_some(Pending::Times(role, times));
            Some((if by_path { Op::Stat } else { Op::Size }, role, pending))
        };
        let (op, role, pending) = match CALLS.iter().find(|(known, _)| *known == number)?.1 {
            Plain(op, target) => {
                let (role, path, _) = locate(target, op != Op::Remove)?;
                let effect = match op {
                    Op::Write | Op::Truncate => Some(Effect::Wrote(role)),
                    Op::Remove => Some(Effect::Removed(path)),
                    _ => None,
                };
                (op, role, effect.map(Pending::OnSuccess))
            }
            Call::Stat { target, buffer, flags } => {
                let times = [offset_of!(libc::stat, st_mtime), offset_of!(libc::stat, st_ctime)];
                let flags = flags.map_or(0, |index| arguments[index]);
                stat(target, flags, times.map(|at| arguments[buffer].wrapping_add(at as u64)))?
            }
            Call::Statx => {
                stat(PathAt, arguments[2], STATX_TIMES.map(|at| arguments[4].wrapping_add(at)))?
            }
            Call::Copy(source, destination) => match locate(Descriptor(destination), true) {
                Some((role, ..)) => {
                    (Op::Write, role, Some(Pending::OnSuccess(Effect::Wrote(role))))
                }
                None => (Op::Read, locate(Descriptor(source), true)?.0, None),
            },
            Call::Control => {
                let (op, pending) = match arguments[1] as i32 {
                    libc::F_GETLK | libc::F_OFD_GETLK => {
                        (Op::Lock, Some(Pending::GetLock(arguments[2])))
                    }
                    libc::F_SETLK | libc::F_OFD_SETLK => match lock_type(thread, arguments[2])? {
                        libc::F_UNLCK => (Op::Unlock, None),
                        _ => (Op::Lock, Some(Pending::SetLock)),
                    },
                    _ => return None,
                };
                (op, locate(Descriptor(0), true)?.0, pending)
            }
            Call::Sleep(argument) => {
                let absolute = argument == 2 && arguments[1] & libc::TIMER_ABSTIME as u64 != 0;
                return self.sleep(thread, arguments[argument], absolute, observer);
            }
            Call::Select if arguments[0] == 0 => {
                return self.sleep(thread, arguments[4], false, observer);
            }
            Call::Select => return None,
        };
        self.pending = pending;
        Some(Event { op, role })
    }

    /// Only a wait for a lock becomes a yield. Runtimes sleep for reasons of their own.
    fn sleep(
        &mut self,
        thread: Thread,
        address: u64,
        absolute: bool,
        observer: &dyn Observer,
    ) -> Option<Event> {
        let original = thread.bytes::<16>(address)?;
        let [seconds, nanoseconds] =
            [0, 1].map(|index| u64::from_ne_bytes(original.as_chunks().0[index]));
        let mut length =
            Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds));
        if absolute {
            let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
            length = length.saturating_sub(now.try_into().ok()?);
        }
        let backing_off = self.last.is_some_and(|last| matches!(last.role, Role::Shm | Role::Wal))
            && is_wal_backoff(length);
        let waiting = backing_off || (self.refused && observer.was_refused());
        if waiting && length <= LONGEST_WAIT && thread.write(address, &[0; 16]) {
            self.refused = false;
            self.pending = Some(Pending::RestoreDuration(address, original));
            observer.sleep();
        }
        None
    }

    pub fn leave(&mut self, thread: Thread, observer: &dyn Observer) {
        let Some((pending, info)) = self.pending.take().zip(thread.syscall()) else { return };
        let succeeded = info.number_or_result >= 0;
        let refused = match pending {
            Pending::SetLock => {
                [libc::EAGAIN, libc::EACCES].contains(&(-info.number_or_result as i32))
            }
            Pending::GetLock(address) => lock_type(thread, address) == Some(libc::F_WRLCK),
            Pending::OnSuccess(effect) if succeeded => return observer.after(effect),
            Pending::Times(role, addresses) if succeeded => {
                let time = observer.time(role);
                let fields = [time.as_secs(), time.subsec_nanos().into()].map(u64::to_ne_bytes);
                for address in addresses {
                    thread.write(address, fields.as_flattened());
                }
                false
            }
            Pending::RestoreDuration(address, original) => {
                thread.write(address, &original);
                false
            }
            _ => false,
        };
        if refused {
            self.refused = true;
            observer.after(Effect::LockRefused);
        }
    }
}

/// The offsets of `stx_ctime` and `stx_mtime`, the same on every machine.
const STATX_TIMES: [u64; 2] = [0x60, 0x70];

/// SQLite retries a read of the WAL index after 1 microsecond, then after 39 times a square.
fn is_wal_backoff(length: Duration) -> bool {
    let microseconds = length.as_micros();
    microseconds == 1 || (1..=91).any(|step| step * step * 39 == microseconds)
}

fn lock_type(thread: Thread, flock: u64) -> Option<i32> {
    Some(i16::from_ne_bytes(thread.bytes(flock)?).into())
}

/// The role and real path of a call's file, and whether a path named it.
fn locate(
    thread: Thread,
    folder: &Folder,
    target: Target,
    arguments: &[u64; 6],
    follow: bool,
) -> Option<(Role, PathBuf, bool)> {
    let (descriptor, path) = match target {
        Descriptor(index) if (arguments[index] as i32) < 0 => return None,
        Descriptor(index) => (arguments[index] as i32, PathBuf::new()),
        Path => (libc::AT_FDCWD, thread.path(arguments[0])?),
        PathAt if arguments[1] == 0 => (arguments[0] as i32, PathBuf::new()),
        PathAt => (arguments[0] as i32, thread.path(arguments[1])?),
    };
    if path.as_os_str().is_empty() {
        let file = thread.file(descriptor)?;
        return Some((folder.role(&file)?, file, false));
    }
    let path = if path.is_absolute() { path } else { thread.file(descriptor)?.join(path) };
    folder.resolve(&path, follow).map(|(role, real)| (role, real, true))
}
