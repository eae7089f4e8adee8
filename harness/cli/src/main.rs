//! The `staleproof` command.

mod arguments;
mod session;
mod status;
mod terminal;

use arguments::{Arguments, Command, Exploring, Language, Recording, Replaying, Scaffolding};
use clap::{CommandFactory, Parser};
use staleproof::{Harness, Report, Result, Scaffold};
use status::Status;
use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;
use terminal::say;

/// The seed of a run that names none and must not flake.
const DEFAULT_SEED: u64 = 1;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let status = match std::panic::catch_unwind(|| execute(command)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            terminal::complain(&error.to_string());
            Status::from(&error)
        }
        Err(_) => {
            terminal::complain(
                "this is a bug in staleproof; please report it with the seed and the backend",
            );
            Status::Bug
        }
    };
    ExitCode::from(status as u8)
}

fn execute(command: Command) -> Result<Status> {
    match command {
        Command::Check(options) => return explore(&options, DEFAULT_SEED, Harness::check),
        Command::Sweep(options) => return explore(&options, DEFAULT_SEED, Harness::sweep),
        Command::Fuzz(options) => {
            // Shards must agree on the seed. A short one is easy to copy.
            let seed = if options.shard.1 > 1 {
                DEFAULT_SEED
            } else {
                RandomState::new().hash_one(0) >> 32
            };
            session::require_backend(&options.backend)?;
            session::announce_seed(&options, seed);
            return explore(&options, seed, Harness::fuzz);
        }
        Command::Run { paths, options } => {
            let report = session::exploring(&options, DEFAULT_SEED)?.run_scenarios(&paths)?;
            return Ok(announce(&report, options.verbose));
        }
        Command::Merge { folders, out, verbose } => {
            return Ok(announce(&Report::merge(&folders, &out)?, verbose));
        }
        Command::Replay(options) => return Ok(show(&replay(&options)?)),
        Command::Pin { mut paths, accept, backend } => {
            if paths.is_empty() {
                paths.push(session::scenario_folder(&backend));
            }
            return Ok(show(&session::harness(&backend)?.pin(&paths, accept)?));
        }
        Command::Init(options) => init(&options)?,
        Command::Record(options) => record(&options)?,
        Command::Adopt { files, cause, out, accept, backend } => {
            let verb = if accept.is_some() { "accepted" } else { "adopted" };
            let (folder, accept) = (session::scenario_folder(&backend), accept.as_deref());
            let adopted = match cause {
                Some(number) => staleproof::adopt_cause(&out, number, &folder, accept)?,
                None => staleproof::adopt(&files, &folder, accept)?,
            };
            for path in adopted {
                say(&format!("{verb} {}", path.display()));
            }
        }
        Command::Planted => staleproof::planted()
            .iter()
            .for_each(|(name, about)| say(&format!("{name:<30} {about}"))),
        Command::Serve { backend } => {
            staleproof::serve(
                session::backend_name(&backend),
                std::io::stdin().lock(),
                std::io::stdout().lock(),
            )?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "staleproof", &mut script);
            say(&String::from_utf8_lossy(&script));
        }
    }
    Ok(Status::Pass)
}

fn explore(options: &Exploring, seed: u64, how: fn(&Harness) -> Result<Report>) -> Result<Status> {
    session::require_backend(&options.backend)?;
    let report =
        how(&session::with_own_scenarios(session::exploring(options, seed)?, &options.backend)?)?;
    Ok(announce(&report, options.verbose))
}

fn announce(report: &Report, verbose: bool) -> Status {
    terminal::tell_github(report);
    if verbose {
        say(&report.coverage_text());
    }
    show(report)
}

fn show(report: &Report) -> Status {
    say(&report.terminal_text());
    report.verdict().into()
}

fn replay(options: &Replaying) -> Result<Report> {
    let harness = session::harness(&options.backend)?.seed(options.seed.unwrap_or_default());
    let harness = options.out.iter().fold(harness, Harness::out);
    match &options.file {
        Some(file) => harness.replay(file),
        None => harness.replay_case(options.case.unwrap_or_default()),
    }
}

fn init(options: &Scaffolding) -> Result<()> {
    if options.command.is_empty() {
        let language = match options.language {
            Language::Python => staleproof::Language::Python,
            Language::Node => staleproof::Language::Node,
            Language::Rust => staleproof::Language::Rust,
        };
        return write_backend(Scaffold::adapter(language));
    }
    let scaffold = Scaffold::program(&options.command)
        .database(options.db.as_deref())
        .table(options.table.as_deref())
        .writes(&options.write)
        .headers(&options.header)
        .show_values(options.show_values);
    let scaffold = match &options.mcp {
        Some(calls) => scaffold.mcp(calls),
        None if options.http.is_empty() => scaffold,
        None => scaffold.http(&options.http),
    };
    write_backend(scaffold.watch(terminal::stages(terminal::inform)))
}

fn record(options: &Recording) -> Result<()> {
    let scaffold = Scaffold::recording(&options.command, options.tests.as_deref(), options.port);
    write_backend(
        scaffold
            .database(options.db.as_deref())
            .show_values(options.show_values)
            .watch(terminal::stages(say)),
    )
}

fn write_backend(scaffold: Scaffold) -> Result<()> {
    say(&scaffold.stop_on(session::interruption()?).write("".as_ref())?);
    say("Next: staleproof check");
    Ok(())
}
