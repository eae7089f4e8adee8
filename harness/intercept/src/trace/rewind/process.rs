//! All that is saved of one process.

use super::descriptors::SavedDescriptors;
use super::memory::{SavedMemory, find_system_call};
use super::refusal;
use super::remote::{BUFFER_BYTES, Remote};
use super::threads::{SavedThread, Status};
use crate::trace::thread::Thread;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The lines of `/proc/PID/status` that a process can change, and cannot change back.
const IDENTITY: [&str; 7] =
    ["Uid", "Gid", "Groups", "NSsid", "NSpgid", "CapEff", "Seccomp_filters"];
/// The size of the kernel's `sigaction`, and of an `itimerval`.
const SETTING_BYTES: usize = 32;
const SIGNAL_SET_BYTES: u64 = 8;
const INTERVAL_TIMERS: [i32; 3] = [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF];

pub struct SavedProcess {
    pub id: i32,
    pub threads: Vec<SavedThread>,
    remote: Remote,
    status: Status,
    folder: PathBuf,
    /// Of the signals whose action is not the default.
    actions: BTreeMap<u64, [u8; SETTING_BYTES]>,
    descriptors: SavedDescriptors,
    memory: SavedMemory,
}

/// The signals that it catches or ignores.
fn handled_signals(status: &Status) -> impl Iterator<Item = u64> + use<> {
    let set = status.number("SigCgt", 16) | status.number("SigIgn", 16);
    (1..=64).filter(move |signal| set >> (signal - 1) & 1 == 1)
}

/// A kernel may lack the file, and the timer is then not seen.
fn refuse_posix_timers(id: i32) -> io::Result<()> {
    let has_timers = fs::read(format!("/proc/{id}/timers")).is_ok_and(|list| !list.is_empty());
    if has_timers { refusal("it has set a kernel timer") } else { Ok(()) }
}

fn working_folder(thread: Thread) -> io::Result<PathBuf> {
    thread.file(libc::AT_FDCWD).ok_or_else(io::Error::last_os_error)
}

impl SavedProcess {
    /// Takes the threads if it succeeds. Otherwise the caller must restore them.
    pub fn save(
        id: i32,
        threads: &mut Vec<SavedThread>,
        streams: &[PathBuf; 3],
    ) -> io::Result<Self> {
        let thread = Thread(id);
        let mut remote = Remote { thread, instruction: find_system_call(thread)?, buffer: 0 };
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        remote.buffer =
            remote.call(libc::SYS_mmap, &[0, BUFFER_BYTES, protection, flags, u64::MAX])?;

        refuse_posix_timers(id)?;
        for timer in INTERVAL_TIMERS {
            remote.call(libc::SYS_getitimer, &[timer as u64, remote.buffer])?;
            if remote.get()? != [0; SETTING_BYTES] {
                return refusal("it has set a kernel timer");
            }
        }
        for saved in threads.iter_mut() {
            if Status::of(saved.thread)?.has_pending_signal() {
                return refusal("it has a signal waiting");
            }
            saved.learn_exit_word(remote);
        }
        let (status, mut actions) = (Status::of(thread)?, BTreeMap::new());
        for signal in handled_signals(&status) {
            remote.call(libc::SYS_rt_sigaction, &[signal, 0, remote.buffer, SIGNAL_SET_BYTES])?;
            actions.insert(signal, remote.get()?);
        }
        let (folder, descriptors) =
            (working_folder(thread)?, SavedDescriptors::save(remote, streams)?);
        let memory = SavedMemory::save(remote)?;
        let threads = std::mem::take(threads);
        Ok(SavedProcess { id, threads, remote, status, folder, actions, descriptors, memory })
    }

    /// The last step of a snapshot, and the only one that the program could notice.
    pub fn make_backups(all: &[SavedProcess]) -> io::Result<()> {
        for (place, process) in all.iter().enumerate() {
            if all[..place].iter().any(|other| process.descriptors.may_lead_to(&other.descriptors))
            {
                return refusal("it has a pipe to a child process");
            }
        }
        all.iter().try_for_each(|process| process.descriptors.make_backups(process.remote))
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.memory.size
    }

    pub fn has_thread(&self, id: i32) -> bool {
        fs::exists(format!("/proc/{}/task/{id}", self.id)).unwrap_or(false)
    }

    /// For one that has begun since.
    pub fn end_thread(&self, thread: Thread) -> io::Result<()> {
        Remote { thread, ..self.remote }.end_thread()
    }

    /// Its new threads and children must have ended. The registers and the streams come later.
    pub fn restore(&self) -> io::Result<()> {
        let (remote, status) = (self.remote, Status::of(self.remote.thread)?);
        if IDENTITY.iter().any(|label| status.text(label) != self.status.text(label)) {
            return refusal("it changes its user, its session or its rights");
        } else if status.text("Threads") != self.status.text("Threads") {
            return refusal("its threads cannot be put back");
        }
        refuse_posix_timers(self.id)?;
        for timer in INTERVAL_TIMERS {
            remote.call(libc::SYS_setitimer, &[timer as u64, remote.put(&[0; SETTING_BYTES])?])?;
        }
        let any_child = [u64::MAX, 0, (libc::WNOHANG | libc::__WALL) as u64];
        while remote.call(libc::SYS_wait4, &any_child).is_ok_and(|reaped| reaped > 0) {}

        let new_signals = handled_signals(&status).filter(|it| !self.actions.contains_key(it));
        for signal in new_signals.chain(self.actions.keys().copied()) {
            let action = remote.put(self.actions.get(&signal).unwrap_or(&[0; SETTING_BYTES]))?;
            remote.call(libc::SYS_rt_sigaction, &[signal, action, 0, SIGNAL_SET_BYTES])?;
        }
        if working_folder(remote.thread)? != self.folder {
            let path = remote.put(&[self.folder.as_os_str().as_bytes(), b"\0"].concat())?;
            remote.call(libc::SYS_chdir, &[path])?;
        }
        remote.call(libc::SYS_umask, &[self.status.number("Umask", 8)])?;
        self.descriptors.restore(remote)?;
        self.threads.iter().try_for_each(|thread| thread.unregister_new_rseq_area(remote))?;
        self.memory.restore(remote)
    }

    /// Makes a restored process ready to run, on these streams.
    pub fn connect(&self, streams: &[File; 3]) -> io::Result<()> {
        for thread in &self.threads {
            thread.discard_signals(self.remote)?;
        }
        self.descriptors.connect(self.remote, streams)
    }
}
