//! Makes system calls in a stopped thread. Every other task of the child must be stopped too.

use super::refusal;
use crate::trace::SYSCALL_STOP;
use crate::trace::registers;
use crate::trace::thread::{SyscallInfo, Thread};
use std::io;

/// The size of a thread's buffer.
pub const BUFFER_BYTES: u64 = 2 * libc::PATH_MAX as u64;
const MAX_ERRNO: i64 = 4095;

#[derive(Clone, Copy)]
pub struct Remote {
    pub thread: Thread,
    /// The address of an instruction that makes a system call.
    pub instruction: u64,
    /// Memory of the process's that is ours.
    pub buffer: u64,
}

impl Remote {
    /// The thread's registers are lost, and so is each signal that it is sent meanwhile.
    pub fn call(self, number: i64, given: &[u64]) -> io::Result<u64> {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        let mut has_entered = false;
        loop {
            // On its way out of an earlier call, the kernel may change the registers again.
            if !has_entered {
                registers::edit(self.thread, |all| {
                    all.call_at(self.instruction, number, arguments)
                })
                .ok_or_else(io::Error::last_os_error)?;
            }
            self.thread.resume(true, 0);
            match libc::WSTOPSIG(self.await_stop()?) {
                SYSCALL_STOP => {}
                // It would fault again each time that it went on.
                libc::SIGSEGV | libc::SIGBUS | libc::SIGILL => return refusal("it has faulted"),
                _ => continue,
            }
            let stop = self.thread.syscall().ok_or_else(io::Error::last_os_error)?;
            if has_entered {
                return result(&stop);
            }
            has_entered = stop.is_entry();
        }
    }

    /// Any other event is the end of a task, and is left for the tracer's loop to take.
    fn await_stop(self) -> io::Result<libc::c_int> {
        let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
        // SAFETY: all zeros is a valid siginfo, and `waitid` fills in the fields that are read.
        let (id, code) = unsafe {
            let mut event: libc::siginfo_t = std::mem::zeroed();
            while libc::waitid(libc::P_ALL, 0, &raw mut event, flags) < 0 {
                if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                    return Err(io::Error::last_os_error());
                }
            }
            (event.si_pid(), event.si_code)
        };
        if id != self.thread.0 || code != libc::CLD_TRAPPED {
            return refusal("a signal ended it");
        }
        self.take_event()
    }

    fn take_event(self) -> io::Result<libc::c_int> {
        let mut status = 0;
        // SAFETY: the pointer is to a live int.
        let id =
            unsafe { libc::waitpid(self.thread.0, &raw mut status, libc::__WALL | libc::WNOHANG) };
        if id == self.thread.0 { Ok(status) } else { refusal("a signal ended it") }
    }

    /// For a thread that is not the first of its process.
    pub fn end_thread(self) -> io::Result<()> {
        // The call does not return.
        let _ = self.call(libc::SYS_exit, &[0]);
        if libc::WIFEXITED(self.take_event()?) { Ok(()) } else { refusal("a thread did not end") }
    }

    /// Puts the bytes into the buffer, and returns their address.
    pub fn put(self, bytes: &[u8]) -> io::Result<u64> {
        if bytes.len() as u64 > BUFFER_BYTES || !self.thread.write(self.buffer, bytes) {
            return refusal("its memory cannot be written");
        }
        Ok(self.buffer)
    }

    /// From the start of the buffer.
    pub fn get<const N: usize>(self) -> io::Result<[u8; N]> {
        self.thread.bytes(self.buffer).ok_or_else(io::Error::last_os_error)
    }
}

fn result(exit: &SyscallInfo) -> io::Result<u64> {
    match exit.number_or_result {
        result if (-MAX_ERRNO..0).contains(&result) => {
            Err(io::Error::from_raw_os_error(-result as i32))
        }
        result => Ok(result as u64),
    }
}
