//! The child-process driver: a reader, or the application's writer, that speaks the protocol.

use super::{Capabilities, Described, Keys, Place, ReaderDriver, protocol};
use crate::actor::{
    self, Actor, Ending, Gate, Job, MAX_REPLY_BYTES, Reply, Segment, Site, Supervised, Terms,
    WriterJob, WriterOutcome,
};
use crate::backend::{Patterns, Places, Program};
use crate::error::{Doing, Result};
use crate::halt::Halt;
use crate::text::{Names, named};
use rustix::event::PollFlags;
use staleproof_model::{Answer, Outcome, Read as Question, ReadKind, Request};
use std::io::{BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;

pub const KEY: &str = "command";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    command: Vec<String>,
    #[serde(default)]
    reads: Vec<Op>,
    #[serde(default)]
    queries: Vec<String>,
}

named! {
    enum Op {
        Count = "count",
        Get = "get",
        Scan = "scan",
        Nearest = "nearest",
    }
}

pub fn describe(keys: &Keys) -> Described {
    let Table { command, reads, queries } = keys.parse()?;
    if reads.is_empty() && queries.is_empty() {
        let ops: Vec<_> = Op::all().map(Op::name).collect();
        return Err(format!("[reader] needs `queries`, or `reads` with any of {}", ops.join(", ")));
    }
    let kinds = [ReadKind::Count, ReadKind::Get, ReadKind::Scan, ReadKind::Nearest];
    let has_queries = !queries.is_empty();
    let queries = super::queries("queries", queries.into_iter())?.into_iter().map(ReadKind::Query);
    let reads = reads.iter().map(|op| kinds[*op as usize]).chain(queries).collect();
    Ok((
        Arc::new(Adapter {
            program: keys.program(&command)?,
            patterns: keys.patterns.clone(),
            has_queries,
        }),
        reads,
    ))
}

struct Adapter {
    program: Program,
    patterns: Patterns,
    has_queries: bool,
}

impl ReaderDriver for Adapter {
    fn capabilities(&self) -> Capabilities {
        Capabilities { shares_process: false, remembers: true, judged_by_copies: self.has_queries }
    }

    fn start(&self, place: Place) -> Result<Box<dyn Actor>> {
        Ok(Box::new(Process::new(self.program.clone(), Some(self.patterns.clone()), place)))
    }

    fn programs(&self) -> &[Program] {
        std::slice::from_ref(&self.program)
    }
}

/// A line, or why there will be no more.
type Heard = std::result::Result<Vec<u8>, String>;

pub struct Process {
    program: Program,
    /// A writer has none.
    patterns: Option<Patterns>,
    places: Places,
    place: Place,
    /// Started on demand, and again after a crash.
    running: Option<(Supervised<Heard>, PipeWriter)>,
    /// The request in flight. For a writer it is `None`.
    request: Option<Request>,
}

impl Process {
    pub fn new(program: Program, patterns: Option<Patterns>, place: Place) -> Self {
        Process {
            program,
            patterns,
            places: Places::default(),
            place,
            running: None,
            request: None,
        }
    }

    fn is_bound_to_its_case(&self) -> bool {
        ["{db}", "{dir}", "{tmp}"].iter().any(|name| self.program.mentions(name))
    }

    fn fields(&self, json: &str) -> Outcome {
        match (serde_json::from_str(json), &self.patterns) {
        (Ok(value), Some(patterns)) => Outcome::Answered(Answer::Fields(patterns.fields(&value, &self.places))),
        _ => Outcome::Crashed("the answer nests deeper than the limit of 128 levels, or holds a number out of range".into()),
    }
    }

    fn spawn(&self) -> Result<(Supervised<Heard>, PipeWriter)> {
        let command = self.program.command(&|word| self.places.fill(word))?;
        let gate = Gate::new(self.place.halt.clone());
        let (process, input) = Supervised::spawn(command, &self.place.supervision, gate, listen)?;
        rustix::io::ioctl_fionbio(&input, true).doing("set up", "a pipe")?;
        Ok((process, input))
    }

    fn wait(&mut self) -> Result<Segment> {
        let (stop, activity) = self.running.as_ref().expect("a call is in flight").0.wait()?;
        Ok((stop.map(|heard| self.reply(heard)), activity))
    }

    fn reply(&mut self, heard: Heard) -> Reply {
        let request = self.request.as_ref().unwrap_or(&Request::Open);
        let parsed = heard.and_then(|line| protocol::parse_reply(&line, request));
        let outcome = parsed.unwrap_or_else(|mut problem| {
            // Whatever it says next could be the answer to an earlier question.
            let log = self
                .running
                .take()
                .map(|(process, _)| actor::last_lines(&process.log.take()))
                .unwrap_or_default();
            log.iter().for_each(|line| problem += &format!("\n  stderr: {line}"));
            Outcome::Crashed(problem)
        });
        match (&self.request, outcome) {
            (Some(Request::Read(Question::Query(_))), Outcome::Answered(Answer::Output(json))) => {
                Reply::Reader(self.fields(&json))
            }
            (Some(_), outcome) => Reply::Reader(outcome),
            (None, Outcome::Failed(error)) => Reply::Writer(WriterOutcome::Failed(error.message)),
            (None, Outcome::Crashed(problem)) => Reply::Writer(WriterOutcome::Rejected(format!(
                "the application's writer broke: {problem}"
            ))),
            (None, _) => Reply::Writer(WriterOutcome::Done),
        }
    }
}

impl Actor for Process {
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment> {
        if matches!(job, Job::Reader(Request::Open) | Job::Writer(WriterJob::Open { .. })) {
            self.places = Places::new(site, self.place.number);
            if self.is_bound_to_its_case() {
                self.running = None;
            }
        }
        let line;
        (line, self.request) = match job {
            Job::Reader(request) => (protocol::reader_line(&request, &site.path), Some(request)),
            Job::Writer(job) => (protocol::writer_line(job, &site.path), None),
            Job::Inspect | Job::Reset | Job::Errand(..) => return Ok(actor::nothing()),
        };
        let (process, input) = match &mut self.running {
            Some(running) => running,
            None => self.running.insert(self.spawn()?),
        };
        process.gate.begin(site, terms);
        send(input, line.as_bytes(), &terms, &self.place.halt);
        self.wait()
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.running.iter().for_each(|(process, _)| process.release(terms));
        self.wait()
    }
}

/// Gives up silently: a process that does not read shows as dead or stuck when we wait for it.
fn send(input: &mut PipeWriter, mut bytes: &[u8], terms: &Terms, halt: &Halt) {
    let started = std::time::Instant::now();
    while !bytes.is_empty() && started.elapsed() < terms.patience && !halt.is_set() {
        match input.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                actor::await_ready(input, PollFlags::OUT);
            }
            Err(_) => return,
        }
    }
}

fn listen(output: PipeReader, ending: Ending, gate: &Gate<Heard>) {
    let mut output = BufReader::with_capacity(1 << 16, output);
    loop {
        let mut line = Vec::new();
        let length = (&mut output).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
        let heard = match length as u64 {
            0 => Err(format!("the process ended with {}", ending.wait())),
            MAX_REPLY_BYTES => Err("a reply is longer than the limit of 64 MiB".into()),
            _ => Ok(line),
        };
        let last = heard.is_err();
        if !gate.finish(heard) || last {
            return;
        }
    }
}
