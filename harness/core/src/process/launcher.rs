//! The one place that starts the user's code: for cases, reference runs, `create`, `build` and `init`.

use super::supervised::endangered;
use super::{
    CasePaths, Exit, Gate, Isolation, Log, Placeholders, Program, Stop, Supervised, TurnOptions,
    last_lines,
};
use crate::error::{Error, Result};
use crate::halt::Halt;
use staleproof_intercept::{
    Child, Effect, Guard, Launch, OWNER, Observer, Overlay, Pipes, Sockets,
};
use std::io::{self, PipeReader, PipeWriter};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// A proxy on this machine would pass a connection on to another.
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

#[derive(Clone)]
pub struct Launcher {
    /// What a traced process must not change. Whatever a process leaves running ends with its
    /// scratch folder.
    guard: Guard,
    isolation: Isolation,
    traced: bool,
    pub obeys_file_modes: bool,
    pub halt: Halt,
}

impl Launcher {
    pub fn new(guard: Guard, isolation: Isolation, traced: bool, halt: Halt) -> Self {
        Launcher { guard, isolation, traced, obeys_file_modes: false, halt }
    }

    /// For one process. With `now`, that gets a virtual clock.
    pub fn gate<R>(&self, now: Option<Duration>) -> Arc<Gate<R>> {
        Gate::new(self.halt.clone(), now)
    }

    /// `listen` reads stdout on a thread of its own and hands replies to the gate. Also returns stdin.
    pub fn start<R: Send + 'static>(
        &self,
        program: &Program,
        placeholders: &Placeholders,
        gate: Arc<Gate<R>>,
        listen: impl FnOnce(PipeReader, Exit, &Gate<R>) + Send + 'static,
    ) -> Result<(Supervised<R>, PipeWriter)> {
        let mut command = program.command(&|word| placeholders.fill(word))?;
        let name = command.get_program().to_string_lossy().into_owned();
        let failed = |error| Error::Inconclusive(format!("cannot start `{name}`: {error}"));
        command.env(OWNER, &self.guard.scratch);
        let sampler = gate.turns(|turns| turns.sampler.clone());
        if let Some(sampler) = &sampler {
            sampler.add_agents(&mut command);
        }
        let network = &self.isolation.network;
        let (mut overlay, mut sockets) = (None, None);
        if self.traced {
            sockets = Some(network.sockets(placeholders.database(), placeholders.port()));
        }
        if self.traced && program.needs_overlay() {
            overlay = Some(self.isolation.overlay(program, placeholders, &self.guard)?);
        }
        if self.traced && !network.is_open {
            for name in PROXY_VARIABLES {
                command.env_remove(name).env_remove(name.to_uppercase());
            }
        }
        let (child, pipes, status) =
            self.spawn(command, &gate, overlay, sockets.clone()).map_err(failed)?;
        let log = Log::new(sampler);
        let command = program.words.join(" ");
        let process = Supervised { gate: gate.clone(), child, log: log.clone(), sockets, command };
        log.follow(pipes.errors).map_err(failed)?;
        let listen = move || listen(pipes.output, Exit { status, log }, &gate);
        process.child.companions().spawn(listen).map_err(failed)?;
        Ok((process, pipes.input))
    }

    /// If the command does not succeed, returns how it ended and what it printed last.
    pub fn run_to_end(
        &self,
        program: &Program,
        paths: &CasePaths,
        timeout: Duration,
    ) -> Result<Option<String>> {
        let placeholders = Placeholders::new(paths, 1);
        let gate = self.gate(None);
        gate.begin(paths, TurnOptions::undisturbed(timeout));
        let listen = |output, exit: Exit, gate: &Gate<ExitStatus>| {
            // Without its output the status still tells.
            let _ = exit.log.follow(output);
            gate.finish(exit.wait());
        };
        let (process, _) = self.start(program, &placeholders, gate, listen)?;
        let mut lines = match process.wait()?.0 {
            Stop::Done(status) if status.success() => return Ok(None),
            Stop::Done(status) => vec![format!("ended with {status}")],
            _ => vec!["did not end in time".into()],
        };
        lines.extend(last_lines(&placeholders.hide(&process.log.take())));
        Ok(Some(lines.join("\n  ")))
    }

    /// Runs a command that belongs to no case, with its output on our stderr.
    pub fn run_in_view(&self, program: &Program) -> Result<()> {
        let name = program.words.join(" ");
        let mut command = program.command(&str::to_owned)?;
        let gate = self.gate::<()>(None);
        let status = if self.traced {
            self.forward_output(command, &gate)
        } else {
            command.stdin(Stdio::null()).stdout(io::stderr()).status()
        };
        for effect in gate.take_effects() {
            if let Effect::Endangered(database) = effect {
                return Err(endangered(&name, &database));
            }
        }
        let problem = match status {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        Err(Error::Inconclusive(format!("`{name}` failed: {problem}")))
    }

    fn forward_output(&self, command: Command, gate: &Arc<Gate<()>>) -> io::Result<ExitStatus> {
        let (_child, pipes, status) = self.spawn(command, gate, None, None)?;
        drop(pipes.input);
        std::thread::scope(|scope| {
            for mut pipe in [pipes.output, pipes.errors] {
                scope.spawn(move || io::copy(&mut pipe, &mut io::stderr()));
            }
        });
        status.recv().map_err(io::Error::other)
    }

    fn spawn<R: Send + 'static>(
        &self,
        command: Command,
        gate: &Arc<Gate<R>>,
        overlay: Option<Overlay>,
        sockets: Option<Arc<Sockets>>,
    ) -> io::Result<(Child, Pipes, mpsc::Receiver<ExitStatus>)> {
        let (exited, status) = mpsc::channel();
        let (child, pipes) = Child::spawn(Launch {
            command,
            observer: self.traced.then(|| gate.clone() as Arc<dyn Observer>),
            guard: self.guard.clone(),
            clock: gate.clock.clone(),
            overlay,
            sockets,
            obey_file_modes: self.obeys_file_modes,
            on_exit: Box::new(move |status| exited.send(status).unwrap_or(())),
        })?;
        Ok((child, pipes, status))
    }
}
