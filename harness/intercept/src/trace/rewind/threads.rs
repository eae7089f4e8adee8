//! The kernel's state of one thread.

use super::remote::Remote;
use crate::trace::registers::{self, Registers};
use crate::trace::thread::Thread;
use std::collections::BTreeMap;
use std::io;

const RSEQ_FLAG_UNREGISTER: u64 = 1;

/// The lines of a file such as `/proc/PID/status`, by their labels.
pub struct Status(BTreeMap<String, String>);

impl Status {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter_map(|line| line.split_once(':'));
        Status(lines.map(|(label, value)| (label.into(), value.trim().into())).collect())
    }

    pub fn of(Thread(id): Thread) -> io::Result<Self> {
        let bytes = std::fs::read(format!("/proc/{id}/task/{id}/status"))?;
        Ok(Status::parse(&String::from_utf8_lossy(&bytes)))
    }

    pub fn text(&self, label: &str) -> &str {
        self.0.get(label).map_or("", String::as_str)
    }

    pub fn number(&self, label: &str, radix: u32) -> u64 {
        u64::from_str_radix(self.text(label), radix).unwrap_or(0)
    }

    pub fn has_pending_signal(&self) -> bool {
        self.number("SigPnd", 16) | self.number("ShdPnd", 16) != 0
    }
}

pub struct SavedThread {
    pub thread: Thread,
    registers: Registers,
    vector_registers: Vec<u8>,
    blocked_signals: u64,
    has_rseq_area: bool,
    /// The word that the kernel clears when the thread ends, and on which others wait to join it.
    pub exit_word: Option<u64>,
}

impl SavedThread {
    /// Also blocks its signals until it is restored, so that calls can be made in it.
    pub fn save(thread: Thread) -> io::Result<Self> {
        let saved = || {
            let saved = SavedThread {
                thread,
                registers: registers::read(thread)?,
                vector_registers: registers::read_vector_registers(thread)?,
                blocked_signals: thread.blocked_signals()?,
                has_rseq_area: thread.rseq_area().is_some(),
                exit_word: None,
            };
            thread.block_signals(u64::MAX).map(|()| saved)
        };
        saved().ok_or_else(io::Error::last_os_error)
    }

    /// Some kernels do not tell. The thread then cannot end and come back.
    pub fn learn_exit_word(&mut self, process: Remote) {
        let remote = Remote { thread: self.thread, ..process };
        let asked = remote.call(libc::SYS_prctl, &[libc::PR_GET_TID_ADDRESS as u64, remote.buffer]);
        self.exit_word = asked.and_then(|_| remote.get()).map(u64::from_ne_bytes).ok();
    }

    /// A thread that was saved as it began has since given the kernel an address to write to, which
    /// the rewind may unmap. It will also register that again, which fails the second time.
    pub fn unregister_new_rseq_area(&self, process: Remote) -> io::Result<()> {
        if let (false, Some(area)) = (self.has_rseq_area, self.thread.rseq_area()) {
            let arguments =
                [area.address, area.size.into(), RSEQ_FLAG_UNREGISTER, area.signature.into()];
            Remote { thread: self.thread, ..process }.call(libc::SYS_rseq, &arguments)?;
        }
        Ok(())
    }

    pub fn discard_signals(&self, process: Remote) -> io::Result<()> {
        if Status::of(self.thread)?.has_pending_signal() {
            self.thread.block_signals(0).ok_or_else(io::Error::last_os_error)?;
            Remote { thread: self.thread, ..process }.call(libc::SYS_getpid, &[])?;
        }
        Ok(())
    }

    pub fn restore(&self) -> io::Result<()> {
        let restored = || {
            registers::write(self.thread, self.registers)?;
            registers::write_vector_registers(self.thread, &self.vector_registers)?;
            self.thread.block_signals(self.blocked_signals)
        };
        restored().ok_or_else(io::Error::last_os_error)
    }
}
