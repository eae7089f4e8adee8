//! The `staleproof` command.

mod adopt;
mod arguments;
mod explore;
mod init;
mod output;
mod pin;
mod replay;
mod session;
mod status;

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use output::terminal::say;
use staleproof::Result;
use staleproof::internal::{PLANTED, serve};
use status::Status;
use std::process::ExitCode;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let status = match std::panic::catch_unwind(|| execute(command)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            output::terminal::complain(&error.to_string());
            Status::from(&error)
        }
        Err(_) => {
            output::terminal::complain(
                "this is a bug in staleproof; please report it with the seed and the backend",
            );
            Status::Bug
        }
    };
    ExitCode::from(status as u8)
}

fn execute(command: Command) -> Result<Status> {
    match command {
        Command::Check(options) => return explore::check(&options),
        Command::Run { paths, options } => return explore::run(&paths, &options),
        Command::Fuzz(options) => return explore::fuzz(&options),
        Command::Sweep(options) => return explore::sweep(&options),
        Command::Merge { folders, out } => return explore::merge(&folders, &out),
        Command::Replay(options) => return replay::replay(&options),
        Command::Pin { paths, accept, backend } => return pin::pin(&paths, accept, &backend),
        Command::Init(options) => init::init(&options)?,
        Command::Adopt { files, accept, backend } => {
            adopt::adopt(&files, accept.as_deref(), &backend)?
        }
        Command::Planted => PLANTED
            .iter()
            .for_each(|planted| say(&format!("{:<30} {}", planted.name, planted.about))),
        Command::Serve { backend } => {
            serve(&session::subject(&backend)?, std::io::stdin().lock(), std::io::stdout().lock())?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "staleproof", &mut script);
            say(&String::from_utf8_lossy(&script));
        }
    }
    Ok(Status::Pass)
}
