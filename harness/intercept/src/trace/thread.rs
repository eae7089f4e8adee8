//! One stopped thread of a tracee. It can be killed at any moment, so every access may fail.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const PTRACE_GET_SYSCALL_INFO: u32 = 0x420e;
const PTRACE_INTERRUPT: u32 = 0x4207;
const PTRACE_GETSIGMASK: u32 = 0x420a;
const PTRACE_SETSIGMASK: u32 = 0x420b;
const PTRACE_GET_RSEQ_CONFIGURATION: u32 = 0x420f;
const SMALLEST_PAGE: u64 = 4096;

/// The kernel's `ptrace_syscall_info`, with its union flattened.
#[repr(C)]
#[derive(Default)]
pub(crate) struct SyscallInfo {
    /// Which kind of stop it is.
    stop: u8,
    _header: [u8; 7],
    /// The instruction and stack pointers, which tell a repeated call from one in a signal handler.
    pub place: [u64; 2],
    /// The call's number on entry and its result on exit.
    pub number_or_result: i64,
    pub arguments: [u64; 6],
    _filter_data: u64,
}

impl SyscallInfo {
    /// Only a task that is stepped from call to call stops there, before the filter has seen the call.
    pub fn is_entry(&self) -> bool {
        const PTRACE_SYSCALL_INFO_ENTRY: u8 = 1;
        self.stop == PTRACE_SYSCALL_INFO_ENTRY
    }

    /// The futex whose waiters the call wakes, if it does that.
    pub fn woken_futex(&self) -> Option<u64> {
        let command = self.arguments[1] as i32 & libc::FUTEX_CMD_MASK;
        let wakes = matches!(command, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET);
        (self.number_or_result == libc::SYS_futex && wakes).then_some(self.arguments[0])
    }
}

/// The kernel's `ptrace_rseq_configuration`: where it tells a thread which core it runs on.
#[repr(C)]
#[derive(Default)]
pub(crate) struct RseqArea {
    pub address: u64,
    pub size: u32,
    pub signature: u32,
    _flags_and_padding: [u32; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct Thread(pub i32);

impl Thread {
    pub(super) fn request(self, request: u32, address: usize, data: usize) -> bool {
        // SAFETY: the requests that touch our memory are made in this module and in `registers`,
        // each with a live buffer of the size that the request uses.
        unsafe { libc::ptrace(request as _, self.0, address, data) >= 0 }
    }

    pub fn resume(self, stop_at_result: bool, signal: i32) {
        let request = if stop_at_result { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
        self.request(request as _, 0, signal as usize);
    }

    /// Asks it to stop. Returns false if it is no task of ours.
    pub fn interrupt(self) -> bool {
        self.request(PTRACE_INTERRUPT, 0, 0)
    }

    pub fn blocked_signals(self) -> Option<u64> {
        let mut set = 0u64;
        self.request(PTRACE_GETSIGMASK, size_of::<u64>(), &raw mut set as usize).then_some(set)
    }

    /// A kernel before 5.13 does not tell.
    pub fn rseq_area(self) -> Option<RseqArea> {
        let mut area = RseqArea::default();
        self.request(PTRACE_GET_RSEQ_CONFIGURATION, size_of::<RseqArea>(), &raw mut area as usize);
        (area.address != 0).then_some(area)
    }

    pub fn block_signals(self, set: u64) -> Option<()> {
        self.request(PTRACE_SETSIGMASK, size_of::<u64>(), &raw const set as usize).then_some(())
    }

    /// What the event that stopped it carries: for an exec, the id that it had before.
    pub fn event_message(self) -> Option<i32> {
        let mut message: libc::c_ulong = 0;
        self.request(libc::PTRACE_GETEVENTMSG as _, 0, &raw mut message as usize)
            .then_some(message as i32)
    }

    /// The address of the futex on which it is asleep. It need not be stopped.
    pub fn awaited_futex(self) -> Option<u64> {
        let call = std::fs::read_to_string(format!("/proc/{}/syscall", self.0)).ok()?;
        let arguments = call.strip_prefix(&format!("{} 0x", libc::SYS_futex))?;
        u64::from_str_radix(arguments.split(' ').next()?, 16).ok()
    }

    pub fn kill(self) {
        // SAFETY: takes no pointer. The id is that of our own unreaped tracee.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }

    /// To this thread, and no other of its process.
    pub fn signal(self, signal: i32) {
        // SAFETY: as for `kill`.
        unsafe { libc::syscall(libc::SYS_tkill, self.0, signal) };
    }

    pub fn syscall(self) -> Option<SyscallInfo> {
        let mut info = SyscallInfo::default();
        let buffer = &raw mut info as usize;
        self.request(PTRACE_GET_SYSCALL_INFO, size_of::<SyscallInfo>(), buffer).then_some(info)
    }

    pub fn read(self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the local vector is `buffer`; the kernel checks the remote one.
        let copied = unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) };
        (copied == buffer.len() as isize).then_some(())
    }

    pub fn bytes<const N: usize>(self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> bool {
        let local = libc::iovec { iov_base: bytes.as_ptr() as *mut _, iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the local vector is `bytes` and is only read; the kernel checks the remote one.
        let copied = unsafe { libc::process_vm_writev(self.0, &local, 1, &remote, 1, 0) };
        copied == bytes.len() as isize
    }

    /// The C string at `address`, read a page at a time since the next may be unmapped.
    pub fn path(self, mut address: u64) -> Option<PathBuf> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let mut part = vec![0; (SMALLEST_PAGE - address % SMALLEST_PAGE).min(256) as usize];
            self.read(address, &mut part)?;
            if let Some(end) = part.iter().position(|byte| *byte == 0) {
                text.extend(&part[..end]);
                return Some(OsStr::from_bytes(&text).into());
            }
            address += part.len() as u64;
            text.extend(part);
        }
        None
    }

    pub fn position(self, descriptor: i32) -> Option<u64> {
        let about =
            std::fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", self.0)).ok()?;
        about.lines().next()?.strip_prefix("pos:")?.trim().parse().ok()
    }

    /// The file behind a descriptor, with no link in its path. Asking each time keeps `dup`,
    /// `fork` and `chdir` from needing any bookkeeping.
    pub fn file(self, descriptor: i32) -> Option<PathBuf> {
        let link = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            _ => format!("/proc/{}/fd/{descriptor}", self.0),
        };
        let target = std::fs::read_link(link).ok()?;
        let name = target.as_os_str().as_bytes();
        Some(Path::new(OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name))).into())
    }
}
