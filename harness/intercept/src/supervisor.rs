//! The thread that supervises a child. Both ptrace and the parent-death signal bind a child to the
//! thread that made it.

use crate::doorbell::Doorbell;
use crate::shared::{Ending, Shared};
use crate::trace::{self, Rewinder};
use crate::{Observer, VirtualClock, obey_file_modes, untraced};
use rustix::process::Pid;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// One run of a child, from its start or from where it was saved.
pub struct Execution {
    /// Traces the child and all its descendants.
    pub observer: Option<Arc<dyn Observer>>,
    /// For a traced child, the time that it is to see.
    pub clock: Option<Arc<VirtualClock>>,
    /// Called on the supervising thread once the child and its descendants are gone or rewound.
    pub on_exit: Box<dyn FnOnce(ExitStatus) + Send>,
}

/// One execution, as the supervising thread gets it.
pub(crate) struct Request {
    pub execution: Execution,
    pub shared: Arc<Shared>,
    pub streams: [OwnedFd; 3],
    /// Is told once the child runs.
    pub started: mpsc::Sender<io::Result<Pid>>,
    /// Those that the thread that gave the request may run on.
    pub cores: crate::process::Cores,
}

/// Dropping it waits for the thread, which first kills a child that is rewound.
pub(crate) struct Supervisor {
    thread: Option<JoinHandle<()>>,
    requests: Option<mpsc::Sender<Request>>,
    pub endings: mpsc::Receiver<Ending>,
}

impl Supervisor {
    /// The first request starts the command, and each later one resumes it.
    pub fn new(command: Command, obeys_file_modes: bool) -> io::Result<Self> {
        let ((requests, their_requests), (their_endings, endings)) =
            (mpsc::channel(), mpsc::channel());
        let supervise =
            move || supervise(command, obeys_file_modes, &their_requests, &their_endings);
        let thread = std::thread::Builder::new().spawn(supervise)?;
        Ok(Supervisor { thread: Some(thread), requests: Some(requests), endings })
    }

    /// If the thread has ended, the request is dropped with its channel.
    pub fn give(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
    }

    pub fn ring(&self, doorbell: &Doorbell) {
        if let Some(thread) = &self.thread {
            doorbell.ring(thread);
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}

fn supervise(
    command: Command,
    obeys_file_modes: bool,
    requests: &mpsc::Receiver<Request>,
    endings: &mpsc::Sender<Ending>,
) {
    let (mut command, mut child, mut rewinder) = (Some(command), None, Rewinder::default());
    for Request { execution, shared, streams, started, cores } in requests {
        cores.give_to(0);
        let id = match (command.take(), child) {
            (Some(command), _) => {
                rewinder = Rewinder::new(&shared, &streams);
                let confinement = if obeys_file_modes { obey_file_modes() } else { Ok(()) };
                confinement.and_then(|()| match execution.observer {
                    Some(_) => trace::start(&command, streams, &shared),
                    None => untraced::start(command, streams),
                })
            }
            (None, Some(id)) => rewinder.resume(&shared, streams).map(|()| id),
            (None, None) => break,
        };
        child = id.as_ref().ok().copied();
        let _ = started.send(id);
        let Some(id) = child else { break };
        let status = match &execution.observer {
            Some(observer) => trace::follow(id.as_raw_pid(), &**observer, &shared, &mut rewinder),
            None => untraced::await_exit(id, &shared),
        };
        shared.doorbell.disconnect();
        let _ = endings.send(rewinder.ending());
        (execution.on_exit)(status);
    }
    rewinder.discard();
}
