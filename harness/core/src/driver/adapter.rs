//! The child-process driver: a reader, or the application's writer, that speaks the protocol.

use super::{Capabilities, Described, Keys, ReaderDriver, protocol};
use crate::answers::Patterns;
use crate::error::{Doing, Result};
use crate::halt::Halt;
use crate::process;
use crate::process::{
    Actor, CasePaths, Exit, Gate, Job, MAX_REPLY_BYTES, Placeholders, ProcessOptions, Program,
    Reply, Segment, Supervised, TurnOptions, WriterJob,
};
use crate::schedule::Slot;
use crate::workload::WriterOutcome;
use rustix::event::PollFlags;
use serde::{Deserialize, Serialize};
use staleproof_model::{Answer, Outcome, Read as Question, ReadKind, Request};
use std::io::{BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use strum::{Display, IntoStaticStr, VariantArray};

pub const KEY: &str = "command";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    command: Vec<String>,
    #[serde(default)]
    reads: Vec<Op>,
    #[serde(default)]
    queries: Vec<String>,
    concurrent: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
enum Op {
    Count,
    Get,
    Scan,
    Nearest,
}

pub fn describe(keys: &Keys) -> Described {
    let Table { command, reads, queries, concurrent } = keys.parse()?;
    if reads.is_empty() && queries.is_empty() {
        let ops: Vec<_> = Op::VARIANTS.iter().map(Op::to_string).collect();
        return Err(format!("[reader] needs `queries`, or `reads` with any of {}", ops.join(", ")));
    }
    let kinds = [ReadKind::Count, ReadKind::Get, ReadKind::Scan, ReadKind::Nearest];
    let has_queries = !queries.is_empty();
    let queries = super::queries("queries", queries.into_iter())?.into_iter().map(ReadKind::Query);
    let reads = reads.iter().map(|op| kinds[*op as usize]).chain(queries).collect();
    Ok((
        Arc::new(Adapter {
            program: keys.concurrent_program(&command, concurrent)?.sent_path(),
            patterns: keys.patterns.clone(),
            has_queries,
            concurrent: concurrent == Some(true),
        }),
        reads,
    ))
}

struct Adapter {
    program: Program,
    patterns: Patterns,
    has_queries: bool,
    concurrent: bool,
}

impl ReaderDriver for Adapter {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            shares_process: false,
            is_persistent: true,
            judged_by_reference: self.has_queries,
            concurrent: self.concurrent,
        }
    }

    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        let process =
            AdapterProcess::new(self.program.clone(), Some(self.patterns.clone()), options);
        Ok(Box::new(AdapterProcess { serial: self.concurrent.then_some(0), ..process }))
    }

    fn outlives_cases(&self) -> bool {
        !self.program.depends_on_path()
    }

    fn programs(&self) -> &[Program] {
        std::slice::from_ref(&self.program)
    }
}

/// A line, or why there will be no more.
type Response = std::result::Result<Vec<u8>, String>;

pub struct AdapterProcess {
    program: Program,
    /// A writer has none.
    patterns: Option<Patterns>,
    placeholders: Placeholders,
    options: ProcessOptions,
    /// Started on demand, and again after a crash.
    running: Option<(Supervised<Response>, PipeWriter)>,
    /// The request in flight in each slot. For a writer it is `None`.
    requests: [Option<Request>; Slot::ALL.len()],
    /// How many have been sent, if they carry numbers.
    serial: Option<u64>,
    /// A second request that was taken back, to be sent again at its next turn.
    withheld: Vec<u8>,
}

impl AdapterProcess {
    pub fn new(mut program: Program, patterns: Option<Patterns>, options: ProcessOptions) -> Self {
        // Our packages then claim stdout as they load, before the reader can print.
        program.environment.insert("STALEPROOF_ADAPTER".into(), "1".into());
        AdapterProcess {
            program,
            patterns,
            placeholders: Placeholders::default(),
            options,
            running: None,
            requests: Default::default(),
            serial: None,
            withheld: Vec::new(),
        }
    }

    fn fields(&self, json: &str) -> Outcome {
        match (serde_json::from_str(json), &self.patterns) {
        (Ok(value), Some(patterns)) => Outcome::Answered(Answer::Fields(patterns.fields(&value, &self.placeholders))),
        _ => Outcome::Crashed("the answer nests deeper than the limit of 128 levels, or holds a number out of range".into()),
    }
    }

    fn spawn(
        &self,
        paths: &CasePaths,
        turn_options: TurnOptions,
    ) -> Result<(Supervised<Response>, PipeWriter)> {
        let (gate, is_numbered) =
            (self.options.launcher.gate(turn_options.now), self.serial.is_some());
        gate.begin(paths, turn_options);
        let listen =
            move |output, exit, gate: &Gate<Response>| listen(output, exit, gate, is_numbered);
        let (process, input) =
            self.options.launcher.start(&self.program, &self.placeholders, gate, listen)?;
        rustix::io::ioctl_fionbio(&input, true).doing("set up", "a pipe")?;
        Ok((process, input))
    }

    fn wait(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        let Some((process, input)) = &self.running else {
            return Ok(process::ended(turn_options.slot));
        };
        let (stop, activity) = process.wait()?;
        // A write is meant to run at the first call's next yield.
        let request = &self.requests[turn_options.slot as usize];
        if matches!(stop, process::Stop::Blocked)
            && !matches!(request, Some(Request::NamedWrite { .. }))
        {
            self.withheld = take_back(input).unwrap_or_default();
        }
        let stop = stop.map(|received| self.reply(received, turn_options.slot));
        // Threads that it leaves behind would work in the background of later cases.
        if (activity.watches || activity.now.is_some())
            && !turn_options.stays_open
            && matches!(stop, process::Stop::Done(_))
        {
            self.running = None;
        }
        Ok((stop, activity))
    }

    fn reply(&mut self, received: Response, slot: Slot) -> Reply {
        let request = self.requests[slot as usize].as_ref().unwrap_or(&Request::Open);
        let parsed = received.and_then(|line| protocol::parse_reply(&line, request));
        let outcome = parsed.unwrap_or_else(|mut problem| {
            // Whatever it says next could be the answer to an earlier question.
            let log = self
                .running
                .take()
                .map(|(process, _)| process::last_lines(&process.log.take()))
                .unwrap_or_default();
            for line in log.iter() {
                problem += &format!("\n  stderr: {line}");
            }
            Outcome::Crashed(problem)
        });
        match (&self.requests[slot as usize], outcome) {
            (
                Some(Request::Read(Question::Query(_)) | Request::NamedWrite { .. }),
                Outcome::Answered(Answer::Output(json)),
            ) => Reply::Outcome(self.fields(&json)),
            (Some(_), outcome) => Reply::Outcome(outcome),
            (None, Outcome::Failed(error)) => {
                Reply::Writer(WriterOutcome::Failed(crate::text::shortened(&error.message)))
            }
            (None, Outcome::Crashed(problem)) => Reply::Writer(WriterOutcome::Rejected(format!(
                "the application's writer broke: {problem}"
            ))),
            (None, _) => Reply::Writer(WriterOutcome::Done),
        }
    }
}

impl Actor for AdapterProcess {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment> {
        if matches!(job, Job::Request(Request::Open) | Job::Writer(WriterJob::Open { .. })) {
            self.placeholders = Placeholders::new(paths, self.options.number);
            if self.program.depends_on_path() || turn_options.now.is_some() {
                self.running = None;
            }
        }
        self.serial = self.serial.map(|serial| serial + 1);
        let line;
        (line, self.requests[turn_options.slot as usize]) = match job {
            Job::Request(request) => (
                protocol::reader_line(
                    &request,
                    &paths.path,
                    self.serial.map(|serial| turn_options.slot.id(serial)),
                ),
                Some(request),
            ),
            Job::Writer(job) => (protocol::writer_line(job, &paths.path), None),
            Job::Settle if self.running.is_some() => (String::new(), None),
            Job::Settle | Job::Inspect | Job::Reset => {
                return Ok(process::nothing());
            }
        };
        let (_, input) = match &mut self.running {
            Some(running) => {
                running.0.begin(paths, turn_options);
                running
            }
            None => self.running.insert(self.spawn(paths, turn_options)?),
        };
        send(input, line.as_bytes(), &turn_options, &self.options.launcher.halt);
        self.wait(turn_options)
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        if let Some((process, input)) = &mut self.running {
            process.release(turn_options);
            if turn_options.slot == Slot::Second {
                send(
                    input,
                    &std::mem::take(&mut self.withheld),
                    &turn_options,
                    &self.options.launcher.halt,
                );
            }
        }
        self.wait(turn_options)
    }
}

/// Gives up silently: a process that does not read shows as dead or stuck when we wait for it.
fn send(input: &mut PipeWriter, mut bytes: &[u8], turn_options: &TurnOptions, halt: &Halt) {
    let started = std::time::Instant::now();
    while !bytes.is_empty() && started.elapsed() < turn_options.timeout && !halt.is_set() {
        match input.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                process::await_ready(input, PollFlags::OUT);
            }
            Err(_) => return,
        }
    }
}

/// What the process has not read. An event loop that is paused in the first call would otherwise
/// take up the second at a moment of its own choosing, which no replay could repeat.
fn take_back(input: &PipeWriter) -> std::io::Result<Vec<u8>> {
    let mut unread = vec![0; rustix::io::ioctl_fionread(input)? as usize];
    std::fs::File::open(format!("/proc/self/fd/{}", input.as_raw_fd()))?.read_exact(&mut unread)?;
    Ok(unread)
}

fn listen(output: PipeReader, exit: Exit, gate: &Gate<Response>, is_numbered: bool) {
    let mut output = BufReader::with_capacity(1 << 16, output);
    loop {
        let mut line = Vec::new();
        let length = (&mut output).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
        let received = match length as u64 {
            0 => Err(format!("the process ended with {}", exit.wait())),
            MAX_REPLY_BYTES => Err("a reply is longer than the limit of 64 MiB".into()),
            _ => Ok(line),
        };
        let slot = match &received {
            Ok(line) if is_numbered => protocol::call_of(line).map(Slot::of_id),
            other => other.as_ref().map(|_| Slot::First).map_err(Clone::clone),
        };
        match slot {
            Ok(slot) if gate.finish_in(slot, received) => {}
            Ok(_) => return,
            Err(problem) => return gate.finish_all(Err(problem)),
        }
    }
}
