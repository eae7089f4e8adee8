//! The server's side of HTTP/1.1, as far as the proxy needs it. Each connection carries one request.

use std::io::{self, BufRead, Read, Write};
use ureq::http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use ureq::http::{self, HeaderMap, StatusCode};

const MAX_HEAD_BYTES: u64 = 256 << 10;
const MAX_HEADERS: usize = 200;
const MAX_BODY_BYTES: u64 = 64 << 20;

pub type Request = http::Request<Vec<u8>>;

/// Up to and with the empty line.
pub fn read_head(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut input) = (Vec::new(), input.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if input.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// With no body yet.
pub fn parse_head(head: &[u8]) -> io::Result<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head).map_err(io::Error::other)?;
    let mut request = http::Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default());
    for header in parsed.headers {
        request = request.header(header.name, header.value);
    }
    request.body(Vec::new()).map_err(io::Error::other)
}

/// Also removes the headers that describe how the body came.
pub fn read_body(
    request: &mut Request,
    input: &mut impl BufRead,
    mut client: impl Write,
) -> io::Result<()> {
    let headers = request.headers_mut();
    if headers.remove(EXPECT).is_some() {
        client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let length = headers.remove(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    if headers.remove(TRANSFER_ENCODING).is_none() {
        return append(request.body_mut(), input, length.unwrap_or(0));
    }
    loop {
        let mut line = Vec::new();
        input.take(MAX_HEAD_BYTES).read_until(b'\n', &mut line)?;
        let Ok(httparse::Status::Complete((_, length))) = httparse::parse_chunk_size(&line) else {
            return Err(io::Error::other("a chunk has no size"));
        };
        append(request.body_mut(), input, length)?;
        input.skip_until(b'\n')?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn append(body: &mut Vec<u8>, input: &mut impl Read, length: u64) -> io::Result<()> {
    if length.saturating_add(body.len() as u64) > MAX_BODY_BYTES {
        return Err(io::Error::other("the body is longer than the limit of 64 MiB"));
    }
    let start = body.len();
    body.resize(start + length as usize, 0);
    input.read_exact(&mut body[start..])
}

/// The body ends with the connection, unless the headers give its length.
pub fn write_head(
    mut client: impl Write,
    status: StatusCode,
    headers: &HeaderMap,
) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {status}\r\nconnection: close\r\n").into_bytes();
    for (name, value) in headers {
        if ![CONNECTION, TRANSFER_ENCODING].contains(name) && name != "keep-alive" {
            head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    client.write_all(&head)
}
