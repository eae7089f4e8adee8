//! A backend's process, with its gate and the tail of its log.

use super::gate::Gate;
use super::{Activity, Stop, Terms};
use crate::error::{Error, Result};
use crate::text::excerpt;
use staleproof_intercept::{Child, Effect, Launch, OWNER, Observer};
use std::io::{PipeReader, PipeWriter, Read};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

/// The limit for one reply, and for a command's whole output.
pub const MAX_REPLY_BYTES: u64 = 64 << 20;
const LOG_TAIL_BYTES: usize = 256 << 10;
const LOG_TAIL_LINES: usize = 8;
/// How long stderr may stay open after the process has ended.
const LOG_PATIENCE: Duration = Duration::from_secs(1);

/// How long a task may keep running after its process has replied.
const SETTLE_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Supervision {
    /// The scratch folder whose end is also the end of whatever the process leaves running.
    pub owner: std::path::PathBuf,
    pub traced: bool,
    pub obeys_file_modes: bool,
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }

    /// The last lines, made safe to print.
    pub fn tail(&self) -> Vec<String> {
        let text = self.text();
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..];
        last.iter().map(|line| excerpt(line, 300)).collect()
    }

    fn follow(&self, mut errors: impl Read) {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = errors.read(&mut buffer) {
            let mut bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            bytes.extend(&buffer[..length]);
            let excess = bytes.len().saturating_sub(LOG_TAIL_BYTES);
            bytes.drain(..excess);
        }
    }
}

/// Lets the thread that reads stdout wait for the end of the process and of its log.
pub struct Ending {
    status: mpsc::Receiver<ExitStatus>,
    log_closed: mpsc::Receiver<()>,
}

impl Ending {
    pub fn wait(&self) -> ExitStatus {
        let status = self.status.recv().unwrap_or_default();
        let _ = self.log_closed.recv_timeout(LOG_PATIENCE);
        status
    }
}

pub struct Supervised<R> {
    pub gate: Arc<Gate<R>>,
    pub child: Child,
    pub log: Log,
}

impl<R: Send + 'static> Supervised<R> {
    /// `listen` reads stdout on a thread of its own and hands replies to the gate.
    pub fn spawn(
        mut command: Command,
        supervision: &Supervision,
        gate: Arc<Gate<R>>,
        listen: impl FnOnce(PipeReader, Ending, &Gate<R>) + Send + 'static,
    ) -> Result<(Self, PipeWriter)> {
        let name = command.get_program().to_string_lossy().into_owned();
        let failed = |error| Error::Inconclusive(format!("cannot start `{name}`: {error}"));
        command.env(OWNER, &supervision.owner);
        let (exited, status) = mpsc::channel();
        let (log_open, log_closed) = mpsc::channel();
        let (child, pipes) = Child::spawn(Launch {
            command,
            observer: supervision.traced.then(|| gate.clone() as Arc<dyn Observer>),
            obey_file_modes: supervision.obeys_file_modes,
            on_exit: Box::new(move |status| exited.send(status).unwrap_or(())),
        })
        .map_err(failed)?;
        let process = Supervised { gate: gate.clone(), child, log: Log::default() };
        let log = process.log.clone();
        let follow_log = move || {
            log.follow(pipes.errors);
            drop(log_open);
        };
        std::thread::Builder::new().spawn(follow_log).map_err(failed)?;
        let listen = move || listen(pipes.output, Ending { status, log_closed }, &gate);
        std::thread::Builder::new().spawn(listen).map_err(failed)?;
        Ok((process, pipes.input))
    }

    pub fn release(&self, terms: Terms) {
        self.gate.release(terms);
        self.child.reconsider();
    }

    pub fn wait(&self) -> Result<(Stop<R>, Activity)> {
        let (stop, activity) = self.gate.wait(|stragglers| {
            if stragglers {
                self.child.reconsider();
            }
            self.child.settle(SETTLE_LIMIT);
        });
        for effect in &activity.effects {
            if let Effect::Untraceable(reason) = effect {
                return Err(Error::Inconclusive(format!(
                    "{}, which cannot be traced; use a 64-bit build, or --no-trace",
                    excerpt(reason, 300)
                )));
            }
        }
        Ok((stop, activity))
    }
}

impl<R> Drop for Supervised<R> {
    fn drop(&mut self) {
        self.child.kill();
        self.gate.abandon(false);
    }
}
