//! Follows our own child and its descendants with ptrace. A seccomp filter stops them only at
//! the system calls that can concern a database.

mod filter;
mod syscall;
mod thread;

pub use filter::prepare;

use crate::Observer;
use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};
use syscall::Progress;
use thread::Thread;

const OPTIONS: libc::c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_EXITKILL;
const SYSCALL_STOP: libc::c_int = libc::SIGTRAP | 0x80;

/// Runs until `root` has ended, then kills what it left behind. Must be called on the thread
/// that spawned it.
pub fn follow(root: i32, observer: &dyn Observer, active_thread: &AtomicI32) -> ExitStatus {
    let mut threads: HashMap<i32, Progress> = HashMap::new();
    let mut root_status = None;
    while let Some((id, status)) = wait() {
        let thread = Thread(id);
        if !libc::WIFSTOPPED(status) {
            threads.remove(&id);
            if id == root {
                root_status = Some(status);
                threads.keys().for_each(|id| Thread(*id).kill());
            }
            continue;
        }
        if root_status.is_some() {
            thread.kill();
            continue;
        }
        let Some(progress) = threads.get_mut(&id) else {
            // A first stop: the root's exec, or the SIGSTOP that every descendant is born with.
            threads.insert(id, Progress::default());
            thread.request(libc::PTRACE_SETOPTIONS as _, 0, OPTIONS as usize);
            thread.resume(false, 0);
            continue;
        };
        match (libc::WSTOPSIG(status), status >> 16) {
            (_, libc::PTRACE_EVENT_SECCOMP) => {
                if progress.enter(thread, observer) {
                    active_thread.store(id, Ordering::Release);
                }
                thread.resume(progress.awaits_result(), 0);
            }
            (SYSCALL_STOP, _) => {
                progress.leave(thread, observer);
                thread.resume(false, 0);
            }
            (signal, 0) => thread.resume(false, signal),
            _ => thread.resume(false, 0),
        }
    }
    ExitStatus::from_raw(root_status.unwrap_or(libc::SIGKILL))
}

/// The next change in one of this thread's own tracees, or `None` when none is left.
fn wait() -> Option<(i32, libc::c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: the pointer is to a live int.
        let id = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        if id > 0 {
            return Some((id, status));
        }
        if std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
            return None;
        }
    }
}
