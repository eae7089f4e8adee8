//! The driver for programs with no adapter: one process for each read.

use super::{Capabilities, Described, Keys, Place, ReaderDriver};
use crate::actor::{
    self, Activity, Actor, Ending, Gate, Job, MAX_REPLY_BYTES, Reply, Segment, Site, Stop,
    Supervised, Terms,
};
use crate::backend::{Patterns, Program};
use crate::error::Result;
use staleproof_model::{Answer, Outcome, Read, ReadError, ReadKind, Request};
use std::process::ExitStatus;
use std::sync::Arc;

pub const KEY: &str = "run";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    run: Run,
    #[serde(default)]
    mask: Vec<String>,
    busy: Option<Vec<String>>,
    #[serde(default)]
    refused: Vec<String>,
}

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a list of words, or a list of such lists")]
enum Run {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

pub fn describe(keys: &Keys) -> Described {
    let Table { run, mask, busy, refused } = keys.parse()?;
    let lists = match run {
        Run::One(words) => vec![words],
        Run::Several(lists) => lists,
    };
    let programs = lists.iter().map(|words| keys.program(words));
    let commands = Commands {
        programs: programs.collect::<std::result::Result<_, _>>()?,
        patterns: Patterns::new(&mask, busy.as_deref(), &refused)?,
    };
    Ok((Arc::new(commands), (0..lists.len()).map(ReadKind::Run).collect()))
}

#[derive(Clone)]
struct Commands {
    programs: Vec<Program>,
    patterns: Patterns,
}

impl ReaderDriver for Commands {
    fn capabilities(&self) -> Capabilities {
        Capabilities { shares_process: false, remembers: false, judged_by_copies: true }
    }

    fn start(&self, place: Place) -> Result<Box<dyn Actor>> {
        Ok(Box::new(CommandReader { commands: self.clone(), place, running: None }))
    }

    fn programs(&self) -> &[Program] {
        &self.programs
    }
}

/// The output, and the status unless the output passed the limit.
type Finished = (Vec<u8>, Option<ExitStatus>);

struct CommandReader {
    commands: Commands,
    /// Its own path is what `{out}` stands for.
    place: Place,
    running: Option<Running>,
}

struct Running {
    process: Supervised<Finished>,
    site: Site,
    answers_in_file: bool,
}

impl CommandReader {
    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) =
            self.running.as_ref().expect("a call is in flight").process.wait()?;
        Ok((stop.map(|finished| Reply::Reader(self.outcome(finished))), activity))
    }

    fn outcome(&mut self, (mut output, status): Finished) -> Outcome {
        let Running { process, site, answers_in_file } =
            self.running.take().expect("it just ended");
        let steady =
            |text: &str| self.commands.patterns.steady(text, &site.path, &site.folder.database);
        let log = steady(&process.log.tail().join("\n"));
        let Some(status) = status else {
            return Outcome::Crashed("the output is longer than the limit of 64 MiB".into());
        };
        let last_words = log.lines().last().unwrap_or("nothing on stderr");
        if status.code().is_none() {
            return Outcome::Crashed(format!("the command ended with {status}; {last_words}"));
        }
        if !status.success() {
            let earlier = log.lines().rev().skip(1).collect::<Vec<_>>();
            let earlier = earlier.iter().rev().map(|line| format!("\n  stderr: {line}"));
            let message = format!("{last_words} ({status}){}", earlier.collect::<String>());
            return Outcome::Failed(ReadError {
                kind: self.commands.patterns.classify(&process.log.text()),
                message,
            });
        }
        if answers_in_file {
            match std::fs::File::open(&self.place.own_path).map(bounded) {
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
        Outcome::Answered(Answer::Output(steady(&text)))
    }
}

fn bounded(source: impl std::io::Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = std::io::Read::read_to_end(&mut source.take(MAX_REPLY_BYTES), &mut bytes).ok()?;
    ((length as u64) < MAX_REPLY_BYTES).then_some(bytes)
}

impl Actor for CommandReader {
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment> {
        let index = match job {
            Job::Reader(Request::Read(Read::Run(index))) => index,
            Job::Reader(_) => {
                return Ok((Stop::Done(Reply::Reader(Outcome::Done)), Activity::default()));
            }
            _ => return Ok(actor::nothing()),
        };
        let program = &self.commands.programs[index];
        let folder = site.path.parent().unwrap_or(&site.path);
        let places = [("{db}", &*site.path), ("{dir}", folder), ("{out}", &self.place.own_path)];
        let fill = |word: &str| {
            places.iter().fold(word.to_owned(), |word, (name, path)| {
                word.replace(name, &path.to_string_lossy())
            })
        };
        let mut words = program.words.iter().chain(program.environment.values());
        let answers_in_file = words.any(|word| word.contains("{out}"));
        let _ = std::fs::remove_file(&self.place.own_path);
        let gate = Gate::new(self.place.halt.clone());
        gate.begin(site, terms);
        let listen = |output, ending: Ending, gate: &Gate<Finished>| {
            gate.finish(
                bounded(output).map_or((Vec::new(), None), |bytes| (bytes, Some(ending.wait()))),
            );
        };
        let (process, _) =
            Supervised::spawn(program.command(&fill)?, &self.place.supervision, gate, listen)?;
        self.running = Some(Running { process, site: site.clone(), answers_in_file });
        self.wait()
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.running.iter().for_each(|running| running.process.release(terms));
        self.wait()
    }
}
