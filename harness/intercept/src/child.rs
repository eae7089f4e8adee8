//! A child process that is supervised by a thread of its own and does not outlive us.

use crate::overlay::Lookups;
use crate::process::Cores;
use crate::shared::{Ending, Interruption, Shared};
use crate::supervisor::{Execution, Request, Supervisor};
use crate::{Companions, Guard, Overlay, Sockets, Task};
use rustix::process::{Pid, Signal};
use std::io::{self, PipeReader, PipeWriter};
use std::process::Command;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub struct Launch {
    /// Its program must be an absolute path.
    pub command: Command,
    /// For a traced child, what it must not change.
    pub guard: Guard,
    /// For a traced child, the files that it is to see.
    pub overlay: Option<Overlay>,
    /// For a traced child, where it may listen and connect.
    pub sockets: Option<Arc<Sockets>>,
    pub obey_file_modes: bool,
    /// For a traced child, whether it is to be saved once it has started, so that it can be rewound.
    pub rewinds: bool,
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
    /// `None` once it has been handed on.
    supervisor: Option<Supervisor>,
}

/// A child that stands just before its first touch of its case. Dropping it kills it.
pub struct Rewound {
    supervisor: Supervisor,
    /// Of its last execution.
    shared: Arc<Shared>,
    lookups: Arc<Lookups>,
    /// The size of what is saved of it.
    pub bytes: usize,
}

impl Rewound {
    /// Whether a new start would have come to the same point, with the case's files as they are now.
    pub fn is_current(&self) -> bool {
        let holds = |overlay: &Overlay| {
            overlay.make_database_folder().is_ok() && self.lookups.hold_for(overlay)
        };
        self.shared.overlay.as_ref().is_none_or(holds)
    }

    pub fn resume(self, execution: Execution) -> io::Result<(Child, Pipes)> {
        let Shared { guard, overlay, sockets, .. } = &*self.shared;
        let (guard, overlay, sockets) = (guard.clone(), overlay.clone(), sockets.clone());
        let shared = Shared { guard, overlay, sockets, rewinds: true, ..Shared::default() };
        Child::execute(self.supervisor, shared, execution)
    }
}

impl Child {
    pub fn spawn(launch: Launch, execution: Execution) -> io::Result<(Child, Pipes)> {
        let Launch { command, guard, overlay, sockets, obey_file_modes, rewinds } = launch;
        if let Some(overlay) = &overlay {
            overlay.make_database_folder()?;
        }
        let shared = Shared { guard, overlay, sockets, rewinds, ..Shared::default() };
        Child::execute(Supervisor::new(command, obey_file_modes)?, shared, execution)
    }

    fn execute(
        supervisor: Supervisor,
        shared: Shared,
        execution: Execution,
    ) -> io::Result<(Child, Pipes)> {
        let ((stdin, input), (output, stdout), (errors, stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let streams = [stdin.into(), stdout.into(), stderr.into()];
        let shared = Arc::new(Shared { clock: execution.clock.clone(), ..shared });
        let ((started, start), cores) = (mpsc::channel(), Cores::current());
        supervisor.give(Request { execution, shared: shared.clone(), streams, started, cores });
        let id = start.recv().map_err(io::Error::other)??;
        Ok((Child { id, shared, supervisor: Some(supervisor) }, Pipes { input, output, errors }))
    }

    /// Ends the execution as SIGKILL would. The error says why it could not be rewound, and there
    /// is nothing to return if it was never saved.
    pub fn rewind(&mut self) -> Result<Option<Rewound>, String> {
        self.interrupt(Interruption::Rewind);
        let Some(supervisor) = self.supervisor.take() else { return Ok(None) };
        match supervisor.endings.recv() {
            Ok(Ending::Rewound { lookups, bytes }) => {
                Ok(Some(Rewound { supervisor, shared: self.shared.clone(), lookups, bytes }))
            }
            Ok(Ending::Refused(reason)) => Err(reason),
            Ok(Ending::Gone) | Err(_) => Ok(None),
        }
    }

    /// `None` unless it is traced.
    pub fn sockets(&self) -> Option<&Sockets> {
        self.shared.sockets.as_deref()
    }

    /// Sends SIGKILL and does not wait.
    pub fn kill(&self) {
        if !self.has_ended() {
            // The process may have left its group, or not yet have made it.
            let _ = rustix::process::kill_process_group(self.id, Signal::KILL);
            let _ = rustix::process::kill_process(self.id, Signal::KILL);
        }
    }

    /// Sends SIGTERM to the first process alone.
    pub fn terminate(&self) {
        if !self.has_ended() {
            let _ = rustix::process::kill_process(self.id, Signal::TERM);
        }
    }

    /// Has the tracer ask again about each parked task, and returns once it has.
    pub fn reconsider(&self) {
        if let Some(supervisor) = &self.supervisor {
            supervisor.ring(&self.shared.doorbell);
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

    pub fn has_ended(&self) -> bool {
        self.shared.ended.load(Ordering::Acquire)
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
    }
}
