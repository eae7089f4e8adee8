//! The driver for Model Context Protocol servers on stdio.

use super::server::{Response, RunningServer, Sent, ServerDriver, Transport};
use super::{Described, Keys};
use crate::error::{Doing, Result};
use crate::process::{
    Exit, Gate, MAX_REPLY_BYTES, Placeholders, ProcessOptions, Program, Supervised,
};
use crate::schedule::Slot;
use crate::text::excerpt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, mpsc};

pub const KEY: &str = "mcp";

/// A server may answer with an earlier one. Calling a tool is the same in all of them.
const VERSION: &str = "2025-11-25";
/// This one has no `initialize`. Each request names the version instead.
const STATELESS_VERSION: &str = "2026-07-28";
const INITIALIZE: u64 = 0;
const DISCOVER: u64 = 2;
const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    serve: Vec<String>,
    mcp: Vec<Call>,
    concurrent: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { tool = \"status\", arguments = {} }")]
struct Call {
    tool: Option<String>,
    /// Any other request, such as `resources/read`.
    method: Option<String>,
    #[serde(default, alias = "params")]
    arguments: Map<String, Value>,
}

impl Call {
    fn name(&self) -> std::result::Result<String, String> {
        self.tool
            .clone()
            .xor(self.method.clone())
            .ok_or("each call in `mcp` needs either `tool` or `method`".into())
    }
}

pub fn describe(keys: &Keys) -> Described {
    let Table { serve, mcp, concurrent } = keys.parse()?;
    let writes: BTreeMap<_, Call> = keys.parse_writes()?;
    writes.values().try_for_each(|call| call.name().map(drop))?;
    let names = mcp.iter().map(Call::name).collect::<std::result::Result<Vec<_>, _>>()?;
    let names = super::queries(KEY, names.into_iter())?;
    let queries = names.iter().copied().zip(mcp).collect();
    let transport = Arc::new(Mcp { program: keys.server(&serve, concurrent)?, queries, writes });
    Ok((
        Arc::new(ServerDriver {
            // Each of the user's editors and agents starts its own.
            instances: 2,
            transport,
            patterns: keys.patterns.clone(),
            concurrent: concurrent == Some(true),
            full_names: Vec::new(),
        }),
        names.into_iter().map(ReadKind::Query).collect(),
    ))
}

struct Mcp {
    program: Program,
    queries: BTreeMap<&'static str, Call>,
    writes: BTreeMap<String, Call>,
}

/// A message for the server, or `None` to end its input.
type Outgoing = Sender<Option<Value>>;

impl Transport for Mcp {
    fn program(&self) -> &Program {
        &self.program
    }

    fn silence(&self) -> &'static str {
        "the server did not answer `initialize` on stdout in time; check `serve`, or raise `timeout`"
    }

    fn start(
        self: Arc<Self>,
        placeholders: &mut Placeholders,
        options: &ProcessOptions,
        gate: Arc<Gate<Response>>,
    ) -> Result<Box<dyn RunningServer>> {
        let (outgoing, queue) = mpsc::channel();
        let replies = outgoing.clone();
        let (ready, written) = mpsc::channel();
        let is_stateless = Arc::new(AtomicBool::new(false));
        let listener =
            Listener { outgoing: replies, is_stateless: is_stateless.clone(), refusal: None };
        let listen = move |output, exit, gate: &Gate<Response>| {
            listener.listen(output, &exit, gate, &written)
        };
        let (process, input) = options.launcher.start(&self.program, placeholders, gate, listen)?;
        process
            .child
            .companions()
            .spawn(move || speak(input, &queue, &ready))
            .doing("start", "a thread")?;
        // An older server may not survive any other first request, while a newer one must refuse this.
        let params =
            json!({ "protocolVersion": VERSION, "capabilities": {}, "clientInfo": client() });
        send(&outgoing, json!({ "id": INITIALIZE, "method": "initialize", "params": params }));
        Ok(Box::new(Running { mcp: self, process, outgoing, is_stateless, last_id: DISCOVER }))
    }
}

fn client() -> Value {
    json!({ "name": "staleproof", "version": env!("CARGO_PKG_VERSION") })
}

/// Adds what each request must carry where there is no `initialize`.
fn with_version(mut params: Value) -> Value {
    let mut meta = params["_meta"].as_object().cloned().unwrap_or_default();
    let ours = [
        ("protocolVersion", STATELESS_VERSION.into()),
        ("clientCapabilities", json!({})),
        ("clientInfo", client()),
    ];
    for (name, value) in ours {
        meta.entry(format!("io.modelcontextprotocol/{name}")).or_insert(value);
    }
    params["_meta"] = meta.into();
    params
}

/// A server that has gone shows as ended.
fn send(outgoing: &Outgoing, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = outgoing.send(Some(message));
}

/// On a thread of its own, since a server that does not read would block it.
fn speak(mut input: PipeWriter, queue: &mpsc::Receiver<Option<Value>>, notified: &Sender<()>) {
    while let Ok(Some(message)) = queue.recv() {
        let _ = input.write_all(format!("{message}\n").as_bytes());
        if message.get("id").is_none() {
            let _ = notified.send(());
        }
    }
}

struct Listener {
    outgoing: Outgoing,
    is_stateless: Arc<AtomicBool>,
    /// The error with which the server answered `initialize`.
    refusal: Option<String>,
}

impl Listener {
    fn listen(
        mut self,
        output: PipeReader,
        exit: &Exit,
        gate: &Gate<Response>,
        notified: &mpsc::Receiver<()>,
    ) {
        let mut output = BufReader::with_capacity(1 << 16, output);
        loop {
            let mut line = Vec::new();
            let last =
                match (&mut output).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).unwrap_or(0)
                    as u64
                {
                    0 => Some(Response::Ended(exit.wait())),
                    MAX_REPLY_BYTES => {
                        Some(Response::Broken("a reply is longer than the limit of 64 MiB".into()))
                    }
                    _ => None,
                };
            if let Some(last) = last {
                return gate.finish_all(last);
            }
            let messages = match serde_json::from_slice(&line) {
                Ok(Value::Array(batch)) => batch,
                Ok(message @ Value::Object(_)) => vec![message],
                // The specification forbids it, but many servers log to stdout.
                _ => {
                    exit.log.add(&line);
                    continue;
                }
            };
            for message in &messages {
                let Some(received) = self.hear(message) else { continue };
                let id = message["id"].as_u64();
                if matches!(received, Response::Ready) && id == Some(INITIALIZE) {
                    // Whatever the server does once it is initialised is then part of the same call.
                    let _ = notified.recv();
                }
                if !gate.finish_in(Slot::of_id(id.unwrap_or_default()), received) {
                    return;
                }
            }
        }
    }

    /// Answers the server's own requests, and passes over its notifications.
    fn hear(&mut self, message: &Value) -> Option<Response> {
        let (id, outgoing) = (message.get("id")?, &self.outgoing);
        if let Some(method) = message.get("method") {
            // We declare no capability, so a ping is all that it may ask.
            send(
                outgoing,
                if method == "ping" {
                    json!({ "id": id, "result": {} })
                } else {
                    json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } })
                },
            );
            return None;
        }
        let (result, error) =
            (message.get("result"), message.get("error").filter(|error| !error.is_null()));
        let failed = |short: &Value, full: &Value| {
            let short = short.as_str().map_or(short.to_string(), Into::into);
            Response::Failed(
                None,
                excerpt(short.lines().next().unwrap_or_default(), 300),
                full.to_string(),
            )
        };
        Some(match (result, error) {
            (_, Some(error)) if *id == INITIALIZE => {
                self.refusal = Some(excerpt(&error.to_string(), 300));
                send(
                    outgoing,
                    json!({ "id": DISCOVER, "method": "server/discover", "params": with_version(json!({})) }),
                );
                return None;
            }
            _ if *id == DISCOVER => self.discovered(&message["result"]["supportedVersions"]),
            (_, Some(error)) => failed(&error["message"], error),
            (None, None) => return None,
            (Some(_), None) if *id == INITIALIZE => {
                send(outgoing, json!({ "method": "notifications/initialized" }));
                Response::Ready
            }
            (Some(result), None) if result["isError"] == true => {
                failed(&result["content"][0]["text"], result)
            }
            (Some(result), None) if result["resultType"] == "input_required" => {
                failed(&"the server asks for input, which the harness cannot give".into(), result)
            }
            (Some(result), None) => Response::Json(None, result.clone()),
        })
    }

    fn discovered(&self, versions: &Value) -> Response {
        if versions.as_array().is_some_and(|all| all.iter().any(|it| it == STATELESS_VERSION)) {
            self.is_stateless.store(true, Ordering::Relaxed);
            return Response::Ready;
        }
        Response::Broken(format!(
            "the server does not offer MCP {STATELESS_VERSION}, and refused `initialize`: {}",
            self.refusal.as_deref().unwrap_or_default()
        ))
    }
}

struct Running {
    mcp: Arc<Mcp>,
    process: Supervised<Response>,
    outgoing: Outgoing,
    is_stateless: Arc<AtomicBool>,
    last_id: u64,
}

impl RunningServer for Running {
    fn process(&self) -> &Supervised<Response> {
        &self.process
    }

    fn send(&mut self, request: Sent, slot: Slot, fill: &dyn Fn(&str) -> String) {
        let call = match request {
            Sent::Query(name) => &self.mcp.queries[name],
            Sent::Write(name) => &self.mcp.writes[name],
        };
        self.last_id += 1;
        let fill = |text: &str| self.mcp.program.secrets.fill(&fill(text), str::to_owned);
        let arguments = filled(&call.arguments.clone().into(), &fill);
        let (method, params) = match &call.method {
            Some(method) => (&**method, arguments),
            None => ("tools/call", json!({ "name": call.tool, "arguments": arguments })),
        };
        let params =
            if self.is_stateless.load(Ordering::Relaxed) { with_version(params) } else { params };
        send(
            &self.outgoing,
            json!({ "id": slot.id(self.last_id), "method": method, "params": params }),
        );
    }

    fn ask_to_stop(&mut self) {
        let _ = self.outgoing.send(None);
    }
}

/// `"{n}"` by itself becomes a number.
fn filled(value: &Value, fill: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) if text == "{n}" => {
            fill(text).parse::<u64>().map_or_else(|_| value.clone(), Into::into)
        }
        Value::String(text) => fill(text).into(),
        Value::Array(all) => all.iter().map(|value| filled(value, fill)).collect(),
        Value::Object(all) => {
            all.iter().map(|(key, value)| (key.clone(), filled(value, fill))).collect()
        }
        other => other.clone(),
    }
}
