//! One recorded request with its reply, and the route that it belongs to.

use super::wire::Request;
use crate::init::credentials::is_token_in_path;
use regex::Regex;
use staleproof_core::other_files::OtherFiles;
use staleproof_core::text::pattern;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use ureq::http::header::{CONTENT_TYPE, COOKIE};
use ureq::http::{HeaderMap, Method, StatusCode};

pub struct Exchange {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    /// `None` if it is not text.
    pub body: Option<String>,
    pub status: u16,
    pub reply_headers: HeaderMap,
    /// Empty for a static file.
    pub reply: String,
    /// The usual paths of the databases that it wrote to.
    pub written: BTreeSet<PathBuf>,
    /// For the first write of each route.
    pub state_before: Option<Arc<OtherFiles>>,
}

static STATIC_TYPE: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(image|font|audio|video)/|css|javascript|wasm|font|manifest"));
static STATIC_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.(ico|map|css|m?js|png|jpe?g|gif|svg|woff2?|ttf)(\?|$)"));
/// A number, or a long word with a digit in it.
static ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\d+|[\w-]{8,}\d[\w-]*|[\w-]*\d[\w-]{8,})$"));
/// Where one path serves many operations, the body names the operation.
static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:^|[&?"])(?:operationName|_?method|action|op|command|cmd)(?:=|"\s*:\s*")([\w./-]{1,40})|"query"\s*:\s*"\s*((?:mutation|query)?[\s{]*\w{1,40})"#,
    )
});

impl Exchange {
    pub fn new(
        request: &Request,
        status: StatusCode,
        reply_headers: HeaderMap,
        reply: &[u8],
    ) -> Self {
        let mut exchange = Exchange {
            method: request.method().clone(),
            path: request.uri().path_and_query().map_or("/", |path| path.as_str()).into(),
            headers: request.headers().clone(),
            body: String::from_utf8(request.body().clone())
                .ok()
                .filter(|text| !text.contains('\0')),
            status: status.as_u16(),
            reply_headers,
            reply: String::new(),
            written: BTreeSet::new(),
            state_before: None,
        };
        if !exchange.is_static() {
            exchange.reply = String::from_utf8_lossy(reply).into();
        }
        exchange
    }

    pub fn is_safe(&self) -> bool {
        self.method.is_safe()
    }

    pub fn is_static(&self) -> bool {
        let kind = self.reply_headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        self.is_safe()
            && (STATIC_TYPE.is_match(kind.unwrap_or_default()) || STATIC_NAME.is_match(&self.path))
    }

    pub fn bare_path(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    /// Each name with its value.
    pub fn sent_cookies(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='))
    }
}

/// The same for requests that differ only in their ids and values.
pub fn route(exchange: &Exchange) -> String {
    route_of(exchange.method.as_str(), &exchange.path, exchange.body.as_deref().unwrap_or_default())
}

/// For a request as a backend file gives it.
pub fn route_of_call(call: &toml::Value) -> String {
    let text = |key| call.get(key).and_then(toml::Value::as_str);
    let path = call.as_str().or(text("path")).unwrap_or_default();
    route_of(text("method").unwrap_or("GET"), path, text("body").unwrap_or_default())
}

fn route_of(method: &str, path: &str, body: &str) -> String {
    let (mut parts, mut previous) = (Vec::new(), "");
    for part in path.split('?').next().unwrap_or_default().split('/') {
        let varies = ID.is_match(part) || is_token_in_path(previous, part) || part.starts_with('{');
        parts.push(if varies { "ID" } else { part });
        previous = part;
    }
    let (mut route, texts) = (format!("{method} {}", parts.join("/")), [path, body]);
    if let Some(found) = texts.iter().find_map(|text| OPERATION.captures(text)) {
        let words = found.iter().skip(1).flatten().flat_map(|it| it.as_str().split(['{', ' ']));
        route.extend(words.filter(|word| !word.is_empty()).map(|word| format!(" {word}")));
    }
    route
}
