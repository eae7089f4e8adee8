//! Starts a child and waits for it, where it is not traced.

use crate::shared::Shared;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;

pub fn start(mut command: Command, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    #[cfg(target_os = "linux")]
    {
        let parent = rustix::process::getpid();
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                match rustix::process::getppid() {
                    Some(current) if current == parent => Ok(()),
                    _ => Err(io::ErrorKind::BrokenPipe.into()),
                }
            })
        };
    }
    command.spawn().map(|child| Pid::from_child(&child))
}

pub fn await_exit(id: Pid, shared: &Shared) -> ExitStatus {
    shared.roster.add(id.as_raw_pid());
    // Left unreaped, its id cannot be reused before its group is killed.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(id), options));
    let _ = rustix::process::kill_process_group(id, Signal::KILL);
    shared.ended.store(true, Ordering::Release);
    shared.roster.remove(id.as_raw_pid());
    let reaped = rustix::process::waitpid(Some(id), rustix::process::WaitOptions::empty());
    let status = reaped.ok().flatten().map_or(0, |(_, status)| status.as_raw());
    std::os::unix::process::ExitStatusExt::from_raw(status)
}
