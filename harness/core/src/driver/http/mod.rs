//! The driver for servers that speak HTTP on 127.0.0.1 or ::1.

mod call;
mod client;
mod session;

pub use call::usual_content_type;
pub use client::{local_path, new_cookies, send_once};

use super::server::{Response, RunningServer, Sent, ServerDriver, Transport};
use super::{Described, Keys};
use crate::error::Result;
use crate::process::{Address, Exit, Gate, Placeholders, ProcessOptions, Program, Supervised};
use crate::schedule::Slot;
use crate::text::excerpt;
use call::Call;
use client::{Client, Reply};
use serde::Deserialize;
use session::{Login, Session};
use staleproof_intercept::{LOOPBACKS, MovedPort, Port};
use staleproof_model::ReadKind;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub const KEY: &str = "http";

/// How long a server that listens on a port of the system's choice may take to open a fixed one.
const FIXED_PORT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    serve: Vec<String>,
    http: Vec<toml::Value>,
    concurrent: Option<bool>,
    port: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

pub fn describe(keys: &Keys) -> Described {
    let Table { serve, http, concurrent, port, headers } = keys.parse()?;
    let mut program = keys.server(&serve, concurrent)?;
    program.takes_port = program.mentions("{port}");
    let call = |value, writes| Call::of(value, writes)?.with_headers(&headers);
    let calls = http
        .into_iter()
        .map(|value| call(value, false))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let full_names = super::queries(KEY, calls.iter().map(Call::full_name))?;
    let names = super::queries(KEY, calls.iter().map(Call::name))?;
    let writes =
        keys.writes.iter().map(|(name, value)| Ok((name.clone(), call(value.clone(), true)?)));
    let transport = Arc::new(Http {
        program,
        queries: names.iter().copied().zip(calls).collect(),
        writes: writes.collect::<std::result::Result<_, String>>()?,
        logins: Login::parse_all(keys.logins, &headers).map_err(|it| format!("[[login]]: {it}"))?,
        usual_port: port.map_or_else(OnceLock::new, OnceLock::from),
    });
    Ok((
        Arc::new(ServerDriver {
            transport,
            patterns: keys.patterns.clone(),
            concurrent: concurrent != Some(false),
            instances: 1,
            full_names: full_names.into_iter().zip(names.clone()).collect(),
        }),
        names.into_iter().map(ReadKind::Query).collect(),
    ))
}

struct Http {
    program: Program,
    queries: BTreeMap<&'static str, Call>,
    writes: BTreeMap<String, Call>,
    logins: Vec<Login>,
    /// Which of the ports that it asks for is spoken to: the given one, or else the first to listen.
    usual_port: OnceLock<u16>,
}

impl Transport for Http {
    fn program(&self) -> &Program {
        &self.program
    }

    fn silence(&self) -> &'static str {
        if self.needs_tracing() {
            "the server did not listen on a TCP port in time; check `serve` and any `port`, or raise `timeout`. With `network = true`, it must ask for a fixed port"
        } else {
            "the server did not accept a connection on 127.0.0.1:{port} or [::1]:{port} in time; check `serve`, or raise `timeout`"
        }
    }

    fn needs_tracing(&self) -> bool {
        !self.program.takes_port
    }

    fn start(
        self: Arc<Self>,
        placeholders: &mut Placeholders,
        options: &ProcessOptions,
        gate: Arc<Gate<Response>>,
    ) -> Result<Box<dyn RunningServer>> {
        let logins = self.logins.iter().map(|login| &login.call);
        let calls = self.queries.values().chain(self.writes.values()).chain(logins);
        *placeholders = placeholders.clone().with_secrets(calls.flat_map(Call::secrets));
        if let (Some(port), false) = (self.usual_port.get(), self.program.takes_port) {
            options.launcher.divert(*port);
        }
        let listen = move |output, exit: Exit, gate: &Gate<Response>| {
            // Without its output the server can still be tested.
            let _ = exit.log.follow(output);
            gate.finish_all(Response::Ended(exit.wait()));
        };
        let (process, input) = options.launcher.start(&self.program, placeholders, gate, listen)?;
        if let Some(port) = &process.port {
            *placeholders = placeholders.clone().with_port(port.number);
        }
        Ok(Box::new(Running {
            http: self,
            process,
            _input: input,
            placeholders: placeholders.clone(),
            first_bound: Cell::new(None),
            address: OnceCell::new(),
            session: Arc::default(),
        }))
    }
}

struct Running {
    http: Arc<Http>,
    process: Supervised<Response>,
    /// Some servers stop at the end of their input.
    _input: std::io::PipeWriter,
    placeholders: Placeholders,
    first_bound: Cell<Option<Instant>>,
    /// Where it has accepted a connection.
    address: OnceCell<Address>,
    /// As the logins left it. What later replies set, such as a message for the next page, is not
    /// kept, since a fresh server on the same state would not be sent it.
    session: Arc<OnceLock<Session>>,
}

impl Running {
    /// The ports on which it may be serving by now.
    fn ports(&self) -> Vec<MovedPort> {
        if let Some(Port { number, .. }) = self.process.port {
            return vec![MovedPort { usual: number, actual: number }];
        }
        let mut ports = self.process.child.sockets().map(|it| it.moved_ports()).unwrap_or_default();
        if let Some(usual) = self.http.usual_port.get() {
            ports.retain(|port| port.usual == *usual);
        } else if !ports.is_empty() {
            let first_bound = self.first_bound.get().unwrap_or_else(Instant::now);
            self.first_bound.set(Some(first_bound));
            ports.retain(|port| port.usual != 0 || first_bound.elapsed() > FIXED_PORT_PATIENCE);
        }
        ports
    }

    fn find_address(&self) -> Option<Address> {
        self.ports().into_iter().find_map(|port| {
            let mut addresses = LOOPBACKS.iter().map(|host| SocketAddr::new(*host, port.actual));
            let actual = addresses.find(|address| TcpStream::connect(address).is_ok())?;
            Some(Address { actual, usual_port: port.usual })
        })
    }

    /// The thread ends with the server at the latest.
    fn in_background(&self, slot: Slot, work: impl FnOnce() -> Response + Send + 'static) {
        let gate = self.process.gate.clone();
        if let Err(error) = self.process.child.companions().spawn(move || gate.offer(slot, work()))
        {
            let broken = Response::Broken(format!("cannot start a thread: {error}"));
            self.process.gate.offer(slot, broken);
        }
    }
}

impl RunningServer for Running {
    fn process(&self) -> &Supervised<Response> {
        &self.process
    }

    fn send(&mut self, request: Sent, slot: Slot, fill: &dyn Fn(&str) -> String) {
        let Some(mut session) = self.session.get().cloned() else {
            let failed = Response::Failed(None, "the login has failed".into(), String::new());
            return self.process.gate.offer(slot, failed);
        };
        let (call, is_read) = match request {
            Sent::Query(name) => (&self.http.queries[name], true),
            Sent::Write(name) => (&self.http.writes[name], false),
        };
        let request = session.request(call, fill).map_err(ureq::Error::from);
        // The page after a write takes any message that the session holds for it.
        let follows = is_read || !self.http.logins.is_empty();
        self.in_background(slot, move || {
            match request.and_then(|request| session.client.exchange(request, follows)) {
                Ok(replies) if is_read => response(&replies[replies.len() - 1]),
                Ok(replies) => response(deciding_reply(&replies)),
                Err(ureq::Error::BodyExceedsLimit(_)) => {
                    Response::Broken("a reply is longer than the limit of 64 MiB".into())
                }
                Err(error) => Response::Dropped(format!("the server gave no whole reply: {error}")),
            }
        });
    }

    fn is_ready(&self) -> bool {
        if self.address.get().is_some() {
            return self.http.logins.is_empty();
        }
        let Some(address) = self.find_address() else { return false };
        self.address.get_or_init(|| address);
        self.http.usual_port.get_or_init(|| address.usual_port);
        let client = Client::new(address.actual, address.usual_port);
        let mut session = Session::new(client, self.http.program.secrets.clone());
        if self.http.logins.is_empty() {
            self.session.get_or_init(|| session);
            return true;
        }
        let (http, kept) = (self.http.clone(), self.session.clone());
        let placeholders = self.placeholders.clone().with_port(address.actual.port());
        self.in_background(Slot::First, move || {
            let response = session.log_in(&http.logins, &|text| placeholders.fill(text));
            if let Response::Ready = response {
                kept.get_or_init(|| session);
            }
            response
        });
        false
    }

    fn complete(&self, mut placeholders: Placeholders) -> Placeholders {
        if let Some(address) = self.address.get() {
            placeholders = placeholders.with_port(address.actual.port());
        }
        placeholders.with_secrets(self.session.get().into_iter().flat_map(Session::tokens))
    }

    fn address(&self) -> Option<Address> {
        self.address.get().copied()
    }

    fn ask_to_stop(&mut self) {
        self.process.child.terminate();
    }
}

/// The reply of the handler that took the request, as opposed to the page that it leads to.
fn deciding_reply(replies: &[Reply]) -> &Reply {
    replies.iter().find(|reply| !client::asks_to_repeat(reply)).unwrap_or(&replies[0])
}

fn response(reply: &Reply) -> Response {
    let (status, text) = (reply.status().as_u16(), reply.body());
    if reply.status().is_server_error() {
        // A page about the error begins with markup, and names its cause further on.
        let gist = if text.trim_start().starts_with('<') { None } else { text.lines().next() };
        let short = format!("status {status} {}", excerpt(gist.unwrap_or_default(), 200));
        return Response::Failed(Some(status), short.trim_end().into(), text.clone());
    }
    match serde_json::from_str(text) {
        Ok(value) => Response::Json(Some(status), value),
        Err(_) => Response::Text(status, session::without_form_tokens(text)),
    }
}
