//! A backend's process, with its gate and the tail of its log.

use super::gate::Gate;
use super::idle::{IdleWatcher, never_quiet};
use super::{Activity, CasePaths, Log, Placeholders, Program, Slot, Stop, TurnOptions};
use crate::error::{Error, Result};
use crate::text::excerpt;
use staleproof_intercept::{Child, Effect, Guard, Launch, OWNER, Observer};
use std::io::{PipeReader, PipeWriter};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// The limit for one reply, and for a command's whole output.
pub const MAX_REPLY_BYTES: u64 = 64 << 20;

/// How long a task may keep running after its process has replied.
const SETTLE_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Supervision {
    /// The scratch folder whose end is also the end of whatever the process leaves running.
    pub owner: std::path::PathBuf,
    /// What the process must not change, if it is traced.
    pub guard: Guard,
    pub traced: bool,
    pub obeys_file_modes: bool,
}

impl Supervision {
    /// For a process that may change the databases in `scratch`, and no other.
    pub fn within(scratch: &Path, original: Option<&Path>, traced: bool) -> Self {
        let guard = Guard { scratch: scratch.into(), original: original.map(Into::into) };
        Supervision { owner: scratch.into(), guard, traced, obeys_file_modes: false }
    }
}

/// The error for a command that the tracer has kept from changing a database.
pub fn endangered(command: &str, database: &Path) -> Error {
    Error::Usage(format!(
        "`{}` was about to write to {}, a database that is not one of the harness's copies. It was stopped, and the file is \
         unchanged. Make the command use the path that it is given as {{db}}, and keep any other database under {{dir}} or {{tmp}}",
        excerpt(command, 300),
        excerpt(&database.to_string_lossy(), 500)
    ))
}

/// What the thread that reads stdout may need besides.
pub struct Exit {
    status: mpsc::Receiver<ExitStatus>,
    pub log: Log,
}

impl Exit {
    pub fn wait(&self) -> ExitStatus {
        self.status.recv().unwrap_or_default()
    }
}

pub struct Supervised<R> {
    pub gate: Arc<Gate<R>>,
    pub child: Child,
    pub log: Log,
    /// As the backend file gives it.
    command: String,
}

impl<R: Send + 'static> Supervised<R> {
    /// `listen` reads stdout on a thread of its own and hands replies to the gate.
    pub fn spawn(
        program: &Program,
        placeholders: &Placeholders,
        supervision: &Supervision,
        gate: Arc<Gate<R>>,
        listen: impl FnOnce(PipeReader, Exit, &Gate<R>) + Send + 'static,
    ) -> Result<(Self, PipeWriter)> {
        let mut command = program.command(&|word| placeholders.fill(word))?;
        let name = command.get_program().to_string_lossy().into_owned();
        let failed = |error| Error::Inconclusive(format!("cannot start `{name}`: {error}"));
        command.env(OWNER, &supervision.owner);
        let sampler = gate.turns(|turns| turns.sampler.clone());
        sampler.iter().for_each(|sampler| sampler.add_agents(&mut command));
        let (exited, status) = mpsc::channel();
        let (child, pipes) = Child::spawn(Launch {
            command,
            observer: supervision.traced.then(|| gate.clone() as Arc<dyn Observer>),
            guard: supervision.guard.clone(),
            clock: gate.clock.clone(),
            obey_file_modes: supervision.obeys_file_modes,
            on_exit: Box::new(move |status| exited.send(status).unwrap_or(())),
        })
        .map_err(failed)?;
        let process = Supervised {
            gate: gate.clone(),
            child,
            log: Log::new(sampler),
            command: program.words.join(" "),
        };
        let log = process.log.clone();
        log.follow(pipes.errors).map_err(failed)?;
        let listen = move || listen(pipes.output, Exit { status, log }, &gate);
        process.child.companions().spawn(listen).map_err(failed)?;
        Ok((process, pipes.input))
    }

    pub fn begin(&self, paths: &CasePaths, turn_options: TurnOptions) {
        self.gate.begin(paths, turn_options);
        self.wake(turn_options);
    }

    pub fn release(&self, turn_options: TurnOptions) {
        self.gate.release(turn_options);
        self.wake(turn_options);
    }

    fn wake(&self, turn_options: TurnOptions) {
        if let (Some(clock), Some(now), false) =
            (&self.gate.clock, turn_options.now, turn_options.slot == Slot::Background)
        {
            clock.advance_to(now);
        }
        if self.gate.turns(|turns| turns.has_parked()) {
            self.child.reconsider();
        }
    }

    pub fn wait(&self) -> Result<(Stop<R>, Activity)> {
        self.wait_until(None, SETTLE_LIMIT)
    }

    /// `ready` may give a reply that nobody sends. `limit` is how long a task may keep running
    /// after the reply.
    pub fn wait_until(
        &self,
        ready: Option<&dyn Fn() -> Option<R>>,
        limit: Duration,
    ) -> Result<(Stop<R>, Activity)> {
        IdleWatcher::new(&self.gate, &self.child).watch(ready)?;
        let (mut timeout, mut is_quiet) = (None, true);
        let (stop, activity) = self.gate.wait(|| {
            timeout = self.gate.turns(|turns| {
                (turns.works_in_background() && !matches!(turns.stop, Some(Stop::Stuck)))
                    .then_some(turns.turn_options.timeout)
            });
            is_quiet = self.child.settle(timeout.unwrap_or(limit));
        });
        let limit = timeout.unwrap_or(limit);
        if let Stop::Blocked = stop {
            // Or else it would race the first call for the lock that they share.
            self.child.recall_blocked();
            is_quiet &= self.child.settle(limit);
        }
        if activity.watches {
            // All the events of a peer's step then reach it at once, however the machine schedules.
            self.child.recall_listeners();
            is_quiet &= self.child.settle(limit);
        }
        for effect in &activity.effects {
            if let Effect::Endangered(database) = effect {
                return Err(endangered(&self.command, database));
            } else if let Effect::RealTimer(call) = effect {
                return Err(Error::Inconclusive(format!(
                    "the reader sets a timer with {call}, which the virtual clock cannot control"
                )));
            } else if let Effect::Untraceable(reason) = effect {
                return Err(Error::Inconclusive(format!(
                    "{}, which cannot be traced; use a 64-bit build, or --no-trace",
                    excerpt(reason, 300)
                )));
            }
        }
        if timeout.is_some() && !is_quiet {
            return Err(never_quiet(limit));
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
