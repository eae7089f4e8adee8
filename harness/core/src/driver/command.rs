//! The driver for programs with no adapter: one process for each read or write.

use super::{Capabilities, Described, Keys, ReaderDriver};
use crate::answers::Patterns;
use crate::error::{Doing, Result};
use crate::process;
use crate::process::{
    Activity, Actor, CasePaths, Exit, Gate, Job, MAX_REPLY_BYTES, Placeholders, ProcessOptions,
    Program, Reply, Segment, Stop, Supervised, TurnOptions,
};
use staleproof_model::{Answer, Outcome, Read, ReadError, ReadKind, Request};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

pub const KEY: &str = "run";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    run: Run,
    answer: Option<Form>,
}

/// What a command's answer is, if not text.
#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Database,
}

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a list of words, or a list of such lists")]
enum Run {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

pub fn describe(keys: &Keys) -> Described {
    let Table { run, answer } = keys.parse()?;
    let lists = match run {
        Run::One(words) => vec![words],
        Run::Several(lists) => lists,
    };
    let programs = lists.iter().map(|words| keys.program(words));
    let commands = Commands {
        programs: programs.collect::<std::result::Result<_, _>>()?,
        writes: BTreeMap::new(),
        patterns: keys.patterns.clone(),
        answers_database: matches!(answer, Some(Form::Database)),
    };
    if commands.answers_database
        && !commands.programs.iter().all(|program| program.mentions("{out}"))
    {
        return Err(
            "with `answer = \"database\"`, `run` must say where the copy goes, as {out}".into()
        );
    }
    Ok((Arc::new(commands), (0..lists.len()).map(ReadKind::Run).collect()))
}

/// Runs the named writes that are commands.
pub fn writing_commands(
    writes: BTreeMap<String, Program>,
    patterns: Patterns,
    options: ProcessOptions,
) -> Box<dyn Actor> {
    let commands = Commands { programs: Vec::new(), writes, patterns, answers_database: false };
    Box::new(CommandRunner { commands, options, running: None })
}

#[derive(Clone)]
struct Commands {
    /// Those that read.
    programs: Vec<Program>,
    writes: BTreeMap<String, Program>,
    patterns: Patterns,
    answers_database: bool,
}

impl ReaderDriver for Commands {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            shares_process: false,
            is_persistent: false,
            judged_by_reference: true,
            concurrent: false,
        }
    }

    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        Ok(Box::new(CommandRunner { commands: self.clone(), options, running: None }))
    }

    fn answer_from(&self, database: &Path) -> Option<Answer> {
        self.answers_database.then(|| super::backup::contents(database))
    }

    fn programs(&self) -> &[Program] {
        &self.programs
    }
}

/// The output, and the status unless the output passed the limit.
type Finished = (Vec<u8>, Option<ExitStatus>);

struct CommandRunner {
    commands: Commands,
    /// `{out}` lies in its own path.
    options: ProcessOptions,
    running: Option<Running>,
}

struct Running {
    process: Supervised<Finished>,
    placeholders: Placeholders,
    /// Set if the command answers in a file.
    out: Option<PathBuf>,
}

impl CommandRunner {
    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) =
            self.running.as_ref().expect("a call is in flight").process.wait()?;
        Ok((stop.map(|finished| Reply::Outcome(self.outcome(finished))), activity))
    }

    fn outcome(&mut self, (mut output, status): Finished) -> Outcome {
        let Running { process, placeholders, out } = self.running.take().expect("it just ended");
        let (patterns, mut errors) = (&self.commands.patterns, process.log.take());
        // Many programs report their errors on stdout.
        if errors.trim().is_empty() && status.is_some_and(|status| !status.success()) {
            errors = String::from_utf8_lossy(&output).into();
        }
        let log = patterns.steady(&process::last_lines(&errors).join("\n"), &placeholders);
        let Some(status) = status else {
            return Outcome::Crashed("the output is longer than the limit of 64 MiB".into());
        };
        let silence = if self.commands.writes.is_empty() { "no output" } else { "" };
        let last_words = log.lines().last().unwrap_or(silence);
        if status.code().is_none() {
            return Outcome::Crashed(format!("the command ended with {status}; {last_words}"));
        }
        if !status.success() {
            let earlier = log.lines().rev().skip(1).collect::<Vec<_>>();
            let earlier = earlier.iter().rev().map(|line| format!("\n  log: {line}"));
            let message = format!("{last_words} ({status}){}", earlier.collect::<String>());
            return Outcome::Failed(ReadError::new(patterns.classify(&errors), message));
        }
        if let Some(out) = out {
            if self.commands.answers_database {
                return Outcome::Answered(super::backup::contents(&out));
            }
            match std::fs::File::open(out).map(bounded) {
                Ok(Some(bytes)) => output = bytes,
                _ => {
                    return Outcome::Crashed(
                        "the command left no answer of up to 64 MiB in {out}".into(),
                    );
                }
            }
        }
        let text = String::from_utf8(output)
            .unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string());
        Outcome::Answered(match patterns.ignores_anything().then(|| serde_json::from_str(&text)) {
            Some(Ok(value)) => Answer::Fields(patterns.fields(&value, &placeholders)),
            _ => Answer::Output(patterns.steady(&text, &placeholders)),
        })
    }
}

fn bounded(source: impl std::io::Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = std::io::Read::read_to_end(&mut source.take(MAX_REPLY_BYTES), &mut bytes).ok()?;
    ((length as u64) < MAX_REPLY_BYTES).then_some(bytes)
}

impl Actor for CommandRunner {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment> {
        let (program, placeholders, out) = match job {
            Job::Request(Request::Read(Read::Run(index))) => {
                let program = &self.commands.programs[index];
                let out = self.options.own_path.join(paths.path.file_name().unwrap_or_default());
                let placeholders = Placeholders::new(paths, self.options.number).with_out(&out);
                (program, placeholders, program.mentions("{out}").then_some(out))
            }
            // Writes share the first reader's `{tmp}`.
            Job::Request(Request::NamedWrite { name, serial }) => (
                &self.commands.writes[&name],
                Placeholders::new(paths, 1).with_serial(serial),
                None,
            ),
            Job::Request(_) => {
                return Ok((Stop::Done(Reply::Outcome(Outcome::Done)), Activity::default()));
            }
            _ => return Ok(process::nothing()),
        };
        if out.is_some() {
            let _ = std::fs::remove_dir_all(&self.options.own_path);
            std::fs::create_dir(&self.options.own_path).doing("create", &self.options.own_path)?;
        }
        let gate = self.options.launcher.gate(turn_options.now);
        gate.begin(paths, TurnOptions { stays_open: false, ..turn_options });
        let listen = |output, exit: Exit, gate: &Gate<Finished>| {
            gate.finish(
                bounded(output).map_or((Vec::new(), None), |bytes| (bytes, Some(exit.wait()))),
            );
        };
        let (process, _) = self.options.launcher.start(program, &placeholders, gate, listen)?;
        self.running = Some(Running { process, placeholders, out });
        self.wait()
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        if let Some(running) = &self.running {
            running.process.release(TurnOptions { stays_open: false, ..turn_options });
        }
        self.wait()
    }
}
