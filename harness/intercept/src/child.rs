//! A child process that is supervised by a thread of its own and does not outlive us.

use crate::{Observer, obey_file_modes, trace};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a process may keep running after it has replied.
const SETTLE_LIMIT: Duration = Duration::from_millis(200);

pub struct Launch {
    /// Its program must be an absolute path.
    pub command: Command,
    /// Traces the child and all its descendants.
    pub observer: Option<Arc<dyn Observer>>,
    pub obey_file_modes: bool,
    /// Called on the supervising thread once the child and its descendants are gone.
    pub on_exit: Box<dyn FnOnce(ExitStatus) + Send>,
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

/// Dropping it kills the process and its descendants, and waits for them. An observer that is
/// holding up an operation must let go first.
pub struct Child {
    id: Pid,
    ended: Arc<AtomicBool>,
    /// The thread that last touched the database, or 0.
    active_thread: Arc<AtomicI32>,
    supervisor: Option<JoinHandle<()>>,
}

impl Child {
    pub fn spawn(launch: Launch) -> io::Result<(Child, Pipes)> {
        let (started, start) = mpsc::channel();
        let ended = Arc::new(AtomicBool::new(false));
        let active_thread = Arc::new(AtomicI32::new(0));
        let shared = (ended.clone(), active_thread.clone());
        // Both ptrace and the parent-death signal bind a child to the thread that made it.
        let supervisor = std::thread::Builder::new().spawn(move || {
            let Launch { mut command, observer, obey_file_modes, on_exit } = launch;
            let mut child = match start_process(&mut command, observer.is_some(), obey_file_modes) {
                Ok(child) => child,
                Err(error) => return drop(started.send(Err(error))),
            };
            let id = Pid::from_child(&child);
            let pipes = (child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()))
                .map(|((input, output), errors)| Pipes { input, output, errors });
            let _ = started.send(Ok((id, pipes.expect("all three are piped"))));
            let status = match observer {
                Some(observer) => trace::follow(id.as_raw_pid(), &*observer, &shared.1),
                None => {
                    // Left unreaped, its id cannot be reused before its group is killed.
                    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                    let _ = rustix::io::retry_on_intr(|| {
                        rustix::process::waitid(WaitId::Pid(id), options)
                    });
                    let _ = rustix::process::kill_process_group(id, Signal::KILL);
                    child.wait().unwrap_or_default()
                }
            };
            shared.0.store(true, Ordering::Release);
            on_exit(status);
        })?;
        let (id, pipes) = start.recv().map_err(io::Error::other)??;
        Ok((Child { id, ended, active_thread, supervisor: Some(supervisor) }, pipes))
    }

    /// Sends SIGKILL and does not wait.
    pub fn kill(&self) {
        if !self.ended.load(Ordering::Acquire) {
            let _ = rustix::process::kill_process_group(self.id, Signal::KILL);
        }
    }

    /// Waits until the thread that used the database has gone to sleep. A program may reply
    /// first and close its connection afterwards, and that must not overlap the next step.
    pub fn settle(&self) {
        let thread = match self.active_thread.load(Ordering::Acquire) {
            0 => self.id.as_raw_pid(),
            thread => thread,
        };
        let Ok(stat) = std::fs::File::open(format!("/proc/{thread}/task/{thread}/stat")) else {
            return;
        };
        let started = Instant::now();
        let mut text = [0; 64];
        while let Ok(length) = rustix::io::pread(&stat, &mut text, 0)
            && let Some(name_end) = text[..length].iter().rposition(|byte| *byte == b')')
            && matches!(text.get(name_end + 2), Some(b'R' | b't' | b'D'))
            && started.elapsed() < SETTLE_LIMIT
        {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        self.supervisor.take().map(JoinHandle::join);
    }
}

fn start_process(
    command: &mut Command,
    traced: bool,
    modes: bool,
) -> io::Result<std::process::Child> {
    if modes {
        obey_file_modes()?;
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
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
    if traced {
        trace::prepare(command)?;
    }
    command.spawn()
}

/// Why children cannot be traced here, if they cannot.
pub fn tracing_refusal() -> Option<String> {
    struct Nobody;
    impl Observer for Nobody {
        fn folder(&self) -> Option<Arc<crate::Folder>> {
            None
        }
        fn before(&self, _: crate::Event) {}
        fn after(&self, _: crate::Effect) {}
        fn was_refused(&self) -> bool {
            false
        }
        fn sleep(&self) {}
        fn time(&self, _: crate::Role) -> Duration {
            Duration::ZERO
        }
    }
    let (exited, exit) = mpsc::channel();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ":"]);
    let on_exit = Box::new(move |status| exited.send(status).unwrap_or(()));
    let launch =
        Launch { command, observer: Some(Arc::new(Nobody)), obey_file_modes: false, on_exit };
    match Child::spawn(launch).map(|_child| exit.recv()) {
        Ok(Ok(status)) if status.success() => None,
        Ok(_) => Some("a traced process does not run".into()),
        Err(error) => Some(error.to_string()),
    }
}
