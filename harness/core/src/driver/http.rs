//! The driver for servers that speak HTTP on 127.0.0.1 or ::1.

use super::ports::{LOOPBACKS, Port};
use super::server::{Response, RunningServer, Sent, ServerDriver, Transport};
use super::{Described, Keys};
use crate::error::{Error, Result};
use crate::process::{
    Exit, Gate, MAX_REPLY_BYTES, Placeholders, ProcessOptions, Program, Supervised,
};
use crate::redact::query;
use crate::schedule::Slot;
use crate::text::excerpt;
use serde::Deserialize;
use staleproof_model::ReadKind;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use ureq::http;

pub const KEY: &str = "http";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    serve: Vec<String>,
    http: Vec<toml::Value>,
    concurrent: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    method: Option<String>,
    path: String,
    body: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

impl Call {
    /// From a path, or a table. With no `method`, one that has a body or `writes` is a POST.
    fn of(value: toml::Value, writes: bool) -> std::result::Result<Call, String> {
        let mut call: Call = match value {
            toml::Value::String(path) => Call { path, ..Call::default() },
            table => table
                .try_into()
                .map_err(|error: toml::de::Error| format!("`http`: {}", error.message()))?,
        };
        let usual = if writes || call.body.is_some() { "POST" } else { "GET" };
        call.method = Some(call.method.map_or(usual.into(), |method| method.to_uppercase()));
        if !call.path.starts_with('/') {
            return Err(format!("`http` takes paths that begin with a slash, not {:?}", call.path));
        }
        call.request((LOOPBACKS[0], 1).into(), &str::to_owned).map_err(|error| {
            format!("`http`: {:?}: {error}", query::without_secrets(&call.path))
        })?;
        Ok(call)
    }

    /// What a server's log or reply may repeat, and no output may show.
    fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for (_, value) in
            query::parameters(&self.path).filter(|(name, value)| query::is_secret(name, value))
        {
            secrets.push(value.into());
            secrets.push(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into());
        }
        for (_, value) in self.headers.iter().filter(|(name, _)| query::is_secret_name(name)) {
            // The credentials follow the name of their scheme or cookie.
            secrets
                .extend(value.split([' ', '=', ';']).skip(1).chain([&**value]).map(String::from));
        }
        secrets
    }

    fn request(
        &self,
        server: SocketAddr,
        fill: &dyn Fn(&str) -> String,
    ) -> http::Result<http::Request<String>> {
        // What a browser's address bar would escape.
        const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
            .add(b' ')
            .add(b'"')
            .add(b'<')
            .add(b'>')
            .add(b'`')
            .add(b'{')
            .add(b'}');
        let (path, body) = (fill(&self.path), self.body.as_deref().map(fill).unwrap_or_default());
        let url =
            format!("http://{server}{}", percent_encoding::utf8_percent_encode(&path, ESCAPED));
        let mut request =
            http::Request::builder().method(self.method.as_deref().unwrap_or_default()).uri(url);
        if !body.is_empty()
            && !self.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"))
        {
            let is_json = body.trim_start().starts_with(['{', '[']);
            request = request.header(
                "content-type",
                if is_json { "application/json" } else { "application/x-www-form-urlencoded" },
            );
        }
        self.headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, fill(value)))
            .body(body)
    }
}

pub fn describe(keys: &Keys) -> Described {
    let Table { serve, http, concurrent } = keys.parse()?;
    let program = keys.concurrent_program(&serve, concurrent)?;
    if !program.mentions("{port}") {
        return Err("`serve` or `env` must tell the server its port, as {port}".into());
    }
    let calls = http
        .into_iter()
        .map(|value| Call::of(value, false))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let names = |path: fn(&str) -> String| {
        let name = |call: &Call| {
            format!("{} {}", call.method.as_deref().unwrap_or_default(), path(&call.path))
        };
        super::queries(KEY, calls.iter().map(name))
    };
    let (full_names, names) = (names(str::to_owned)?, names(query::without_secrets)?);
    let writes =
        keys.writes.iter().map(|(name, value)| Ok((name.clone(), Call::of(value.clone(), true)?)));
    let writes = writes.collect::<std::result::Result<_, String>>()?;
    let transport =
        Arc::new(Http { program, queries: names.iter().copied().zip(calls).collect(), writes });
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
}

impl Transport for Http {
    fn program(&self) -> &Program {
        &self.program
    }

    fn silence(&self) -> &'static str {
        "the server did not accept a connection on 127.0.0.1:{port} or [::1]:{port} in time; check `serve`, or raise `timeout`"
    }

    fn start(
        self: Arc<Self>,
        placeholders: &mut Placeholders,
        options: &ProcessOptions,
        gate: Arc<Gate<Response>>,
    ) -> Result<Box<dyn RunningServer>> {
        let port = Port::reserve()
            .ok_or_else(|| Error::Inconclusive("no port is free on 127.0.0.1".into()))?;
        let secrets = self.queries.values().chain(self.writes.values()).flat_map(Call::secrets);
        *placeholders = placeholders.clone().with_port(port.number).with_secrets(secrets);
        let listen = move |output, exit: Exit, gate: &Gate<Response>| {
            // Without its output the server can still be tested.
            let _ = exit.log.follow(output);
            gate.finish_all(Response::Ended(exit.wait()));
        };
        let (process, input) = options.launcher.start(&self.program, placeholders, gate, listen)?;
        let address = Cell::new((LOOPBACKS[0], port.number).into());
        Ok(Box::new(Running { http: self, process, _input: input, address, port }))
    }
}

struct Running {
    http: Arc<Http>,
    process: Supervised<Response>,
    /// Some servers stop at the end of their input.
    _input: std::io::PipeWriter,
    /// Where it has accepted a connection.
    address: Cell<SocketAddr>,
    /// Last, so that it is free only once the process is gone.
    port: Port,
}

impl RunningServer for Running {
    fn process(&self) -> &Supervised<Response> {
        &self.process
    }

    fn send(&mut self, request: Sent, slot: Slot, fill: &dyn Fn(&str) -> String) {
        let call = match request {
            Sent::Query(name) => &self.http.queries[name],
            Sent::Write(name) => &self.http.writes[name],
        };
        let (request, gate) = (call.request(self.address.get(), fill), self.process.gate.clone());
        // It ends with the server at the latest.
        let sent = self.process.child.companions().spawn(move || {
            let received = request.map_err(ureq::Error::from).and_then(exchange);
            gate.offer(
                slot,
                received.unwrap_or_else(|error| match error {
                    ureq::Error::BodyExceedsLimit(_) => {
                        Response::Broken("a reply is longer than the limit of 64 MiB".into())
                    }
                    error => Response::Broken(format!("the server gave no whole reply: {error}")),
                }),
            );
        });
        if let Err(error) = sent {
            self.process
                .gate
                .offer(slot, Response::Broken(format!("cannot start a thread: {error}")));
        }
    }

    fn is_ready(&self) -> bool {
        for host in LOOPBACKS {
            let address = SocketAddr::new(host, self.port.number);
            if TcpStream::connect(address).is_ok() {
                self.address.set(address);
                return true;
            }
        }
        false
    }

    fn ask_to_stop(&mut self) {
        self.process.child.terminate();
    }
}

/// A redirection is an answer like any other, and no proxy is ever asked.
fn exchange(request: http::Request<String>) -> std::result::Result<Response, ureq::Error> {
    let settings =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = settings.allow_non_standard_methods(true).build().new_agent();
    let mut response = if request.body().is_empty() && request.method().is_safe() {
        agent.run(request.map(drop))
    } else {
        agent.run(request)
    }?;
    let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
    let (status, text) = (
        response.status(),
        String::from_utf8(body)
            .unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string()),
    );
    Ok(match serde_json::from_str(&text) {
        _ if status.is_server_error() => {
            // A page about the error begins with markup, and names its cause further on.
            let gist = if text.trim_start().starts_with('<') {
                ""
            } else {
                text.lines().next().unwrap_or_default()
            };
            Response::Failed(
                Some(status.as_u16()),
                format!("status {} {}", status.as_u16(), excerpt(gist, 200)).trim_end().into(),
                text,
            )
        }
        Ok(value) => Response::Json(Some(status.as_u16()), value),
        Err(_) => Response::Text(status.as_u16(), text),
    })
}
