//! The line protocol, from both ends.

use super::in_process::LocalReader;
use crate::error::{Doing, Result};
use crate::process::WriterJob;
use crate::reader::Backend;
use crate::text::excerpt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use staleproof_model::{Answer, Change, ErrorKind, Found, Outcome, Read, ReadError, Request};
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Message {
    Open { path: PathBuf },
    Count,
    Get { ids: Vec<String> },
    Scan,
    Nearest { vector: Vec<f32>, k: usize },
    Query { name: String },
    Apply { name: String, n: usize },
    Close,
    Write,
    Reuse,
    Commit { changes: Vec<Change> },
}

impl Message {
    fn line(&self) -> String {
        serde_json::to_string(self).expect("scratch paths are UTF-8") + "\n"
    }
}

/// The number of the call that a reply belongs to.
pub fn call_of(line: &[u8]) -> std::result::Result<u64, String> {
    #[derive(Deserialize)]
    struct Numbered {
        call: u64,
    }
    let start = String::from_utf8_lossy(&line[..line.len().min(1000)]);
    let problem = |_| {
        format!(
            "with `concurrent`, each line must be a reply that repeats its request's \"call\": `{}`",
            excerpt(start.trim_end(), 200)
        )
    };
    serde_json::from_slice::<Numbered>(line).map(|reply| reply.call).map_err(problem)
}

pub fn reader_line(request: &Request, path: &Path, call: Option<u64>) -> String {
    let message = match request.clone() {
        Request::Open => Message::Open { path: path.into() },
        Request::Close => Message::Close,
        Request::ForbiddenWrite => Message::Write,
        Request::UseAfterClose => Message::Reuse,
        Request::Read(Read::Get(ids)) => Message::Get { ids },
        Request::Read(Read::Scan) => Message::Scan,
        Request::Read(Read::Nearest { vector, k }) => Message::Nearest { vector, k },
        Request::Read(Read::Query(name)) => Message::Query { name: name.into() },
        Request::NamedWrite { name, serial } => Message::Apply { name, n: serial },
        Request::Read(_) => Message::Count,
    };
    let line = message.line();
    call.map_or(line.clone(), |call| format!("{{\"call\":{call},{}", &line[1..]))
}

/// An application's writer only opens, commits and closes.
pub fn writer_line(job: WriterJob, path: &Path) -> String {
    match job {
        WriterJob::Open { .. } => Message::Open { path: path.into() }.line(),
        WriterJob::Commit { changes, .. } => Message::Commit { changes }.line(),
        _ => Message::Close.line(),
    }
}

/// Reads the reply to `request`. The error says how the line breaks the protocol.
pub fn parse_reply(line: &[u8], request: &Request) -> std::result::Result<Outcome, String> {
    let broken = |problem: &str| {
        let start = String::from_utf8_lossy(&line[..line.len().min(1000)]);
        let size = crate::text::oversize(line.len()).map(|size| format!("\n{size}"));
        format!("{problem}: `{}`{}", excerpt(start.trim_end(), 200), size.unwrap_or_default())
    };
    let fields: std::collections::BTreeMap<String, &RawValue> = serde_json::from_slice(line)
        .map_err(|_| {
            broken("stdout is for replies only, so log to stderr; this line is not a JSON object")
        })?;
    let field = |name: &str| fields.get(name).map(|value| value.get());
    if let Some(kind) = field("error").filter(|kind| *kind != "null") {
        let kind: ErrorKind = serde_json::from_str(kind)
            .map_err(|_| broken("\"error\" must be refused, busy, closed or other"))?;
        let message: Option<String> =
            field("message").and_then(|text| serde_json::from_str(text).ok());
        return Ok(Outcome::Failed(ReadError::new(kind, message.unwrap_or_default())));
    }
    let value = field("ok").ok_or_else(|| broken("a reply needs \"ok\" or \"error\""))?;
    let answer = match request {
        Request::Read(Read::Count) => serde_json::from_str(value)
            .map(Answer::Count)
            .map_err(|_| broken("a count must be a whole number")),
        // The adapter's driver picks it apart.
        Request::Read(Read::Query(_)) | Request::NamedWrite { .. } => {
            Ok(Answer::Output(value.into()))
        }
        Request::Read(read) => {
            let needs_distance = matches!(read, Read::Nearest { .. });
            let complete = |row: &Found| row.distance.is_some() || !needs_distance;
            let rows = serde_json::from_str::<Vec<Found>>(value).ok();
            rows.filter(|rows| rows.iter().all(complete)).map(Answer::Rows).ok_or_else(|| {
                broken("rows must be a list of objects with a string id, a string text and, for nearest, a distance")
            })
        }
        _ => return Ok(Outcome::Done),
    };
    answer.map(Outcome::Answered)
}

/// Serves an in-process backend over the protocol until the input ends.
pub fn serve(
    backend: std::sync::Arc<dyn Backend>,
    input: impl BufRead,
    mut output: impl Write,
) -> Result<()> {
    let mut reader = LocalReader::new(backend);
    let mut database = PathBuf::new();
    for line in input.lines() {
        let request = match serde_json::from_str(&line.doing("read", "stdin")?)
            .doing("parse", "a request")?
        {
            Message::Open { path } => {
                database = path;
                Request::Open
            }
            Message::Count => Request::Read(Read::Count),
            Message::Get { ids } => Request::Read(Read::Get(ids)),
            Message::Scan => Request::Read(Read::Scan),
            Message::Nearest { vector, k } => Request::Read(Read::Nearest { vector, k }),
            Message::Query { .. } => {
                return Err(crate::Error::Usage("a built-in backend has no named query".into()));
            }
            Message::Close => Request::Close,
            Message::Apply { name, n } => Request::NamedWrite { name, serial: n },
            Message::Write | Message::Commit { .. } => Request::ForbiddenWrite,
            Message::Reuse => Request::UseAfterClose,
        };
        let reply = match reader.answer(&request, &database) {
            Outcome::Answered(Answer::Count(count)) => json!({ "ok": count }),
            Outcome::Answered(Answer::Output(reply)) => json!({ "ok": reply }),
            Outcome::Answered(answer) => json!({ "ok": answer.rows().collect::<Vec<_>>() }),
            Outcome::Failed(error) => json!({ "error": error.kind, "message": error.message }),
            _ => json!({ "ok": null }),
        };
        let line = reply.to_string() + "\n";
        output.write_all(line.as_bytes()).and_then(|()| output.flush()).doing("write", "stdout")?;
    }
    Ok(())
}
