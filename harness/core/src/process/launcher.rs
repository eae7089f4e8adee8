//! The one place that starts the user's code: for cases, reference runs, `create`, `build` and `init`.

use super::copies::{RewoundProcess, StartKey};
use super::supervised::{Keeper, endangered};
use super::{
    CasePaths, Copies, Exit, Gate, Isolation, Log, Placeholders, Program, RewoundProcesses, Stop,
    Supervised, TurnOptions, last_lines,
};
use crate::error::{Error, Result};
use crate::halt::Halt;
use staleproof_intercept::{Child, Effect, Execution, Guard, Launch, OWNER, Observer, Pipes, Port};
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
    copies: Arc<Copies>,
    /// Without them every start is cold.
    pub rewound: Option<Arc<RewoundProcesses>>,
    traced: bool,
    pub obeys_file_modes: bool,
    pub halt: Halt,
}

struct Started {
    child: Child,
    pipes: Pipes,
    status: mpsc::Receiver<ExitStatus>,
    port: Option<Port>,
}

impl Launcher {
    pub fn new(
        guard: Guard,
        isolation: Isolation,
        copies: Arc<Copies>,
        traced: bool,
        halt: Halt,
    ) -> Self {
        Launcher { guard, isolation, copies, rewound: None, traced, obeys_file_modes: false, halt }
    }

    /// The user's real server may be listening there.
    pub fn divert(&self, usual_port: u16) {
        self.isolation.network.divert(usual_port);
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
        let name = program.words.join(" ");
        let failed =
            |error| Error::Inconclusive(format!("cannot start `{}`: {error}", program.words[0]));
        let sampler = gate.turns(|turns| turns.sampler.clone());
        let mut keeper = None;
        if sampler.is_none() {
            keeper = self.keeper(program, placeholders, gate.clock.is_some());
        }
        let started = match keeper.as_ref().and_then(|keeper| self.resume(keeper, &name, &gate)) {
            Some(started) => started,
            None => {
                let (mut launch, port) = self.launch(program, placeholders)?;
                launch.rewinds = keeper.is_some();
                if let Some(sampler) = &sampler {
                    sampler.add_agents(&mut launch.command);
                }
                let (execution, status) = self.execution(&gate);
                let (child, pipes) = Child::spawn(launch, execution).map_err(failed)?;
                self.copies.count_cold_start(&name);
                Started { child, pipes, status, port }
            }
        };
        let (Started { child, pipes, status, port }, log) = (started, Log::new(sampler));
        let process =
            Supervised { gate: gate.clone(), child, log: log.clone(), command: name, keeper, port };
        log.follow(pipes.errors).map_err(failed)?;
        let listen = move || listen(pipes.output, Exit { status, log }, &gate);
        process.child.companions().spawn(listen).map_err(failed)?;
        Ok((process, pipes.input))
    }

    /// `None` unless this start may be a copy, and may be copied.
    fn keeper(
        &self,
        program: &Program,
        placeholders: &Placeholders,
        has_virtual_clock: bool,
    ) -> Option<Keeper> {
        let rewound = self.rewound.clone()?;
        let can_recur = rewound.reuses_paths || !program.depends_on_path();
        if !can_recur || !rewound.may_copy(&program.words.join(" ")) {
            return None;
        }
        let variables = program.environment.iter().flat_map(|(name, value)| [name, value]);
        let key = StartKey {
            words: program
                .words
                .iter()
                .chain(variables)
                .map(|word| placeholders.fill(word))
                .collect(),
            database: program.needs_overlay().then(|| placeholders.database().into()),
            has_virtual_clock,
            obeys_file_modes: self.obeys_file_modes,
        };
        Some(Keeper { rewound, key })
    }

    fn resume<R: Send + 'static>(
        &self,
        Keeper { rewound, key }: &Keeper,
        name: &str,
        gate: &Arc<Gate<R>>,
    ) -> Option<Started> {
        let RewoundProcess { process, port, .. } = rewound.take(key)?;
        let (execution, status) = self.execution(gate);
        match process.resume(execution) {
            Ok((child, pipes)) => {
                rewound.count_copy(name);
                Some(Started { child, pipes, status, port })
            }
            Err(error) => {
                rewound.count_refusal(name, error.to_string());
                None
            }
        }
    }

    /// For a cold start. Also returns the port that the program is told.
    fn launch(
        &self,
        program: &Program,
        placeholders: &Placeholders,
    ) -> Result<(Launch, Option<Port>)> {
        let (mut placeholders, mut port) = (placeholders.clone(), None);
        if program.takes_port {
            let none_free = || Error::Inconclusive("no port is free on 127.0.0.1".into());
            let reserved = port.insert(Port::reserve().ok_or_else(none_free)?);
            placeholders = placeholders.with_port(reserved.number);
        }
        let mut launch = self.plain_launch(program.command(&|word| placeholders.fill(word))?);
        launch.command.env(OWNER, &self.guard.scratch);
        if !self.traced {
            return Ok((launch, port));
        }
        let network = &self.isolation.network;
        launch.sockets = Some(network.sockets(placeholders.database(), placeholders.port()));
        if program.needs_overlay() {
            launch.overlay = Some(self.isolation.overlay(program, &placeholders, &self.guard)?);
        }
        if !network.is_open {
            for name in PROXY_VARIABLES {
                launch.command.env_remove(name).env_remove(name.to_uppercase());
            }
        }
        Ok((launch, port))
    }

    fn plain_launch(&self, command: Command) -> Launch {
        Launch {
            command,
            guard: self.guard.clone(),
            overlay: None,
            sockets: None,
            obey_file_modes: self.obeys_file_modes,
            rewinds: false,
        }
    }

    /// Also returns where its exit status arrives.
    fn execution<R: Send + 'static>(
        &self,
        gate: &Arc<Gate<R>>,
    ) -> (Execution, mpsc::Receiver<ExitStatus>) {
        let (exited, status) = mpsc::channel();
        let execution = Execution {
            observer: self.traced.then(|| gate.clone() as Arc<dyn Observer>),
            clock: gate.clock.clone(),
            on_exit: Box::new(move |status| exited.send(status).unwrap_or(())),
        };
        (execution, status)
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
        let (execution, status) = self.execution(gate);
        let (_child, pipes) = Child::spawn(self.plain_launch(command), execution)?;
        drop(pipes.input);
        std::thread::scope(|scope| {
            for mut pipe in [pipes.output, pipes.errors] {
                scope.spawn(move || io::copy(&mut pipe, &mut io::stderr()));
            }
        });
        status.recv().map_err(io::Error::other)
    }
}
