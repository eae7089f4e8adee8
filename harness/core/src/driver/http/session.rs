//! The `[[login]]` requests, and the cookies and captured values that they leave.

use super::call::{Call, Request};
use super::client::{Client, Reply};
use crate::driver::server::Response;
use crate::redact::secrets::{self, Secrets};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A shorter value, such as a user's id, may well be data too.
const MIN_TOKEN_LENGTH: usize = 8;
const PLACEHOLDERS: [&str; 7] = ["db", "dir", "tmp", "out", "port", "n", "text"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LoginTable {
    http: toml::Value,
    #[serde(default)]
    capture: BTreeMap<String, String>,
}

pub struct Login {
    pub call: Call,
    captures: BTreeMap<String, Source>,
}

/// Where a captured value comes from.
enum Source {
    Pointer(String),
    /// Its first group, or else its whole match.
    Pattern(Regex),
    Cookie(String),
    Header(String),
}

impl Source {
    fn parse(text: &str) -> Result<Source, regex::Error> {
        Ok(if let Some(name) = text.strip_prefix("cookie:") {
            Source::Cookie(name.trim().into())
        } else if let Some(name) = text.strip_prefix("header:") {
            Source::Header(name.trim().into())
        } else if text.starts_with('/') && !text.contains('(') {
            Source::Pointer(text.into())
        } else {
            Source::Pattern(Regex::new(text)?)
        })
    }

    fn find(&self, reply: &Reply, client: &Client) -> Option<String> {
        match self {
            Source::Pointer(pointer) => {
                match serde_json::from_str::<Value>(reply.body()).ok()?.pointer(pointer)? {
                    Value::String(text) => Some(text.clone()),
                    Value::Null => None,
                    other => Some(other.to_string()),
                }
            }
            Source::Pattern(pattern) => {
                let found = pattern.captures(reply.body())?;
                Some(found.get(1).or(found.get(0))?.as_str().into())
            }
            Source::Cookie(wanted) => {
                let (_, value) = client.cookies().find(|(name, _)| name == wanted)?;
                Some(percent_decode_str(value).decode_utf8_lossy().into())
            }
            Source::Header(name) => Some(reply.headers().get(name)?.to_str().ok()?.into()),
        }
    }
}

impl Login {
    /// Of the `common` headers, a request gets those that need no value from it or a later one.
    pub fn parse_all(
        tables: &[toml::Value],
        common: &BTreeMap<String, String>,
    ) -> Result<Vec<Login>, String> {
        let (mut logins, mut common) = (Vec::new(), common.clone());
        for table in tables.iter().rev() {
            let LoginTable { http, capture } =
                table.clone().try_into().map_err(|it: toml::de::Error| it.message().to_owned())?;
            let mut captures = BTreeMap::new();
            for (name, text) in capture {
                let is_word = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
                if name.is_empty() || !is_word || PLACEHOLDERS.contains(&&*name) {
                    return Err(format!("{name:?} cannot name a capture; choose a plain word"));
                }
                let source = Source::parse(&text).map_err(|it| format!("`{name}`: {it}"))?;
                common.retain(|_, value| !value.contains(&format!("{{{name}}}")));
                captures.insert(name, source);
            }
            logins.push(Login { call: Call::of(http, false)?.with_headers(&common)?, captures });
        }
        logins.reverse();
        Ok(logins)
    }
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    secrets: Secrets,
    captured: BTreeMap<String, String>,
}

impl Session {
    pub fn new(client: Client, secrets: Secrets) -> Self {
        Session { client, secrets, captured: BTreeMap::new() }
    }

    /// `fill` is for the placeholders that belong to the case.
    pub fn request(
        &self,
        call: &Call,
        fill: &dyn Fn(&str) -> String,
    ) -> ureq::http::Result<Request> {
        call.request(self.client.server, &|text, encode| {
            let mut text = fill(text);
            for (name, value) in &self.captured {
                text = text.replace(&format!("{{{name}}}"), &encode(value));
            }
            self.secrets.fill(&text, encode)
        })
    }

    pub fn log_in(&mut self, logins: &[Login], fill: &dyn Fn(&str) -> String) -> Response {
        for (login, number) in logins.iter().zip(1..) {
            let name = format!("[[login]] number {number}, {},", login.call.name());
            let request = self.request(&login.call, fill).map_err(ureq::Error::from);
            let replies = match request.and_then(|request| self.client.exchange(request, true)) {
                Ok(replies) => replies,
                Err(error) => {
                    return Response::Broken(format!("{name} got no whole reply: {error}"));
                }
            };
            let first = super::deciding_reply(&replies);
            let status = first.status().as_u16();
            let failed = |problem| Response::Failed(Some(status), problem, first.body().clone());
            if status >= 400 {
                return failed(format!("{name} got status {status}; check its `http`"));
            }
            for (captured, source) in &login.captures {
                let Some(value) = replies.iter().find_map(|it| source.find(it, &self.client))
                else {
                    return failed(format!(
                        "{name} got status {status} and a reply with no `{captured}`; check its `http` and its `capture`"
                    ));
                };
                self.captured.insert(captured.clone(), value);
            }
        }
        self.tokens().for_each(|token| secrets::remember_session_value(&token));
        Response::Ready
    }

    /// The values that are no part of an answer.
    pub fn tokens(&self) -> impl Iterator<Item = String> {
        let cookies = self.client.cookies().map(|(_, value)| value);
        let values = cookies.chain(self.captured.values().map(|value| &**value));
        values
            .filter(|value| value.len() >= MIN_TOKEN_LENGTH)
            .flat_map(|value| [value.into(), percent_decode_str(value).decode_utf8_lossy().into()])
    }
}

/// A page may have a new CSRF token and nonce each time that it is served.
pub fn without_form_tokens(page: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:[\w-]*(?:csrf|xsrf|authenticity|verificationtoken|nonce)[\w-]*|\b_token)";
        let link = r#"["']?(?:\s*[:=]\s*|[^<>]{0,80}?\b(?:value|content)=)["']?"#;
        Regex::new(&format!(r"(?i)({name}{link})[\w+/=.:$%-]{{16,}}")).expect("a valid pattern")
    });
    let hide = |found: &Captures| format!("{}{}", &found[1], crate::redact::query::HIDDEN);
    TOKEN.replace_all(page, hide).into()
}
