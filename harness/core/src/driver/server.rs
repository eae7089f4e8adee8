//! What the drivers of servers share: `open` starts the process, `close` stops it, and each read
//! is one request.

use super::Place;
use crate::actor::Lane;
use crate::actor::{
    self, Activity, Actor, Gate, Job, Reply, Segment, Site, Stop, Supervised, Terms,
};
use crate::backend::{Patterns, Places, Program};
use crate::error::{Error, Result};
use serde_json::Value;
use staleproof_model::{Answer, ErrorKind, Outcome, Read, ReadError, Request};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

/// The field of an answer that holds its HTTP status, unless that is 200.
pub const STATUS: &str = "status";
const TOO_MANY_REQUESTS: u16 = 429;
/// A server may accept connections while its workers are still loading.
const START_SETTLE_LIMIT: Duration = Duration::from_secs(5);
/// How long one that keeps files in `{tmp}` may take to save them.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Heard {
    Ready,
    /// With the HTTP status, if there is one.
    Json(Option<u16>, Value),
    Text(u16, String),
    /// The server says that the request failed: in short, and in full.
    Failed(String, String),
    /// The conversation cannot go on.
    Broken(String),
    Ended(ExitStatus),
}

/// One running server's way of talking. Replies go to the process's gate.
pub trait Conversation {
    fn process(&self) -> &Supervised<Heard>;
    /// `fill` is for the placeholders in what is sent.
    fn send(&mut self, request: Sent, lane: Lane, fill: &dyn Fn(&str) -> String);

    /// For a server that does not say so itself.
    fn is_ready(&self) -> bool {
        false
    }
    fn ask_to_stop(&mut self);
}

/// Which of the backend file's requests to send.
pub enum Sent<'a> {
    Query(&'a str),
    Write(&'a str),
}

pub trait Dialect: Send + Sync {
    fn program(&self) -> &Program;
    /// What is wrong if it never becomes ready.
    fn silence(&self) -> &'static str;
    /// Starts the process, which says `Ready` at the gate. Adds what it chooses to `places`.
    fn start(
        self: Arc<Self>,
        places: &mut Places,
        place: &Place,
        gate: Arc<Gate<Heard>>,
    ) -> Result<Box<dyn Conversation>>;
}

pub struct ServerDriver {
    pub dialect: Arc<dyn Dialect>,
    pub patterns: Patterns,
    pub concurrent: bool,
    pub full_names: Vec<(&'static str, &'static str)>,
}

impl super::ReaderDriver for ServerDriver {
    fn capabilities(&self) -> super::Capabilities {
        super::Capabilities {
            shares_process: false,
            remembers: true,
            judged_by_copies: true,
            concurrent: self.concurrent,
        }
    }

    fn start(&self, place: Place) -> Result<Box<dyn Actor>> {
        let (dialect, patterns) = (self.dialect.clone(), self.patterns.clone());
        Ok(Box::new(Server {
            dialect,
            patterns,
            place,
            places: Places::default(),
            running: None,
            requests: [const { Request::Open }; Lane::COUNT],
            lane: Lane::Call,
        }))
    }

    fn full_names(&self) -> &[(&'static str, &'static str)] {
        &self.full_names
    }

    fn programs(&self) -> &[Program] {
        std::slice::from_ref(self.dialect.program())
    }
}

struct Server {
    dialect: Arc<dyn Dialect>,
    patterns: Patterns,
    place: Place,
    places: Places,
    running: Option<Box<dyn Conversation>>,
    /// In flight, by lane.
    requests: [Request; Lane::COUNT],
    lane: Lane,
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
    Ok((Stop::Done(Reply::Reader(outcome)), activity))
}

impl Server {
    fn request(&self) -> &Request {
        &self.requests[self.lane as usize]
    }

    fn wait(&mut self) -> Result<Segment> {
        let Some(running) = &self.running else { return Ok(actor::ended(self.lane)) };
        let (process, ready) = (running.process(), || running.is_ready().then_some(Heard::Ready));
        let starts = self.lane == Lane::Call && *self.request() == Request::Open;
        match if starts {
            process.wait_until(Some(&ready), START_SETTLE_LIMIT)
        } else {
            process.wait()
        }? {
            (Stop::Done(_) | Stop::Stuck, activity) if *self.request() == Request::Close => {
                self.running = None;
                done(Outcome::Done, activity)
            }
            (Stop::Stuck, activity) if starts && !self.place.halt.is_set() => {
                done(self.outcome(Heard::Broken(self.dialect.silence().into())), activity)
            }
            (
                Stop::Done(
                    heard @ (Heard::Json(Some(TOO_MANY_REQUESTS), _)
                    | Heard::Text(TOO_MANY_REQUESTS, _)),
                ),
                activity,
            ) if matches!(self.request(), Request::Read(_)) => {
                done(self.throttled(heard)?, activity)
            }
            (stop, activity) => {
                Ok((stop.map(|heard| Reply::Reader(self.outcome(heard))), activity))
            }
        }
    }

    /// A rate limit says nothing about the database, unless the reply gives a lock as its reason.
    fn throttled(&self, heard: Heard) -> Result<Outcome> {
        let body = match heard {
            Heard::Json(_, value) => value.to_string(),
            Heard::Text(_, text) => text,
            _ => String::new(),
        };
        match self.patterns.classify(&body) {
            ErrorKind::Other => Err(Error::Inconclusive(format!(
                "{} got status {TOO_MANY_REQUESTS}, Too Many Requests. A test makes many requests, so switch off the server's rate limit for it",
                self.request().name()
            ))),
            kind => Ok(Outcome::Failed(ReadError {
                kind,
                message: format!("status {TOO_MANY_REQUESTS}"),
            })),
        }
    }

    fn outcome(&mut self, heard: Heard) -> Outcome {
        let log =
            self.running.as_ref().map(|running| running.process().log.take()).unwrap_or_default();
        if matches!(heard, Heard::Broken(_) | Heard::Ended(_)) {
            self.running = None;
        }
        let (patterns, places) = (&self.patterns, &self.places);
        let tail = |text: &str| actor::last_lines(&patterns.steady(text, places));
        let with_log = |first: String| {
            tail(&log).iter().fold(first, |message, line| format!("{message}\n  log: {line}"))
        };
        let failure = |kind, message| Outcome::Failed(ReadError { kind, message });
        let answer = match heard {
            Heard::Ready => return Outcome::Done,
            Heard::Broken(problem) => return Outcome::Crashed(with_log(problem)),
            Heard::Ended(status) if *self.request() == Request::Open && status.code().is_some() => {
                return failure(
                    patterns.classify(&log),
                    with_log(format!("the server ended with {status} before it was ready")),
                );
            }
            Heard::Ended(status) => {
                return Outcome::Crashed(with_log(format!("the server ended with {status}")));
            }
            Heard::Failed(short, full) => {
                let first = patterns.steady(&short, places);
                return failure(patterns.classify(&format!("{full}\n{log}")), with_log(first));
            }
            Heard::Json(Some(status @ 400..), _) | Heard::Text(status @ 400.., _)
                if !matches!(self.request(), Request::Read(_)) =>
            {
                return failure(ErrorKind::Other, with_log(format!("status {status}")));
            }
            _ if !matches!(self.request(), Request::Read(_)) => return Outcome::Done,
            Heard::Json(status, value) => {
                let mut fields = patterns.fields(&value, places);
                fields.extend(
                    status
                        .filter(|status| *status != 200)
                        .map(|status| (STATUS.into(), status.to_string())),
                );
                Answer::Fields(fields)
            }
            Heard::Text(200, body) => Answer::Output(patterns.steady(&body, places)),
            Heard::Text(status, body) => {
                Answer::Output(format!("status {status}\n{}", patterns.steady(&body, places)))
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
    fn start(&mut self, job: Job, site: &Site, mut terms: Terms) -> Result<Segment> {
        self.lane = terms.lane;
        if let (Job::Settle, Some(running)) = (&job, &self.running) {
            running.process().begin(site, terms);
            return self.wait();
        }
        let Job::Reader(request) = job else { return Ok(actor::nothing()) };
        self.requests[terms.lane as usize] = request.clone();
        if request == Request::Open {
            (self.running, self.places) = (None, Places::new(site, self.place.number));
            let gate = Gate::new(self.place.halt.clone(), terms.now);
            // Starting is the slowest thing that a server does.
            gate.begin(site, Terms { patience: 2 * terms.patience, ..terms });
            self.running = Some(self.dialect.clone().start(&mut self.places, &self.place, gate)?);
            return self.wait();
        }
        if request == Request::Close && !self.dialect.program().mentions("{tmp}") {
            self.running = None;
            return done(Outcome::Done, Activity::default());
        }
        let Some(running) = &mut self.running else {
            return done(
                Outcome::Failed(ReadError {
                    kind: ErrorKind::Closed,
                    message: "the server is stopped".into(),
                }),
                Activity::default(),
            );
        };
        terms.patience = if request == Request::Close { STOP_PATIENCE } else { terms.patience };
        running.process().log.take();
        running.process().begin(site, terms);
        match &request {
            Request::Read(Read::Query(name)) => {
                running.send(Sent::Query(name), terms.lane, &|text| self.places.fill(text))
            }
            Request::Apply(name, serial) => {
                let places = self.places.clone().with_serial(*serial);
                running.send(Sent::Write(name), terms.lane, &|text| places.fill(text));
            }
            Request::Close => running.ask_to_stop(),
            _ => {
                running
                    .process()
                    .gate
                    .finish(Heard::Failed("a server has no such request".into(), String::new()));
            }
        }
        self.wait()
    }

    fn resume(&mut self, terms: Terms) -> Result<Segment> {
        self.lane = terms.lane;
        self.running.iter().for_each(|running| running.process().release(terms));
        self.wait()
    }
}
