//! Follows our own child and its descendants with ptrace, as an event loop over their tasks. A
//! seccomp filter stops them only at the system calls that can concern a database.

mod calls;
mod changes;
mod files;
mod filter;
mod launch;
mod listing;
mod locate;
mod locks;
mod paths;
mod probe;
mod registers;
mod rewind;
mod rewrite;
mod sockets;
mod split;
mod syscall;
mod thread;
mod time;

pub(crate) use launch::start;
pub use probe::tracing_refusal;
pub(crate) use rewind::Rewinder;

use crate::shared::{Interruption, Shared};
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
const PTRACE_LISTEN: u32 = 0x4208;

struct Tracer<'a> {
    root: i32,
    observer: &'a dyn Observer,
    shared: &'a Shared,
    rewinder: &'a mut Rewinder,
    tasks: BTreeMap<i32, Syscall>,
    /// New tasks that their parents have told of, and that have not stopped yet.
    unreported: BTreeSet<i32>,
    /// In the order in which they stopped.
    parked: Vec<i32>,
    /// Interrupted while they were blocked.
    recalled: BTreeSet<i32>,
    /// What the tasks that were last recalled wait on.
    futexes: BTreeSet<u64>,
    /// Those that stop at every system call, so that a wake can be seen.
    stepped: BTreeSet<i32>,
    /// The saved threads that have asked to end, and those of them that now stand still for good.
    exiting: BTreeSet<i32>,
    exited: BTreeSet<i32>,
    /// The execution is over, and is to seem to have ended like this.
    status_to_rewind_with: Option<libc::c_int>,
    root_status: Option<libc::c_int>,
    /// Some task has asked for file events.
    watches: bool,
}

/// Runs until `root` is rewound or has ended, and kills what it left behind. Must be called on the
/// thread that started it.
pub(crate) fn follow(
    root: i32,
    observer: &dyn Observer,
    shared: &Shared,
    rewinder: &mut Rewinder,
) -> ExitStatus {
    let (tasks, unreported, parked, recalled, futexes, stepped, exiting, exited) =
        Default::default();
    let first_tasks = rewinder.tasks();
    let mut tracer = Tracer {
        root,
        observer,
        shared,
        rewinder,
        tasks,
        unreported,
        parked,
        recalled,
        futexes,
        stepped,
        exiting,
        exited,
        status_to_rewind_with: None,
        root_status: None,
        watches: false,
    };
    for id in first_tasks.into_iter().chain([root]) {
        tracer.admit(id);
    }
    while let Some(change) = wait() {
        match change {
            Some((id, status)) if libc::WIFSTOPPED(status) => tracer.stopped(Thread(id), status),
            Some((id, status)) => tracer.ended(id, status),
            None => {}
        }
        shared.doorbell.answer(|| tracer.reconsider());
        if let (Some(status), None) = (tracer.status_to_rewind_with.take(), tracer.root_status) {
            if tracer.rewind() {
                return ExitStatus::from_raw(status);
            }
            tracer.end_with(status);
        }
    }
    ExitStatus::from_raw(tracer.root_status.unwrap_or(libc::SIGKILL))
}

impl<'a> Tracer<'a> {
    fn admit(&mut self, id: i32) -> &mut Syscall {
        self.unreported.remove(&id);
        self.tasks.entry(id).or_insert_with(|| {
            self.shared.roster.add(id);
            Syscall::default()
        })
    }

    fn forget(&mut self, id: i32) {
        self.tasks.remove(&id);
        self.unreported.remove(&id);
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
            self.end_with(status);
        } else {
            self.rewinder.lose(id, "a process or thread of its start has ended");
        }
    }

    /// Kills every task that is left.
    fn end_with(&mut self, status: libc::c_int) {
        self.root_status.get_or_insert(status);
        self.tasks.keys().for_each(|id| Thread(*id).kill());
    }

    fn context(&self) -> Context<'a> {
        Context {
            observer: self.observer,
            guard: &self.shared.guard,
            clock: self.shared.clock.as_deref(),
            overlay: self.shared.overlay.as_ref(),
            sockets: self.shared.sockets.as_deref(),
            watches: self.watches,
        }
    }

    /// The process is not quiet until the new task is, which may not have reported yet.
    fn note_birth(&mut self, parent: Thread, status: libc::c_int) {
        let births = [libc::PTRACE_EVENT_FORK, libc::PTRACE_EVENT_VFORK, libc::PTRACE_EVENT_CLONE];
        if births.contains(&(status >> 16))
            && let Some(born) = parent.event_message()
            && !self.tasks.contains_key(&born)
        {
            self.shared.roster.add(born);
            self.unreported.insert(born);
        }
    }

    /// `None` if the task has been seen to in another way.
    fn filtered(&mut self, thread: Thread) -> Option<Order> {
        let (context, Some(call)) = (self.context(), thread.syscall()) else {
            return Some(Order::Proceed);
        };
        if self.keeps_from_exit(thread, &call) {
            return None;
        }
        let rewrite = self.admit(thread.0).begin(thread, &call, context);
        if let Some(startup) = self.rewinder.startup()
            && startup.ends_at(thread, call.number_or_result, &call.arguments, &rewrite)
        {
            self.save(thread);
            return None;
        }
        let syscall = self.admit(thread.0);
        let order = syscall.enter(thread, rewrite, context);
        let (watches, was_stopped) = (syscall.is_watch(), syscall.was_stopped);
        let has_used_database = syscall.has_used_database();
        self.watches |= watches;
        if has_used_database && self.rewinder.startup().is_some() {
            *self.rewinder = Rewinder::Refused("it reaches its database through a link".into());
        }
        if was_stopped {
            Thread(self.root).kill();
        }
        Some(order)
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
        if self.exiting.contains(&thread.0) {
            self.exited.insert(thread.0);
            return self.shared.roster.set_parked(thread.0, true);
        }
        let context = self.context();
        let was_recalled = self.recalled.remove(&thread.0);
        let syscall = self.admit(thread.0);
        let order = match (libc::WSTOPSIG(status), status >> 16) {
            (_, libc::PTRACE_EVENT_SECCOMP) => match self.filtered(thread) {
                Some(order) => order,
                None => return,
            },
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
            _ => {
                self.note_birth(thread, status);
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
        self.rewinder.lose(thread.0, "it turns into another program");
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
        match what {
            Interruption::Blocked => self.futexes.clear(),
            Interruption::Rewind => {
                self.status_to_rewind_with.get_or_insert(libc::SIGKILL);
            }
            Interruption::Wait(_) | Interruption::Listeners => {}
        }
        for (id, syscall) in &self.tasks {
            let is_parked = self.parked.contains(id);
            let is_chosen = match what {
                Interruption::Wait(task) => {
                    task.0 == *id
                        && self.shared.clock.as_ref().is_some_and(|clock| clock.time_out(task))
                }
                Interruption::Rewind => false,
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
                Thread(*id).interrupt();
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
        if self.status_to_rewind_with.is_some() {
            return;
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
    wait_with(0)
}

fn wait_with(flags: libc::c_int) -> Option<Option<(i32, libc::c_int)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live int.
    let id =
        unsafe { libc::waitpid(-1, &raw mut status, flags | libc::__WALL | libc::__WNOTHREAD) };
    if id > 0 {
        return Some(Some((id, status)));
    }
    (id == 0 || std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted)
        .then_some(None)
}
