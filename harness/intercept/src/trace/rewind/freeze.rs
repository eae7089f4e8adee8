//! The tracer's part in a snapshot and a rewind: it brings every task to a stop.

use super::process::SavedProcess;
use super::threads::{SavedThread, Status};
use super::{Rewinder, Snapshot, Startup, refusal};
use crate::trace::thread::{SyscallInfo, Thread};
use crate::trace::{PTRACE_EVENT_STOP, SYSCALL_STOP, Tracer, registers, wait_with};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

/// A task in `vfork` or in slow I/O does not stop when it is asked to.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// For a task at a call's entry: leaves the call out, and has the task make it once it goes on.
fn postpone_call(thread: Thread) {
    if let Some(call) = thread.syscall() {
        registers::skip(thread, 0);
        registers::edit(thread, |all| all.repeat(call.number_or_result, call.arguments));
    }
}

impl Tracer<'_> {
    /// `holds` is told of each stop, and says whether the task stays there.
    fn stop_all(
        &mut self,
        stopped: &mut BTreeSet<i32>,
        mut holds: impl FnMut(&mut Self, Thread, libc::c_int) -> bool,
    ) -> io::Result<()> {
        let (started, mut asked) = (Instant::now(), BTreeSet::new());
        loop {
            let tasks =
                self.tasks.keys().chain(&self.unreported).filter(|id| !stopped.contains(id));
            let mut is_any_running = false;
            for id in tasks {
                if asked.contains(id) || Thread(*id).interrupt() {
                    asked.insert(*id);
                    is_any_running = true;
                }
            }
            if !is_any_running {
                return Ok(());
            }
            match wait_with(libc::WNOHANG).flatten() {
                Some((id, status)) if libc::WIFSTOPPED(status) => {
                    asked.remove(&id);
                    self.admit(id);
                    if holds(self, Thread(id), status) {
                        stopped.insert(id);
                    }
                }
                Some((id, status)) => {
                    stopped.remove(&id);
                    self.ended(id, status);
                }
                None if started.elapsed() > TIME_TO_STOP => {
                    return refusal("a thread does not stop");
                }
                None => std::thread::yield_now(),
            }
        }
    }

    /// Takes the snapshot. The task has stopped at the call that ends the start.
    pub(in crate::trace) fn save(&mut self, thread: Thread) {
        let Rewinder::Starting(startup) = std::mem::take(self.rewinder) else { return };
        postpone_call(thread);
        let (mut stopped, mut threads) = (BTreeSet::from([thread.0]), BTreeMap::new());
        let mut processes = Vec::new();
        let saved = self.save_processes(&mut stopped, &mut threads, &mut processes, &startup);
        let snapshot = Snapshot {
            processes,
            startup,
            time: self.shared.clock.as_ref().map(|clock| clock.now()),
            ports: self.shared.sockets.as_ref().map_or(0, |sockets| sockets.moved_ports().len()),
        };
        for saved in snapshot.threads().chain(threads.values().flatten()) {
            // It fails only for a task that has been killed.
            let _ = saved.restore();
        }
        for id in stopped {
            Thread(id).resume(false, 0);
        }
        *self.rewinder = match saved {
            Ok(()) => Rewinder::Running(snapshot),
            Err(reason) => Rewinder::Refused(reason.to_string()),
        };
    }

    /// `threads` is left with those of each process that could not be saved.
    fn save_processes(
        &mut self,
        stopped: &mut BTreeSet<i32>,
        threads: &mut BTreeMap<i32, Vec<SavedThread>>,
        processes: &mut Vec<SavedProcess>,
        startup: &Startup,
    ) -> io::Result<()> {
        if !self.parked.is_empty() {
            return refusal("it waits for a lock as it starts");
        }
        self.stop_all(stopped, Tracer::holds_for_snapshot)?;
        for thread in stopped.iter().copied().map(Thread) {
            let process = Status::of(thread)?.number("Tgid", 10) as i32;
            threads.entry(process).or_default().push(SavedThread::save(thread)?);
        }
        for (id, threads) in threads {
            processes.push(SavedProcess::save(*id, threads, &startup.streams)?);
        }
        SavedProcess::make_backups(processes)
    }

    /// A task is held only where its registers say all that it is about to do.
    fn holds_for_snapshot(&mut self, thread: Thread, status: libc::c_int) -> bool {
        let is_entry = thread.syscall().as_ref().is_some_and(SyscallInfo::is_entry);
        match (libc::WSTOPSIG(status), status >> 16) {
            (_, libc::PTRACE_EVENT_SECCOMP) => postpone_call(thread),
            (SYSCALL_STOP, _) if !is_entry => {
                let context = self.context();
                self.admit(thread.0).leave(thread, context);
                registers::edit(thread, |all| all.restart_interrupted_call());
            }
            (libc::SIGTRAP, PTRACE_EVENT_STOP) => {
                registers::edit(thread, |all| all.restart_interrupted_call());
            }
            _ => {
                self.stopped(thread, status);
                return false;
            }
        }
        true
    }

    /// At a call's entry. Returns whether the task was about to end, and has been kept from that.
    pub(in crate::trace) fn keeps_from_exit(&mut self, thread: Thread, call: &SyscallInfo) -> bool {
        let Some(snapshot) = self.rewinder.snapshot() else { return false };
        if call.number_or_result == libc::SYS_exit_group {
            let mut processes = snapshot.processes.iter();
            if !processes.any(|it| it.id == self.root && it.has_thread(thread.0)) {
                return false;
            }
            self.status_to_rewind_with = Some((call.arguments[0] as i32 & 0xff) << 8);
            self.parked.push(thread.0);
            return true;
        }
        let saved = snapshot.threads().find(|saved| saved.thread.0 == thread.0);
        let is_first = snapshot.processes.iter().any(|process| process.id == thread.0);
        let (libc::SYS_exit, Some(word), false) =
            (call.number_or_result, saved.and_then(|it| it.exit_word), is_first)
        else {
            return false;
        };
        // Those that join it see what they would if it ended. It stays at the exit of this call.
        thread.write(word, &[0; 4]);
        registers::substitute(thread, libc::SYS_futex, [word, libc::FUTEX_WAKE as u64, 1, 0, 0, 0]);
        self.exiting.insert(thread.0);
        thread.resume(true, 0);
        true
    }

    /// To the program's files this is a SIGKILL. Returns whether it has worked.
    pub(in crate::trace) fn rewind(&mut self) -> bool {
        let snapshot = match std::mem::take(self.rewinder) {
            Rewinder::Running(snapshot) => snapshot,
            other => {
                *self.rewinder = other;
                return false;
            }
        };
        match self.restore(&snapshot) {
            Ok(()) => *self.rewinder = Rewinder::Rewound(snapshot),
            Err(reason) => {
                *self.rewinder = Rewinder::Refused(reason.to_string());
                return false;
            }
        }
        for id in Vec::from_iter(self.tasks.keys().copied()) {
            self.forget(id);
        }
        self.shared.ended.store(true, std::sync::atomic::Ordering::Release);
        true
    }

    fn restore(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let process_of = |id| snapshot.processes.iter().find(|process| process.has_thread(id));
        let mut stopped = BTreeSet::new();
        for id in self.parked.iter().chain(&self.exited).copied() {
            if process_of(id).is_some() {
                stopped.insert(id);
            } else {
                Thread(id).kill();
            }
        }
        let mut has_executed = false;
        self.stop_all(&mut stopped, |tracer, thread, status| {
            tracer.note_birth(thread, status);
            let is_saved = process_of(thread.0).is_some();
            has_executed |= is_saved && status >> 16 == libc::PTRACE_EVENT_EXEC;
            if !is_saved {
                thread.kill();
            }
            is_saved
        })?;
        if has_executed || snapshot.threads().any(|saved| !stopped.contains(&saved.thread.0)) {
            return refusal("a process or thread of its start has ended");
        }
        for id in stopped {
            if snapshot.threads().all(|saved| saved.thread.0 != id)
                && let Some(process) = process_of(id)
            {
                process.end_thread(Thread(id))?;
                self.forget(id);
            }
        }
        snapshot.processes.iter().try_for_each(SavedProcess::restore)?;
        if let Some(sockets) = &self.shared.sockets {
            sockets.rewind(snapshot.ports);
        }
        Ok(())
    }
}
