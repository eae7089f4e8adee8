//! The named values in a recorded request, and that request as a backend file gives it.

use super::exchange::Exchange;
use crate::init::credentials::{is_credential, is_token_in_path, split_scheme};
use percent_encoding::percent_decode_str;
use regex::Regex;
use staleproof_core::driver::usual_content_type;
use staleproof_core::text::pattern;
use std::ops::Range;
use std::sync::LazyLock;
use toml::{Table, Value};
use ureq::http::header::CONTENT_TYPE;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Url,
    Body,
    Header,
}

pub struct Field {
    pub place: Place,
    pub name: String,
    /// Decoded.
    pub value: String,
    /// Of its encoded form.
    span: Range<usize>,
}

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[?&])([^?&=]+)=([^&]*)"));
/// A string that is a member's value, or the first in a member's list.
static MEMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""([^"\\]+)"\s*:\s*\[?\s*"((?:[^"\\]|\\.)*)""#));
static NUMBER_MEMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([^"\\]+)"\s*:\s*(\d+)"#));
static PART: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s); name="([^"]+)"(?:\r\n[^\r\n]+)*\r\n\r\n(.*?)\r\n--"#));
/// What a client sends by itself, or the driver does.
static USUAL_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "^(host|cookie|referer|user-agent|accept-(language|charset)|cache-control|pragma|dnt|te|priority|upgrade-insecure-requests|http2-settings|keep-alive|proxy-.*|sec-.*)$",
    )
});

fn url_decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into()
}

fn json_decoded(text: &str) -> String {
    serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| text.into())
}

fn found(place: Place, text: &str, form: &Regex, decode: fn(&str) -> String) -> Vec<Field> {
    let field = |found: regex::Captures| {
        let span = found.get(2)?.range();
        Some(Field { place, name: decode(&found[1]), value: decode(&found[2]), span })
    };
    form.captures_iter(text).filter_map(field).collect()
}

fn in_url(exchange: &Exchange) -> Vec<Field> {
    let (mut fields, mut previous, mut start) = (Vec::new(), "", 0);
    for part in exchange.bare_path().split('/') {
        if is_token_in_path(previous, part) {
            let (name, span) = ("path token".into(), start..start + part.len());
            fields.push(Field { place: Place::Url, name, value: part.into(), span });
        }
        (previous, start) = (part, start + part.len() + 1);
    }
    let query = exchange.bare_path().len();
    for field in found(Place::Url, &exchange.path[query..], &PARAMETER, url_decoded) {
        fields.push(Field { span: query + field.span.start..query + field.span.end, ..field });
    }
    fields
}

/// Its strings, and those of its numbers that are credentials.
fn in_json(body: &str) -> Vec<Field> {
    let mut fields = found(Place::Body, body, &NUMBER_MEMBER, json_decoded);
    fields.retain(|field| is_credential(&field.name, &field.value));
    fields.extend(found(Place::Body, body, &MEMBER, json_decoded));
    fields.sort_by_key(|field| field.span.start);
    fields
}

fn in_body(exchange: &Exchange) -> Vec<Field> {
    let body = exchange.body.as_deref().unwrap_or_default();
    let kind = exchange.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    if kind.is_some_and(|kind| kind.starts_with("multipart/")) {
        found(Place::Body, body, &PART, str::to_owned)
    } else if usual_content_type(body).contains("json") {
        in_json(body)
    } else {
        found(Place::Body, body, &PARAMETER, url_decoded)
    }
}

/// Those that a server may depend on, each with its one field.
fn headers(exchange: &Exchange) -> Vec<(&str, Field)> {
    let body = exchange.body.as_deref().unwrap_or_default();
    let mut headers = Vec::new();
    for (name, text) in &exchange.headers {
        let (name, Ok(text)) = (name.as_str(), text.to_str()) else { continue };
        let is_usual = match name {
            "accept" => text == "*/*" || text.starts_with("text/html"),
            "content-type" => body.is_empty() || text == usual_content_type(body),
            "origin" => exchange.is_safe(),
            _ => USUAL_HEADER.is_match(name),
        };
        if !is_usual {
            let (scheme, value) = split_scheme(name, text);
            let span = scheme.len()..text.len();
            headers.push((
                text,
                Field { place: Place::Header, name: name.into(), value: value.into(), span },
            ));
        }
    }
    headers
}

pub fn fields(exchange: &Exchange) -> Vec<Field> {
    let in_headers = headers(exchange).into_iter().map(|(_, field)| field);
    in_url(exchange).into_iter().chain(in_body(exchange)).chain(in_headers).collect()
}

/// `stand_in` gives the text for each field that is not to stay as it is. `host` is the proxy's.
pub fn call(
    exchange: &Exchange,
    host: &str,
    stand_in: &mut dyn FnMut(&Field) -> Option<String>,
) -> Table {
    let port = host.rsplit(':').next().unwrap_or_default();
    let mut rewritten = |text: &str, fields: &[Field]| {
        let (mut new, mut end) = (String::new(), 0);
        for field in fields {
            if let Some(stand_in) = stand_in(field) {
                new.extend([&text[end..field.span.start], &stand_in]);
                end = field.span.end;
            }
        }
        new += &text[end..];
        let hosts = [host.to_owned(), format!("localhost:{port}")];
        hosts.iter().fold(new, |text, host| text.replace(host, "127.0.0.1:{port}"))
    };
    let mut call = Table::new();
    call.insert("method".into(), exchange.method.as_str().into());
    call.insert("path".into(), rewritten(&exchange.path, &in_url(exchange)).into());
    if let Some(body) = exchange.body.as_deref().filter(|body| !body.is_empty()) {
        call.insert("body".into(), rewritten(body, &in_body(exchange)).into());
    }
    let header =
        |(text, field): (&str, Field)| (field.name.clone(), rewritten(text, &[field]).into());
    let headers: Table = headers(exchange).into_iter().map(header).collect();
    if !headers.is_empty() {
        call.insert("headers".into(), headers.into());
    }
    call
}

/// A plain GET is given by its path alone.
pub fn shortest(mut call: Table) -> Value {
    if call.len() == 2 && call["method"].as_str() == Some("GET") {
        return call.remove("path").expect("every call has a path");
    }
    call.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(path: &str, kind: &str, body: &str) -> Vec<String> {
        let request = ureq::http::Request::post(path).header(CONTENT_TYPE, kind).body(body.into());
        let exchange =
            Exchange::new(&request.unwrap(), Default::default(), Default::default(), b"");
        in_url(&exchange).into_iter().chain(in_body(&exchange)).map(|field| field.value).collect()
    }

    #[test]
    fn a_value_is_found_after_any_path_and_after_a_parts_own_headers() {
        assert_eq!(values("/s/dGVzdA==?token=abc", "text/plain", ""), ["abc"]);
        let part = "--x\r\nContent-Disposition: form-data; name=\"password\"\r\nContent-Length: 3\r\n\r\nabc\r\n--x--";
        assert_eq!(values("/", "multipart/form-data; boundary=x", part), ["abc"]);
    }
}
