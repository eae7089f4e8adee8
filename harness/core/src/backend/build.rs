//! The `build` command of a backend file.

use crate::error::{Error, Result};
use crate::halt::Halt;
use crate::process::{Gate, Program, endangered};
use staleproof_intercept::{Child, Effect, Guard, Launch, Observer, tracing_refusal};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, mpsc};

/// Runs it to its end, with its output on our stderr.
pub fn build(program: &Program, original: Option<&Path>) -> Result<()> {
    let name = program.words.join(" ");
    let mut command = program.command(&str::to_owned)?;
    let gate = Gate::<()>::new(Halt::default(), None);
    let status = match original {
        Some(original) if tracing_refusal().is_none() => {
            run_traced(command, original, gate.clone())
        }
        _ => command.stdin(Stdio::null()).stdout(std::io::stderr()).status(),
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

/// Only the original is guarded, since build tools keep SQLite databases of their own.
fn run_traced(
    command: std::process::Command,
    original: &Path,
    observer: Arc<dyn Observer>,
) -> std::io::Result<ExitStatus> {
    let (exited, status) = mpsc::channel();
    let (_child, pipes) = Child::spawn(Launch {
        command,
        observer: Some(observer),
        guard: Guard { scratch: "/".into(), original: Some(original.into()) },
        clock: None,
        obey_file_modes: false,
        on_exit: Box::new(move |status| exited.send(status).unwrap_or(())),
    })?;
    drop(pipes.input);
    std::thread::scope(|scope| {
        for mut pipe in [pipes.output, pipes.errors] {
            scope.spawn(move || std::io::copy(&mut pipe, &mut std::io::stderr()));
        }
    });
    status.recv().map_err(std::io::Error::other)
}
