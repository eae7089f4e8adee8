//! The driver for programs with no adapter: one process for each read.

use super::gate::Gate;
use super::supervised::{Ending, MAX_REPLY_BYTES, Supervised, Supervision};
use super::{Activity, Actor, Halt, Job, Lease, Reply, Segment, Site, Stop};
use crate::backend::Commands;
use crate::error::Result;
use staleproof_model::{Answer, Outcome, Read, ReadError, Request};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

/// The output, and the status unless the output passed the limit.
type Finished = (Vec<u8>, Option<ExitStatus>);

pub struct CommandReader {
    commands: Arc<Commands>,
    supervision: Supervision,
    halt: Halt,
    /// What `{out}` stands for.
    answer_file: PathBuf,
    running: Option<Running>,
}

struct Running {
    process: Supervised<Finished>,
    site: Site,
    answers_in_file: bool,
}

impl CommandReader {
    pub fn new(
        commands: Arc<Commands>,
        supervision: Supervision,
        answer_file: PathBuf,
        halt: Halt,
    ) -> Self {
        CommandReader { commands, supervision, halt, answer_file, running: None }
    }

    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) =
            self.running.as_ref().expect("a call is in flight").process.wait()?;
        Ok((stop.map(|finished| Reply::Reader(self.outcome(finished))), activity))
    }

    fn outcome(&mut self, (mut output, status): Finished) -> Outcome {
        let Running { process, site, answers_in_file } =
            self.running.take().expect("it just ended");
        let steady = |text: &str| self.commands.steady(text, &site.path, &site.folder.database);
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
                kind: self.commands.classify(&process.log.text()),
                message,
            });
        }
        if answers_in_file {
            match std::fs::File::open(&self.answer_file).map(bounded) {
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
    fn start(&mut self, job: Job, site: &Site, lease: Lease) -> Result<Segment> {
        let index = match job {
            Job::Reader(Request::Read(Read::Run(index))) => index,
            Job::Reader(_) => {
                return Ok((Stop::Done(Reply::Reader(Outcome::Done)), Activity::default()));
            }
            _ => return Ok(super::nothing()),
        };
        let program = &self.commands.programs[index];
        let folder = site.path.parent().unwrap_or(&site.path);
        let places = [("{db}", &*site.path), ("{dir}", folder), ("{out}", &self.answer_file)];
        let fill = |word: &str| {
            places.iter().fold(word.to_owned(), |word, (name, path)| {
                word.replace(name, &path.to_string_lossy())
            })
        };
        let mut words = program.words.iter().chain(program.environment.values());
        let answers_in_file = words.any(|word| word.contains("{out}"));
        let _ = std::fs::remove_file(&self.answer_file);
        let gate = Gate::new(self.halt.clone());
        gate.begin(site, lease);
        let listen = |output, ending: Ending, gate: &Gate<Finished>| {
            gate.finish(
                bounded(output).map_or((Vec::new(), None), |bytes| (bytes, Some(ending.wait()))),
            );
        };
        let (process, _) =
            Supervised::spawn(program.command(&fill)?, &self.supervision, gate, listen)?;
        self.running = Some(Running { process, site: site.clone(), answers_in_file });
        self.wait()
    }

    fn resume(&mut self, lease: Lease) -> Result<Segment> {
        self.running.iter().for_each(|running| running.process.release(lease));
        self.wait()
    }
}
