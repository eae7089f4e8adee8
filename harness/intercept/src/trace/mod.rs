//! Follows our own child and its descendants with ptrace, as an event loop over their tasks. A
//! seccomp filter stops them only at the system calls that can concern a database.

mod calls;
mod changes;
mod doorbell;
mod files;
mod filter;
mod launch;
mod listing;
mod locate;
mod locks;
mod paths;
mod probe;
mod registers;
mod rewrite;
mod sockets;
mod split;
mod syscall;
mod thread;
mod time;

pub use doorbell::Doorbell;
pub(crate) use launch::start;
pub use probe::tracing_refusal;

use crate::supervisor::{Interruption, Shared};
use crate::{Effect, Event, Observer, Op, Order, Role, Task};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use syscall::Context;
use syscall::Syscall;
use thread::{SyscallInfo, Thread};

const SYSCALL_STOP: libc::c_int = libc::SIGTRAP | 0x80;
const PTRACE_EVENT_STOP: libc::c_int = 128;
const PTRACE_INTERRUPT: u32 = 0x4207;
const PTRACE_LISTEN: u32 = 0x4208;

struct Tracer<'a> {
    root: i32,
    observer: &'a dyn Observer,
    shared: &'a Shared,
    tasks: BTreeMap<i32, Syscall>,
    /// In the order in which they stopped.
    parked: Vec<i32>,
    /// Interrupted while they were blocked.
    recalled: BTreeSet<i32>,
    /// What the tasks that were last recalled wait on.
    futexes: BTreeSet<u64>,
    /// Those that stop at every system call, so that a wake can be seen.
    stepped: BTreeSet<i32>,
    root_status: Option<libc::c_int>,
    /// Some task has asked for file events.
    watches: bool,
}

/// Runs until `root` has ended, then kills what it left behind. Must be called on the thread
/// that started it.
pub(crate) fn follow(
    root: i32,
    observer: &dyn Observer,
    shared: &Shared,
    doorbell: &Doorbell,
) -> ExitStatus {
    let (tasks, parked, recalled, futexes, stepped) = Default::default();
    let mut tracer = Tracer {
        root,
        observer,
        shared,
        tasks,
        parked,
        recalled,
        futexes,
        stepped,
        root_status: None,
        watches: false,
    };
    tracer.admit(root);
    while let Some(change) = wait() {
        match change {
            Some((id, status)) if libc::WIFSTOPPED(status) => tracer.stopped(Thread(id), status),
            Some((id, status)) => tracer.ended(id, status),
            None => {}
        }
        doorbell.answer(|| tracer.reconsider());
    }
    ExitStatus::from_raw(tracer.root_status.unwrap_or(libc::SIGKILL))
}

impl Tracer<'_> {
    fn admit(&mut self, id: i32) -> &mut Syscall {
        self.tasks.entry(id).or_insert_with(|| {
            self.shared.roster.add(id);
            Syscall::default()
        })
    }

    fn forget(&mut self, id: i32) {
        self.tasks.remove(&id);
        self.stepped.remove(&id);
        self.parked.retain(|other| *other != id);
        self.shared.roster.remove(id);
        if let Some(clock) = &self.shared.clock {
            clock.end_wait(Task(id));
        }
    }

    fn ended(&mut self, id: i32, status: libc::c_int) {
        self.forget(id);
        if id == self.root {
            self.shared.ended.store(true, Ordering::Release);
            self.root_status = Some(status);
            self.tasks.keys().for_each(|id| Thread(*id).kill());
        }
    }

    fn stopped(&mut self, thread: Thread, status: libc::c_int) {
        if self.root_status.is_some() {
            return thread.kill();
        }
        if self.stepped.contains(&thread.0)
            && libc::WSTOPSIG(status) == SYSCALL_STOP
            && let Some(call) = thread.syscall().filter(SyscallInfo::is_entry)
        {
            return self.entered(thread, &call);
        }
        let context = Context {
            observer: self.observer,
            guard: &self.shared.guard,
            clock: self.shared.clock.as_deref(),
            overlay: self.shared.overlay.as_ref(),
            sockets: self.shared.sockets.as_deref(),
            watches: self.watches,
        };
        let was_recalled = self.recalled.remove(&thread.0);
        let syscall = self.admit(thread.0);
        let order = match (libc::WSTOPSIG(status), status >> 16) {
            (_, libc::PTRACE_EVENT_SECCOMP) => {
                let order = syscall.enter(thread, context);
                let (watches, was_stopped) = (syscall.is_watch(), syscall.was_stopped);
                self.watches |= watches;
                if was_stopped {
                    Thread(self.root).kill();
                }
                order
            }
            (SYSCALL_STOP, _) => syscall.leave(thread, context),
            (signal, 0) => return thread.resume(false, signal),
            (libc::SIGTRAP, PTRACE_EVENT_STOP) if was_recalled => {
                context.observer.is_blocked(Task(thread.0))
            }
            (libc::SIGTRAP, PTRACE_EVENT_STOP) => Order::Proceed,
            // A group-stop, which lasts until SIGCONT as it would with no tracer.
            (_, PTRACE_EVENT_STOP) => {
                self.shared.roster.set_parked(thread.0, true);
                thread.request(PTRACE_LISTEN, 0, 0);
                return;
            }
            (_, libc::PTRACE_EVENT_EXEC) => self.executed(thread),
            // The process is not quiet until the new task is, which may not have reported yet.
            _ => {
                if let Some(born) = thread.event_message() {
                    self.shared.roster.add(born);
                }
                Order::Proceed
            }
        };
        if status >> 16 == PTRACE_EVENT_STOP {
            self.shared.roster.set_parked(thread.0, false);
        }
        self.obey(thread, order);
    }

    fn entered(&mut self, thread: Thread, call: &SyscallInfo) {
        let wakes = call.woken_futex().is_some_and(|futex| self.futexes.contains(&futex));
        let order = if wakes && self.observer.awaits_wake() {
            self.observer.before(Task(thread.0), Event { op: Op::Wake, role: Role::Db })
        } else {
            Order::Proceed
        };
        self.obey(thread, order);
    }

    fn executed(&mut self, thread: Thread) -> Order {
        // A thread that execs takes the leader's id. Its own is freed, with no report of an exit.
        if let Some(former) = thread.event_message() {
            self.forget(former);
        }
        self.forget(thread.0);
        self.admit(thread.0);
        if self.shared.clock.is_some() {
            time::hide_vdso(thread);
        }
        let program = format!("/proc/{}/exe", thread.0);
        let mut start = [0; 5];
        let read = std::fs::File::open(&program).and_then(|mut file| file.read_exact(&mut start));
        if read.is_ok() && start == *b"\x7fELF\x01" {
            let name = std::fs::read_link(program).unwrap_or_default();
            let reason = format!("{} is a 32-bit program", name.display());
            self.observer.after(Effect::Untraceable(reason));
            Thread(self.root).kill();
        }
        Order::Proceed
    }

    fn obey(&mut self, thread: Thread, order: Order) {
        let signal = self.observer.signal(Task(thread.0));
        let syscall = self.admit(thread.0);
        syscall.signal = syscall.signal.or(signal);
        match order {
            Order::Park => {
                self.parked.push(thread.0);
                return self.shared.roster.set_parked(thread.0, true);
            }
            Order::Fail(errno) => syscall.fail(thread, errno),
            Order::Proceed => {}
        }
        let (naps, awaits_result) = (syscall.naps(), syscall.awaits_result());
        self.shared.roster.set_napping(thread.0, naps);
        let steps = !self.futexes.is_empty() && self.observer.awaits_wake();
        if steps {
            self.stepped.insert(thread.0);
        }
        thread.resume(awaits_result || steps, 0);
    }

    fn interrupt(&mut self, what: Interruption) {
        if matches!(what, Interruption::Blocked) {
            self.futexes.clear();
        }
        for (id, syscall) in &self.tasks {
            let is_parked = self.parked.contains(id);
            let is_chosen = match what {
                Interruption::Wait(task) => {
                    task.0 == *id
                        && self.shared.clock.as_ref().is_some_and(|clock| clock.time_out(task))
                }
                Interruption::Listeners => syscall.listens && !is_parked,
                Interruption::Blocked if syscall.awaits_result() || is_parked => false,
                Interruption::Blocked => {
                    let Some(futex) = Thread(*id).awaited_futex() else { continue };
                    self.futexes.insert(futex);
                    self.recalled.insert(*id);
                    true
                }
            };
            if is_chosen {
                Thread(*id).request(PTRACE_INTERRUPT, 0, 0);
            }
        }
    }

    fn reconsider(&mut self) {
        if let Some(what) = self
            .shared
            .interruption
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
            .take()
        {
            return self.interrupt(what);
        }
        for id in std::mem::take(&mut self.parked) {
            self.shared.roster.set_parked(id, false);
            self.obey(Thread(id), self.observer.reconsider(Task(id)));
        }
    }
}

/// The next change in one of this thread's own tracees, or `Some(None)` after a signal, or `None`
/// when no tracee is left.
fn wait() -> Option<Option<(i32, libc::c_int)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live int.
    let id = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    if id > 0 {
        return Some(Some((id, status)));
    }
    (std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted).then_some(None)
}
