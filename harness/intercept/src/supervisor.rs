//! The thread that supervises a child, and what it shares with the child's owner. Both ptrace and
//! the parent-death signal bind a child to the thread that made it.

use crate::overlay::Lookups;
use crate::quiet::Roster;
use crate::trace::{self, Doorbell, Rewinder};
use crate::{Execution, Guard, Overlay, Sockets, Task, VirtualClock, obey_file_modes, untraced};
use rustix::process::Pid;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// Why children cannot be traced here.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// There is no tracing at all.
    Whole(String),
    /// `ptrace` is allowed, but something else that the tracer needs is not.
    Partial(String),
}

impl Refusal {
    pub fn cause(&self) -> &str {
        let (Refusal::Whole(cause) | Refusal::Partial(cause)) = self;
        cause
    }
}

/// What the supervising thread shares with the owner of the child, for one execution.
#[derive(Default)]
pub(crate) struct Shared {
    pub roster: Arc<Roster>,
    pub guard: Guard,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub clock: Option<Arc<VirtualClock>>,
    pub overlay: Option<Overlay>,
    pub sockets: Option<Arc<Sockets>>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub rewinds: bool,
    pub doorbell: Doorbell,
    /// What the tracer is to interrupt when the doorbell rings.
    pub interruption: std::sync::Mutex<Option<Interruption>>,
    /// The first process has been rewound, or has been reaped, so that its id may be someone else's.
    pub ended: AtomicBool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Interruption {
    Wait(Task),
    Listeners,
    Blocked,
    /// Rewinds the child, or else kills it.
    Rewind,
}

/// How an execution has left the child.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Ending {
    Gone,
    /// It is gone, since it could not be rewound for this reason.
    Refused(String),
    Rewound {
        lookups: Arc<Lookups>,
        bytes: usize,
    },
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
