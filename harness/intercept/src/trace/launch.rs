//! Starts a child that is traced from before its exec.
//!
//! The standard library's spawn returns only after the exec, which is too late to seize the child.

use super::filter::{FILTERS, OVERLAY_FILTER, REWIND_FILTER, SOCKET_FILTER, TIME_FILTER};
use super::thread::Thread;
use crate::shared::Shared;
use rustix::process::Pid;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// The child's exit statuses, if it fails before its exec.
pub const CANNOT_FILTER: i32 = 125;
const CANNOT_EXECUTE: i32 = 126;

/// A process with a higher descriptor is not rewound.
const INHERITED_LIMIT: i32 = 1024;

const OPTIONS: libc::c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_EXITKILL;

/// C strings with the null-terminated pointer array that `execve` wants.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const libc::c_char>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let owned: Vec<_> =
            strings.map(|text| CString::new(text.as_ref().as_bytes())).collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Strings { _owned: owned, pointers })
    }
}

fn environment(command: &Command) -> io::Result<Strings> {
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    for (key, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(key.into(), value.into()),
            None => variables.remove(key),
        };
    }
    // LeakSanitizer attaches to its own process, which fails or hangs under another tracer.
    for sanitizer in ["ASAN_OPTIONS", "LSAN_OPTIONS"] {
        let options = variables.entry(sanitizer.into()).or_default();
        options.push(if options.is_empty() { "detect_leaks=0" } else { ":detect_leaks=0" });
    }
    Strings::new(variables.into_iter().map(|(key, value)| [key, value].join(OsStr::new("="))))
}

/// The calling thread becomes the tracer.
pub(crate) fn start(command: &Command, streams: [OwnedFd; 3], shared: &Shared) -> io::Result<Pid> {
    let failed = |error: &seccompiler::BackendError| io::Error::other(error.to_string());
    let mut filters: Vec<_> = FILTERS.as_ref().map_err(failed)?.iter().collect();
    for (is_needed, filter) in [
        (shared.clock.is_some(), &TIME_FILTER),
        (shared.overlay.is_some(), &OVERLAY_FILTER),
        (shared.sockets.is_some(), &SOCKET_FILTER),
        (shared.rewinds, &REWIND_FILTER),
    ] {
        if is_needed {
            filters.push(filter.as_ref().map_err(failed)?);
        }
    }
    let arguments = Strings::new([command.get_program()].into_iter().chain(command.get_args()))?;
    let environment = environment(command)?;
    let folder = command.get_current_dir().unwrap_or(".".as_ref());
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    let (seized, mut announce) = io::pipe()?;
    // SAFETY: the child only makes system calls, on memory that was allocated before the fork,
    // and ends in `execve` or `_exit`. Both arrays end in null and point at live strings.
    let id = unsafe {
        let id = libc::fork();
        if id == 0 {
            libc::setpgid(0, 0);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::close(announce.as_raw_fd());
            let mut byte = 0u8;
            let ready = libc::read(seized.as_raw_fd(), (&raw mut byte).cast(), 1) == 1
                && streams.iter().zip(0..).all(|(from, to)| libc::dup2(from.as_raw_fd(), to) == to)
                && libc::chdir(folder.as_ptr()) == 0;
            if ready {
                // A rewind would seek or drain whatever the user's shell has left open for us.
                if shared.rewinds {
                    for inherited in 3..INHERITED_LIMIT {
                        libc::fcntl(inherited, libc::F_SETFD, libc::FD_CLOEXEC);
                    }
                }
                if filters.iter().any(|filter| seccompiler::apply_filter(filter).is_err()) {
                    libc::_exit(CANNOT_FILTER);
                }
                let words = &arguments.pointers;
                libc::execve(words[0], words.as_ptr(), environment.pointers.as_ptr());
            }
            libc::_exit(CANNOT_EXECUTE);
        }
        id
    };
    let child = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error)?;
    if !Thread(id).request(libc::PTRACE_SEIZE as _, 0, OPTIONS as usize) {
        let error = io::Error::last_os_error();
        Thread(id).kill();
        let _ = rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty());
        return Err(io::Error::new(error.kind(), format!("ptrace: {error}")));
    }
    announce.write_all(&[1]).map(|()| child)
}
