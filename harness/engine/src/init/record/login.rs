//! Finds the requests that gave a recording its cookies and tokens, and writes them as `[[login]]`.

use super::exchange::{Exchange, route};
use super::fields::{self, Field, Place};
use crate::init::credentials::{Credentials, is_credential, is_password, words};
use crate::init::file::Login;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use staleproof_core::driver::new_cookies;
use staleproof_core::text::pattern;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// A shorter value may be in a reply by chance.
const MIN_TOKEN_LENGTH: usize = 8;
const MAX_SIGN_INS: usize = 3;
/// How much of the text before a token is looked at for its label.
const MAX_LABEL_BYTES: usize = 120;

static SIGN_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)log[_-]?[io]n|sign[_-]?in|auth|session|token"));
static SIGN_OUT: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)log[_-]?o(ut|ff)|sign[_-]?out|revoke"));

static PASSWORD_CHANGE: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)passw"));
/// As in `auth-with-password` and `login/password`.
static PASSWORD_SIGN_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)(with|by|log[_-]?in|sign[_-]?in)[/_-]?passw"));

/// One way to come by a session.
#[derive(Clone, Copy, PartialEq)]
pub enum Plan {
    /// By making the request in this place, and those that supply tokens.
    SignIn(usize),
    /// By those that supply tokens alone.
    Anonymous,
    /// By sending the recorded cookies and tokens again.
    Recorded,
}

/// Whether it would end the session, or change what the login needs.
pub fn signs_out(exchange: &Exchange) -> bool {
    let path = exchange.bare_path();
    SIGN_OUT.is_match(path)
        || (PASSWORD_CHANGE.is_match(path) && !PASSWORD_SIGN_IN.is_match(path))
        || (exchange.method == "DELETE"
            && SIGN_IN.is_match(exchange.bare_path().rsplit('/').next().unwrap_or_default()))
}

/// The places of the requests that begin a session: they look like it, and a later request carries
/// a cookie or a token from their replies.
pub fn sign_ins(all: &[Exchange]) -> BTreeSet<usize> {
    let begins_session = |(place, exchange): &(usize, &Exchange)| {
        let has_password = fields::fields(exchange).iter().any(|field| is_password(&field.name));
        // A GET that is followed by a POST only shows the form.
        let is_posted =
            |other: &Exchange| !other.is_safe() && other.bare_path() == exchange.bare_path();
        let is_named_so = SIGN_IN.is_match(exchange.bare_path())
            && (!exchange.is_safe() || (exchange.path.contains('?') && !all.iter().any(is_posted)));
        if exchange.status >= 400 || signs_out(exchange) || !(has_password || is_named_so) {
            return false;
        }
        let cookies: Vec<_> = new_cookies(&exchange.reply_headers).collect();
        // A server may mark the session that it already has.
        let keeps_session = has_password && is_named_so && exchange.sent_cookies().next().is_some();
        keeps_session
            || all[place + 1..].iter().any(|later| {
                later.sent_cookies().any(|sent| cookies.iter().any(|new| new.name_value() == sent))
                    || tokens(later).any(|field| source(exchange, &field.value).is_some())
            })
    };
    all.iter().enumerate().filter(begins_session).map(|(place, _)| place).collect()
}

/// The likeliest first. `kept` are the places of the requests that need the session.
pub fn plans(all: &[Exchange], sign_ins: &BTreeSet<usize>, kept: &[usize]) -> Vec<Plan> {
    // A session serves the requests from its start to that of the next.
    let served = |sign_in: usize| {
        let end = sign_ins.range(sign_in + 1..).next().unwrap_or(&usize::MAX);
        kept.iter().filter(|place| (sign_in..*end).contains(place)).count()
    };
    let mut ranked = Vec::from_iter(sign_ins.iter().copied());
    ranked.sort_by_key(|place| {
        let is_registration = words(all[*place].bare_path())
            .iter()
            .any(|word| ["register", "signup", "up", "bootstrap", "setup"].contains(&&**word));
        (
            is_registration,
            !SIGN_IN.is_match(all[*place].bare_path()),
            std::cmp::Reverse(served(*place)),
        )
    });
    let mut plans: Vec<_> = ranked.into_iter().take(MAX_SIGN_INS).map(Plan::SignIn).collect();
    plans.push(Plan::Anonymous);
    let has_credentials =
        |it: &Exchange| it.sent_cookies().next().is_some() || tokens(it).next().is_some();
    if kept.iter().any(|place| has_credentials(&all[*place])) {
        plans.push(Plan::Recorded);
    }
    plans
}

fn tokens(exchange: &Exchange) -> impl Iterator<Item = Field> {
    fields::fields(exchange).into_iter().filter(is_token)
}

fn is_token(field: &Field) -> bool {
    is_credential(&field.name, &field.value)
        && !is_password(&field.name)
        && field.value.len() >= MIN_TOKEN_LENGTH
}

/// Where the reply has this value, in the words of `capture`.
fn source(exchange: &Exchange, value: &str) -> Option<String> {
    let is_it = |text: &str| text == value || percent_decode_str(text).decode_utf8_lossy() == value;
    if let Some(cookie) = new_cookies(&exchange.reply_headers).find(|cookie| is_it(cookie.value()))
    {
        return Some(format!("cookie:{}", cookie.name()));
    } else if let Some((name, _)) = exchange.reply_headers.iter().find(|(_, text)| *text == value) {
        return Some(format!("header:{name}"));
    }
    let start = exchange.reply.find(value)?;
    let json = serde_json::from_str(&exchange.reply).ok();
    match json.and_then(|json| pointer(&json, value)) {
        Some(whole) if whole.is_empty() => Some(r#"^\s*"([^"]+)""#.into()),
        Some(pointer) => Some(pointer),
        None => labelled(&exchange.reply, start, value),
    }
}

fn pointer(json: &Value, wanted: &str) -> Option<String> {
    let within = |key: String, inner| Some(format!("/{key}{}", pointer(inner, wanted)?));
    match json {
        Value::String(text) => (text == wanted).then(String::new),
        Value::Array(all) => all.iter().enumerate().find_map(|(at, it)| within(at.to_string(), it)),
        Value::Object(all) => {
            all.iter().find_map(|(key, it)| within(key.replace('~', "~0").replace('/', "~1"), it))
        }
        _ => None,
    }
}

/// A pattern that knows the value by the fewest words before it that name a token.
fn labelled(page: &str, start: usize, value: &str) -> Option<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w-]+"));
    let is_near = |word: &regex::Match| start - word.start() <= MAX_LABEL_BYTES;
    let near: Vec<_> = WORD.find_iter(&page[..start]).filter(is_near).collect();
    let (naming, others): (Vec<&regex::Match>, Vec<_>) =
        near.iter().rev().partition(|word| is_credential(word.as_str(), "any"));
    let with_label = |word: &regex::Match| {
        format!(r#"{}([^\s"'<>&\\]+)"#, regex::escape(&page[word.start()..start]))
    };
    let finds_it = |text: &String| pattern(text).captures(page).is_some_and(|it| it[1] == *value);
    naming.into_iter().chain(others).map(with_label).find(finds_it)
}

/// Rewrites requests for one plan, and gathers the steps that they turn out to need.
pub struct SessionDraft<'a> {
    all: &'a [Exchange],
    host: &'a str,
    plan: Plan,
    sign_ins: &'a BTreeSet<usize>,
    pub credentials: Credentials,
    /// By whether they follow the sign-in, and by their places.
    steps: BTreeMap<(bool, usize), Login>,
    /// The sign-in, or a step that it needs, is being rewritten.
    is_signing_in: bool,
}

impl<'a> SessionDraft<'a> {
    pub fn new(
        all: &'a [Exchange],
        host: &'a str,
        plan: Plan,
        sign_ins: &'a BTreeSet<usize>,
    ) -> Self {
        let (credentials, steps) = Default::default();
        let mut draft =
            SessionDraft { all, host, plan, sign_ins, credentials, steps, is_signing_in: true };
        if let Plan::SignIn(place) = plan {
            draft.step(place);
        }
        draft.is_signing_in = false;
        draft
    }

    pub fn logins(&self) -> Vec<Login> {
        self.steps.values().cloned().collect()
    }

    /// `other` gives the text for a field that is no credential.
    pub fn call(&mut self, place: usize, other: &dyn Fn(&Field) -> Option<String>) -> toml::Table {
        let exchange = &self.all[place];
        let mut call = fields::call(exchange, self.host, &mut |field| {
            if !is_credential(&field.name, &field.value) || is_flag(field) {
                return other(field);
            }
            Some(
                self.capture(place, field)
                    .unwrap_or_else(|| self.credentials.keep(&field.name, &field.value)),
            )
        });
        let cookies: Vec<_> =
            exchange.sent_cookies().filter_map(|it| self.cookie(place, it)).collect();
        if !cookies.is_empty() {
            let headers = call.entry("headers").or_insert(toml::Table::new().into());
            headers
                .as_table_mut()
                .map(|all| all.insert("cookie".into(), cookies.join("; ").into()));
        }
        call
    }

    /// Whether the request can be made at every start, and leave the data as it was.
    fn is_repeatable(&self, place: usize) -> bool {
        let exchange = &self.all[place];
        (exchange.is_safe() || exchange.written.is_empty())
            && exchange.status < 400
            && !signs_out(exchange)
    }

    /// The step that stands for the request in this place, unless there can be none.
    fn supplier(&mut self, place: usize) -> Option<&mut Login> {
        match self.plan {
            Plan::Recorded => None,
            Plan::SignIn(chosen) if self.sign_ins.contains(&place) && !self.is_signing_in => {
                self.steps.get_mut(&(false, chosen))
            }
            _ if self.is_repeatable(place) && !self.sign_ins.contains(&place) => {
                Some(self.step(place))
            }
            _ => None,
        }
    }

    /// One for each route.
    fn step(&mut self, place: usize) -> &mut Login {
        let follows_sign_in = !self.is_signing_in;
        let is_alike = |(follows, other): &(bool, usize)| {
            *follows == follows_sign_in && route(&self.all[*other]) == route(&self.all[place])
        };
        let key = self.steps.keys().copied().find(is_alike).unwrap_or((follows_sign_in, place));
        if !self.steps.contains_key(&key) {
            let http = fields::shortest(self.call(place, &|_| None));
            self.steps.insert(key, Login { http, capture: BTreeMap::new() });
        }
        self.steps.get_mut(&key).expect("it has been added")
    }

    fn capture(&mut self, place: usize, field: &Field) -> Option<String> {
        if !is_token(field) {
            return None;
        }
        let mut earlier = self.all[..place].iter().enumerate();
        let (supplier, source) =
            earlier.find_map(|(at, it)| Some((at, source(it, &field.value)?)))?;
        let taken: BTreeSet<_> =
            self.steps.values().flat_map(|it| it.capture.keys().cloned()).collect();
        let step = self.supplier(supplier)?;
        if let Some((name, _)) = step.capture.iter().find(|(_, known)| **known == source) {
            return Some(format!("{{{name}}}"));
        }
        let stem = if field.name.to_lowercase().contains("srf") { "csrf" } else { "token" };
        let mut names =
            (1..).map(|count| if count == 1 { stem.into() } else { format!("{stem}{count}") });
        let name: String = names.find(|name| !taken.contains(name))?;
        step.capture.insert(name.clone(), source);
        Some(format!("{{{name}}}"))
    }

    /// Sees to it that a step sets the cookie, or else returns it as it is to be sent.
    fn cookie(&mut self, place: usize, (name, value): (&str, &str)) -> Option<String> {
        if self.plan == Plan::Recorded {
            return Some(format!(
                "{name}={}",
                self.credentials.keep(&format!("cookie {name}"), value)
            ));
        }
        let sets_it =
            |exchange: &Exchange| new_cookies(&exchange.reply_headers).any(|it| it.name() == name);
        if !self.steps.keys().any(|(_, step)| sets_it(&self.all[*step]))
            && let Some(setter) = self.all[..place].iter().position(sets_it)
        {
            self.supplier(setter);
        }
        None
    }
}

/// A setting whose name merely sounds secret, such as `save_session=on`.
fn is_flag(field: &Field) -> bool {
    let is_short_number =
        field.value.len() < 4 && field.value.bytes().all(|it| it.is_ascii_digit());
    let is_plain = is_short_number || ["true", "false", "on", "off"].contains(&&*field.value);
    is_plain && !is_password(&field.name) && field.place != Place::Header
}
