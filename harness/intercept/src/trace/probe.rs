//! Tries once everything that the tracer needs. Some sandboxes allow `ptrace` and not the rest,
//! and a tracer that saw nothing would let every reader pass.

use super::launch::{CANNOT_FILTER, start};
use super::thread::Thread;
use super::{registers, wait};
use crate::Refusal;
use crate::shared::Shared;
use std::fs::File;
use std::io;
use std::process::Command;

pub fn tracing_refusal() -> Option<Refusal> {
    // A thread of its own waits for no child but this one.
    let probe = std::thread::spawn(|| {
        let null = || File::options().read(true).write(true).open("/dev/null").map(Into::into);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ": < /dev/null"]);
        match (|| start(&command, [null()?, null()?, null()?], &Shared::default()))() {
            Ok(id) => examine(Thread(id.as_raw_pid())).err().map(Refusal::Partial),
            Err(error) => Some(Refusal::Whole(error.to_string())),
        }
    });
    probe.join().expect("the probe does not panic")
}

fn examine(child: Thread) -> Result<(), String> {
    let mut verdict = None;
    while let Some(change) = wait() {
        let Some((_, status)) = change else { continue };
        if !libc::WIFSTOPPED(status) {
            let unfiltered = libc::WEXITSTATUS(status) == CANNOT_FILTER;
            let cause =
                if unfiltered { "seccomp is refused" } else { "a traced shell does not run" };
            verdict.get_or_insert(Err(cause.into()));
        } else if status >> 16 == libc::PTRACE_EVENT_SECCOMP {
            verdict = Some(try_each_call(child));
            child.kill();
        } else {
            child.resume(false, 0);
        }
    }
    verdict.unwrap_or(Err("waitpid is refused".into()))
}

fn try_each_call(child: Thread) -> Result<(), String> {
    let refused = |call: &str| format!("{call}: {}", io::Error::last_os_error());
    let info = child.syscall().ok_or_else(|| refused("PTRACE_GET_SYSCALL_INFO (Linux 5.3)"))?;
    let stack = info.place[1];
    let bytes = child.bytes::<8>(stack).ok_or_else(|| refused("process_vm_readv"))?;
    child.write(stack, &bytes).then_some(()).ok_or_else(|| refused("process_vm_writev"))?;
    registers::edit(child, |_| ()).ok_or_else(|| refused("PTRACE_SETREGSET"))?;
    child.file(0).map(drop).ok_or_else(|| refused("readlink of /proc/PID/fd"))
}
