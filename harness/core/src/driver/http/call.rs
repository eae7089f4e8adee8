//! One request as the backend file gives it.

use crate::redact::query;
use crate::redact::secrets::{json_encoded, url_encoded};
use serde::Deserialize;
use staleproof_intercept::LOOPBACKS;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use ureq::http;

pub type Request = http::Request<String>;
/// Replaces the placeholders in a text. The second argument encodes a value for its place.
pub type Fill<'a> = &'a dyn Fn(&str, fn(&str) -> String) -> String;

const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    method: Option<String>,
    path: String,
    body: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

/// The type that a body is sent with, unless a header names one.
pub fn usual_content_type(body: &str) -> &'static str {
    if body.trim_start().starts_with(['{', '[']) { "application/json" } else { FORM }
}

/// `path` may hold what a browser's address bar would escape.
pub fn url(server: SocketAddr, path: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'<')
        .add(b'>')
        .add(b'`')
        .add(b'{')
        .add(b'}');
    format!("http://{server}{}", percent_encoding::utf8_percent_encode(path, ESCAPED))
}

impl Call {
    /// From a path, or a table. With no `method`, one that has a body or `writes` is a POST.
    pub fn of(value: toml::Value, writes: bool) -> Result<Call, String> {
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
        call.check().map(|()| call)
    }

    fn check(&self) -> Result<(), String> {
        match self.request((LOOPBACKS[0], 1).into(), &|text, _| text.into()) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("`http`: {:?}: {error}", query::without_secrets(&self.path))),
        }
    }

    /// Its own headers come first.
    pub fn with_headers(mut self, common: &BTreeMap<String, String>) -> Result<Call, String> {
        for (name, value) in common {
            if self.header(name).is_none() {
                self.headers.insert(name.clone(), value.clone());
            }
        }
        self.check().map(|()| self)
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// With its secrets.
    pub fn full_name(&self) -> String {
        format!("{} {}", self.method.as_deref().unwrap_or_default(), self.path)
    }

    pub fn name(&self) -> String {
        query::without_secrets(&self.full_name())
    }

    /// What a server's log or reply may repeat, and no output may show.
    pub fn secrets(&self) -> Vec<String> {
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

    pub fn request(&self, server: SocketAddr, fill: Fill) -> http::Result<Request> {
        let body = self.body.as_deref().unwrap_or_default();
        let content_type = self.header("content-type").unwrap_or(usual_content_type(body));
        let encode: fn(&str) -> String = match content_type {
            kind if kind.contains("json") => json_encoded,
            kind if kind.starts_with(FORM) => url_encoded,
            _ => str::to_owned,
        };
        let mut request = http::Request::builder()
            .method(self.method.as_deref().unwrap_or_default())
            .uri(url(server, &fill(&self.path, url_encoded)));
        if !body.is_empty() && self.header("content-type").is_none() {
            request = request.header("content-type", content_type);
        }
        for (name, value) in &self.headers {
            request = request.header(name, fill(value, str::to_owned));
        }
        request.body(fill(body, encode))
    }
}
