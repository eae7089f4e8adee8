//! A child process that is supervised by a thread of its own and does not outlive us.

use crate::supervisor::{Interruption, Shared};
use crate::trace::{self, Doorbell};
use crate::{Companions, Guard, Overlay, Sockets, Task, VirtualClock};
use crate::{Observer, obey_file_modes};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

pub struct Launch {
    /// Its program must be an absolute path.
    pub command: Command,
    /// Traces the child and all its descendants.
    pub observer: Option<Arc<dyn Observer>>,
    /// For a traced child, what it must not change.
    pub guard: Guard,
    /// For a traced child, the time that it is to see.
    pub clock: Option<Arc<VirtualClock>>,
    /// For a traced child, the files that it is to see.
    pub overlay: Option<Overlay>,
    /// For a traced child, where it may listen and connect.
    pub sockets: Option<Arc<Sockets>>,
    pub obey_file_modes: bool,
    /// Called on the supervising thread once the child and its descendants are gone.
    pub on_exit: Box<dyn FnOnce(ExitStatus) + Send>,
}

pub struct Pipes {
    pub input: PipeWriter,
    pub output: PipeReader,
    pub errors: PipeReader,
}

/// Dropping it kills the process and its descendants, and waits for them.
pub struct Child {
    id: Pid,
    shared: Arc<Shared>,
    doorbell: Arc<Doorbell>,
    supervisor: Option<JoinHandle<()>>,
}

impl Child {
    pub fn spawn(launch: Launch) -> io::Result<(Child, Pipes)> {
        let ((stdin, input), (output, stdout), (errors, stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let streams = [stdin.into(), stdout.into(), stderr.into()];
        let (started, start) = mpsc::channel();
        let shared = Arc::new(Shared {
            guard: launch.guard.clone(),
            clock: launch.clock.clone(),
            overlay: launch.overlay.clone(),
            sockets: launch.sockets.clone(),
            ..Shared::default()
        });
        if let Some(overlay) = &shared.overlay {
            overlay.make_database_folder()?;
        }
        let doorbell = Arc::new(Doorbell::default());
        let (theirs, their_doorbell) = (shared.clone(), doorbell.clone());
        // Both ptrace and the parent-death signal bind a child to the thread that made it.
        let supervisor = std::thread::Builder::new().spawn(move || {
            let Launch { command, observer, obey_file_modes: confined, on_exit, .. } = launch;
            let confinement = if confined { obey_file_modes() } else { Ok(()) };
            let id = confinement.and_then(|()| match observer {
                Some(_) => trace::start(&command, streams, &theirs),
                None => start_untraced(command, streams),
            });
            let id = match id {
                Ok(id) => id,
                Err(error) => return drop(started.send(Err(error))),
            };
            let _ = started.send(Ok(id));
            on_exit(match observer {
                Some(observer) => {
                    trace::follow(id.as_raw_pid(), &*observer, &theirs, &their_doorbell)
                }
                None => await_untraced(id, &theirs),
            });
        })?;
        let id = start.recv().map_err(io::Error::other)??;
        Ok((
            Child { id, shared, doorbell, supervisor: Some(supervisor) },
            Pipes { input, output, errors },
        ))
    }

    /// Sends SIGKILL and does not wait.
    pub fn kill(&self) {
        if !self.shared.ended.load(Ordering::Acquire) {
            // The process may have left its group, or not yet have made it.
            let _ = rustix::process::kill_process_group(self.id, Signal::KILL);
            let _ = rustix::process::kill_process(self.id, Signal::KILL);
        }
    }

    /// Sends SIGTERM to the first process alone.
    pub fn terminate(&self) {
        if !self.shared.ended.load(Ordering::Acquire) {
            let _ = rustix::process::kill_process(self.id, Signal::TERM);
        }
    }

    /// Has the tracer ask again about each parked task, and returns once it has.
    pub fn reconsider(&self) {
        if let Some(thread) = &self.supervisor {
            self.doorbell.ring(thread);
        }
    }

    /// Ends a task's wait as its timeout would.
    pub fn time_out(&self, task: Task) {
        self.interrupt(Interruption::Wait(task));
    }

    /// Each task that is blocked reading file events starts that read again, and so can be parked.
    pub fn recall_listeners(&self) {
        self.interrupt(Interruption::Listeners);
    }

    /// Shows the observer each task that waits for another of the process's, so that it can be parked.
    pub fn recall_blocked(&self) {
        self.interrupt(Interruption::Blocked);
    }

    fn interrupt(&self, what: Interruption) {
        *self.shared.interruption.lock().unwrap_or_else(std::sync::PoisonError::into_inner) =
            Some(what);
        self.reconsider();
    }

    pub fn companions(&self) -> Companions {
        Companions(self.shared.roster.clone())
    }

    /// Whether every task and companion is asleep or parked.
    pub fn is_quiet(&self) -> bool {
        self.shared.roster.is_quiet()
    }

    /// Waits until every task is asleep or parked. A program may reply first and close its
    /// connection afterwards, and that must not overlap the next step. Returns false if a task
    /// stayed awake for `limit`.
    pub fn settle(&self, limit: Duration) -> bool {
        self.shared.roster.settle(limit)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        self.supervisor.take().map(JoinHandle::join);
    }
}

fn start_untraced(mut command: Command, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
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

fn await_untraced(id: Pid, shared: &Shared) -> ExitStatus {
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
