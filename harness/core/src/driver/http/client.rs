//! Sends requests to one server, with its cookies, and follows its redirects to itself.

use super::call::{Request, url};
use crate::process::MAX_REPLY_BYTES;
use cookie::Cookie;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use ureq::http::header::{CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE};
use ureq::http::{self, HeaderMap, Method, StatusCode, Uri};

const MAX_REDIRECTS: usize = 10;

pub type Reply = http::Response<String>;

#[derive(Clone)]
pub struct Client {
    pub server: SocketAddr,
    /// The port that the server asked for, and may name in a redirect.
    pub usual_port: u16,
    /// By path and name.
    cookies: BTreeMap<(String, String), String>,
}

/// It follows no redirect, and never asks a proxy.
pub fn send_once(
    request: http::Request<Vec<u8>>,
) -> Result<http::Response<ureq::Body>, ureq::Error> {
    let settings =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = settings.allow_non_standard_methods(true).build().new_agent();
    if request.body().is_empty() && request.method().is_safe() {
        agent.run(request.map(drop))
    } else {
        agent.run(request)
    }
}

/// Whether it is a redirect that keeps the request's method and body.
pub fn asks_to_repeat(reply: &Reply) -> bool {
    [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&reply.status())
}

/// Those that a reply sets, and not those that it removes.
pub fn new_cookies(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'static>> {
    named_cookies(headers).filter(|cookie| !is_removal(cookie))
}

fn named_cookies(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'static>> {
    let lines = headers.get_all(SET_COOKIE).into_iter();
    lines.filter_map(|line| Cookie::parse(line.to_str().ok()?.to_owned()).ok())
}

fn is_removal(cookie: &Cookie) -> bool {
    match (cookie.max_age(), cookie.expires_datetime()) {
        (Some(age), _) => !age.is_positive(),
        (None, Some(end)) => end < std::time::SystemTime::now(),
        (None, None) => false,
    }
}

/// The path and query of a URL on this machine with one of these ports.
pub fn local_path(location: &str, ports: &[u16]) -> Option<String> {
    let target: Uri = location.parse().ok()?;
    let is_local = ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"].contains(&target.host()?);
    let path = target.path_and_query().map_or("/", |path| path.as_str());
    (is_local && ports.contains(&target.port_u16().unwrap_or(80))).then(|| path.into())
}

impl Client {
    pub fn new(server: SocketAddr, usual_port: u16) -> Self {
        Client { server, usual_port, cookies: BTreeMap::new() }
    }

    /// Each name with its value.
    pub fn cookies(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cookies.iter().map(|((_, name), value)| (&**name, &**value))
    }

    /// Returns every reply, in order. A redirect that repeats the request is always followed, and
    /// any other if `follows`.
    pub fn exchange(
        &mut self,
        mut request: Request,
        follows: bool,
    ) -> Result<Vec<Reply>, ureq::Error> {
        let mut replies = Vec::new();
        loop {
            let reply = self.send(request.clone())?;
            let target = self.redirect(&request, &reply);
            let repeats = asks_to_repeat(&reply);
            replies.push(reply);
            match target {
                Some(target) if (follows || repeats) && replies.len() <= MAX_REDIRECTS => {
                    *request.uri_mut() = target;
                }
                _ => return Ok(replies),
            }
            if !repeats {
                *request.method_mut() = Method::GET;
                request.body_mut().clear();
                request.headers_mut().remove(CONTENT_TYPE);
            }
        }
    }

    fn redirect(&self, request: &Request, reply: &Reply) -> Option<Uri> {
        let location = reply.headers().get(LOCATION)?.to_str().ok()?.split('#').next()?;
        let here = request.uri().path();
        let path = if !reply.status().is_redirection() || location.starts_with("//") {
            return None;
        } else if location.starts_with('/') {
            location.into()
        } else if location.starts_with('?') {
            format!("{here}{location}")
        } else if location.split(['/', '?']).next()?.contains(':') {
            local_path(location, &[self.server.port(), self.usual_port])?
        } else {
            format!("{}{}", folder_of(here), location.trim_start_matches("./"))
        };
        url(self.server, &path).parse().ok()
    }

    fn send(&mut self, mut request: Request) -> Result<Reply, ureq::Error> {
        let path = request.uri().path().to_owned();
        let own = request.headers().get(COOKIE).and_then(|own| own.to_str().ok()).map(String::from);
        let kept = self.cookies.iter().filter(|((scope, _), _)| path.starts_with(scope));
        let pairs: Vec<_> = own
            .into_iter()
            .chain(kept.map(|((_, name), value)| format!("{name}={value}")))
            .collect();
        if !pairs.is_empty() {
            let line = pairs.join("; ").parse().map_err(http::Error::from)?;
            request.headers_mut().insert(COOKIE, line);
        }
        let (head, mut body) = send_once(request.map(String::into_bytes))?.into_parts();
        for cookie in named_cookies(&head.headers) {
            let scope = cookie.path().unwrap_or(folder_of(&path)).trim_end_matches('/');
            let key = (scope.to_owned(), cookie.name().to_owned());
            if is_removal(&cookie) {
                self.cookies.remove(&key);
            } else {
                self.cookies.insert(key, cookie.value().into());
            }
        }
        let text = String::from_utf8(body.with_config().limit(MAX_REPLY_BYTES).read_to_vec()?)
            .unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string());
        Ok(Reply::from_parts(head, text))
    }
}

/// Up to its last slash.
fn folder_of(path: &str) -> &str {
    path.rfind('/').map_or("/", |slash| &path[..=slash])
}
