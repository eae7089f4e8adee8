//! What the drivers of servers share: `open` starts the process, `close` stops it, and each read
//! is one request.

use crate::answers::{Patterns, STATUS};
use crate::error::{Error, Result};
use crate::process;
use crate::process::{
    Activity, Actor, Address, CasePaths, Gate, Job, Placeholders, ProcessOptions, Program, Reply,
    Segment, Stop, Supervised, TurnOptions,
};
use crate::schedule::Slot;
use serde_json::Value;
use staleproof_model::{Answer, ErrorKind, Outcome, Read, ReadError, Request};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

const TOO_MANY_REQUESTS: u16 = 429;
/// Conflict, Precondition Failed, Too Many Requests and Service Unavailable: a write may be tried again.
const CLEAN_REFUSALS: [u16; 4] = [409, 412, TOO_MANY_REQUESTS, 503];
/// A server may accept connections while its workers are still loading.
const START_SETTLE_LIMIT: Duration = Duration::from_secs(5);
/// How long one that keeps files in `{tmp}` may take to save them.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Response {
    Ready,
    /// With the HTTP status, if there is one.
    Json(Option<u16>, Value),
    Text(u16, String),
    /// The server says that the request failed: in short, and in full.
    Failed(Option<u16>, String, String),
    /// The connection ended before the reply did.
    Dropped(String),
    /// The conversation cannot go on.
    Broken(String),
    Ended(ExitStatus),
}

/// One running server's way of talking. Replies go to the process's gate.
pub trait RunningServer {
    fn process(&self) -> &Supervised<Response>;
    /// `fill` is for the placeholders in what is sent.
    fn send(&mut self, request: Sent, slot: Slot, fill: &dyn Fn(&str) -> String);

    /// For a server that does not say so itself.
    fn is_ready(&self) -> bool {
        false
    }

    /// Adds what it has come to have since its start: a port, and the values of a session.
    fn complete(&self, placeholders: Placeholders) -> Placeholders {
        placeholders
    }

    fn address(&self) -> Option<Address> {
        None
    }

    fn ask_to_stop(&mut self);
}

/// Which of the backend file's requests to send.
pub enum Sent<'a> {
    Query(&'a str),
    Write(&'a str),
}

pub trait Transport: Send + Sync {
    fn program(&self) -> &Program;
    /// What is wrong if it never becomes ready.
    fn silence(&self) -> &'static str;
    fn needs_tracing(&self) -> bool {
        false
    }
    /// Starts the process, which says `Ready` at the gate. Adds what it chooses to `placeholders`.
    fn start(
        self: Arc<Self>,
        placeholders: &mut Placeholders,
        options: &ProcessOptions,
        gate: Arc<Gate<Response>>,
    ) -> Result<Box<dyn RunningServer>>;
}

pub struct ServerDriver {
    pub transport: Arc<dyn Transport>,
    pub patterns: Patterns,
    pub concurrent: bool,
    pub instances: u8,
    pub full_names: Vec<(&'static str, &'static str)>,
}

impl super::ReaderDriver for ServerDriver {
    fn capabilities(&self) -> super::Capabilities {
        super::Capabilities {
            shares_process: false,
            is_persistent: true,
            judged_by_reference: true,
            concurrent: self.concurrent,
        }
    }

    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        let (transport, patterns) = (self.transport.clone(), self.patterns.clone());
        Ok(Box::new(Server {
            transport,
            patterns,
            options,
            placeholders: Placeholders::default(),
            running: None,
            last_log: String::new(),
            requests: [const { Request::Open }; Slot::ALL.len()],
            slot: Slot::First,
        }))
    }

    fn usual_instances(&self) -> u8 {
        self.instances
    }

    fn needs_tracing(&self) -> bool {
        self.transport.needs_tracing()
    }

    fn full_names(&self) -> &[(&'static str, &'static str)] {
        &self.full_names
    }

    fn programs(&self) -> &[Program] {
        std::slice::from_ref(self.transport.program())
    }
}

struct Server {
    transport: Arc<dyn Transport>,
    patterns: Patterns,
    options: ProcessOptions,
    placeholders: Placeholders,
    running: Option<Box<dyn RunningServer>>,
    last_log: String,
    /// In flight, by slot.
    requests: [Request; Slot::ALL.len()],
    slot: Slot,
}

/// The status of a server's answer, unless that is 200.
pub fn http_status(outcome: &Outcome) -> Option<u16> {
    match outcome {
        Outcome::Answered(Answer::Fields(fields)) => fields.get(STATUS)?.parse().ok(),
        Outcome::Answered(Answer::Output(text)) => {
            text.lines().next()?.strip_prefix("status ")?.parse().ok()
        }
        _ => None,
    }
}

fn done(outcome: Outcome, activity: Activity) -> Result<Segment> {
    Ok((Stop::Done(Reply::Outcome(outcome)), activity))
}

impl Server {
    fn request(&self) -> &Request {
        &self.requests[self.slot as usize]
    }

    fn wait(&mut self) -> Result<Segment> {
        let Some(running) = &self.running else { return Ok(process::ended(self.slot)) };
        let (process, ready) =
            (running.process(), || running.is_ready().then_some(Response::Ready));
        let starts = self.slot == Slot::First && *self.request() == Request::Open;
        match if starts {
            process.wait_until(Some(&ready), START_SETTLE_LIMIT)
        } else {
            process.wait()
        }? {
            (Stop::Done(_) | Stop::Stuck, activity) if *self.request() == Request::Close => {
                self.running = None;
                done(Outcome::Done, activity)
            }
            (Stop::Stuck, activity) if starts && !self.options.launcher.halt.is_set() => {
                done(self.outcome(Response::Broken(self.transport.silence().into())), activity)
            }
            (
                Stop::Done(
                    received @ (Response::Json(Some(TOO_MANY_REQUESTS), _)
                    | Response::Text(TOO_MANY_REQUESTS, _)),
                ),
                activity,
            ) if matches!(self.request(), Request::Read(_)) => {
                done(self.throttled(received)?, activity)
            }
            (stop, activity) => {
                Ok((stop.map(|received| Reply::Outcome(self.outcome(received))), activity))
            }
        }
    }

    /// A rate limit says nothing about the database, unless the reply gives a lock as its reason.
    fn throttled(&self, received: Response) -> Result<Outcome> {
        let body = match received {
            Response::Json(_, value) => value.to_string(),
            Response::Text(_, text) => text,
            _ => String::new(),
        };
        match self.patterns.classify(&body) {
            ErrorKind::Other => Err(Error::Inconclusive(format!(
                "{} got status {TOO_MANY_REQUESTS}, Too Many Requests. A test makes many requests, so switch off the server's rate limit for it",
                self.request().name()
            ))),
            kind => {
                Ok(Outcome::Failed(ReadError::new(kind, format!("status {TOO_MANY_REQUESTS}"))))
            }
        }
    }

    fn failed(&self, status: Option<u16>, kind: ErrorKind, message: String) -> Outcome {
        let is_refusal = matches!(self.request(), Request::NamedWrite { .. })
            && status.is_some_and(|status| CLEAN_REFUSALS.contains(&status));
        Outcome::Failed(ReadError {
            kind: if is_refusal { ErrorKind::Refused } else { kind },
            message,
            status,
        })
    }

    fn outcome(&mut self, received: Response) -> Outcome {
        let log =
            self.running.as_ref().map(|running| running.process().log.take()).unwrap_or_default();
        self.last_log.clone_from(&log);
        if let (Some(running), Request::Open) = (&self.running, self.request()) {
            self.placeholders = running.complete(self.placeholders.clone());
        }
        let is_alive = self.running.as_ref().is_some_and(|it| !it.process().child.has_ended());
        let received = match received {
            // Some servers log an exception and hang up, where others reply with 500.
            Response::Dropped(problem)
                if is_alive && self.patterns.classify(&log) == ErrorKind::Busy =>
            {
                Response::Failed(None, problem, String::new())
            }
            other => other,
        };
        if matches!(received, Response::Dropped(_) | Response::Broken(_) | Response::Ended(_)) {
            self.running = None;
        }
        let (patterns, placeholders) = (&self.patterns, &self.placeholders);
        let tail = |text: &str| process::last_lines(&patterns.steady(text, placeholders));
        let with_log = |first: String| {
            tail(&log).iter().fold(first, |message, line| format!("{message}\n  log: {line}"))
        };
        let failure = |kind, message| Outcome::Failed(ReadError::new(kind, message));
        let answer = match received {
            Response::Ready => return Outcome::Done,
            Response::Dropped(problem) | Response::Broken(problem) => {
                return Outcome::Crashed(with_log(problem));
            }
            Response::Ended(status)
                if *self.request() == Request::Open && status.code().is_some() =>
            {
                return failure(
                    patterns.classify(&log),
                    with_log(format!("the server ended with {status} before it was ready")),
                );
            }
            Response::Ended(status) => {
                return Outcome::Crashed(with_log(format!("the server ended with {status}")));
            }
            Response::Failed(status, short, full) => {
                let message = with_log(patterns.steady(&short, placeholders));
                return self.failed(status, patterns.classify(&format!("{full}\n{log}")), message);
            }
            Response::Json(Some(status @ 400..), body)
                if !matches!(self.request(), Request::Read(_)) =>
            {
                let kind = patterns.classify(&body.to_string());
                return self.failed(Some(status), kind, with_log(format!("status {status}")));
            }
            Response::Text(status @ 400.., body) if !matches!(self.request(), Request::Read(_)) => {
                return self.failed(
                    Some(status),
                    patterns.classify(&body),
                    with_log(format!("status {status}")),
                );
            }
            _ if !matches!(self.request(), Request::Read(_) | Request::NamedWrite { .. }) => {
                return Outcome::Done;
            }
            Response::Json(status, value) => {
                let mut fields = patterns.fields(&value, placeholders);
                fields.extend(
                    status
                        .filter(|status| *status != 200)
                        .map(|status| (STATUS.into(), status.to_string())),
                );
                Answer::Fields(fields)
            }
            Response::Text(200, body) => Answer::Output(patterns.steady(&body, placeholders)),
            Response::Text(status, body) => {
                Answer::Output(format!("status {status}\n{}", patterns.steady(&body, placeholders)))
            }
        };
        let reported = match &answer {
            Answer::Fields(fields) => {
                fields.values().find_map(|text| Some((patterns.classify_answer(text)?, text)))
            }
            Answer::Output(text) => patterns.classify_answer(text).map(|kind| (kind, text)),
            _ => None,
        };
        match reported {
            Some((kind, text)) => failure(kind, crate::text::excerpt(text, 300)),
            None => Outcome::Answered(answer),
        }
    }
}

impl Actor for Server {
    fn start(
        &mut self,
        job: Job,
        paths: &CasePaths,
        mut turn_options: TurnOptions,
    ) -> Result<Segment> {
        self.slot = turn_options.slot;
        if let (Job::Settle, Some(running)) = (&job, &self.running) {
            running.process().begin(paths, turn_options);
            return self.wait();
        }
        let Job::Request(request) = job else { return Ok(process::nothing()) };
        self.requests[turn_options.slot as usize] = request.clone();
        if request == Request::Open {
            (self.running, self.placeholders) =
                (None, Placeholders::new(paths, self.options.number));
            let gate = self.options.launcher.gate(turn_options.now);
            // Starting is the slowest thing that a server does.
            gate.begin(paths, TurnOptions { timeout: 2 * turn_options.timeout, ..turn_options });
            self.running =
                Some(self.transport.clone().start(&mut self.placeholders, &self.options, gate)?);
            return self.wait();
        }
        if request == Request::Close && !self.transport.program().mentions("{tmp}") {
            self.running = None;
            return done(Outcome::Done, Activity::default());
        }
        let Some(running) = &mut self.running else {
            return done(
                Outcome::Failed(ReadError::new(ErrorKind::Closed, "the server is stopped")),
                Activity::default(),
            );
        };
        turn_options.timeout =
            if request == Request::Close { STOP_TIMEOUT } else { turn_options.timeout };
        running.process().log.take();
        running.process().begin(paths, turn_options);
        match &request {
            Request::Read(Read::Query(name)) => {
                running.send(Sent::Query(name), turn_options.slot, &|text| {
                    self.placeholders.fill(text)
                })
            }
            Request::NamedWrite { name, serial } => {
                let placeholders = self.placeholders.clone().with_serial(*serial);
                running.send(Sent::Write(name), turn_options.slot, &|text| placeholders.fill(text));
            }
            Request::Close => running.ask_to_stop(),
            _ => {
                running.process().gate.finish(Response::Failed(
                    None,
                    "a server has no such request".into(),
                    String::new(),
                ));
            }
        }
        self.wait()
    }

    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment> {
        self.slot = turn_options.slot;
        if let Some(running) = &self.running {
            running.process().release(turn_options);
        }
        self.wait()
    }

    fn address(&self) -> Option<Address> {
        self.running.as_ref()?.address()
    }

    fn last_log(&mut self) -> Vec<String> {
        self.last_log.extend(self.running.as_ref().map(|running| running.process().log.take()));
        process::last_lines(&self.patterns.steady(&self.last_log, &self.placeholders))
    }
}
