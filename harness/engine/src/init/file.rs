//! A backend file in the making.

use super::credentials::Credentials;
use super::draft::Statements;
use super::own_write::OwnWrite;
use super::program::shown;
use super::start::{Start, saved_folder};
use super::writes::{Gap, Write};
use staleproof_core::text::{excerpt, inert, span};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml::Value;

const SQL_PREFACE: &str = "\
# Each case runs the program on a copy of `from`, named `file`, while the SQL below writes to it.
# A pass holds only for these writes, so add those that your application makes as [[write]] tables.
# :n counts the writes, :text is unique, and :id and :number name one of the harness's own rows.
# With `put`, a case begins with one of those, whose text is \"alpha\".
";

const OWN_PREFACE: &str = "\
# Each case runs the program on private copies of its files, and races and interrupts the writes below.
# A pass holds only for these writes and reads. {n} counts the writes, and {text} is unique.
";

#[derive(Clone)]
pub struct Login {
    pub http: Value,
    pub capture: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct File {
    pub words: Vec<String>,
    /// For a server: the key of its requests, and those.
    pub requests: Option<(&'static str, Vec<Value>)>,
    pub answers_database: bool,
    pub ignore: Vec<String>,
    pub mask: Vec<String>,
    pub headers: toml::Table,
    pub logins: Vec<Login>,
    pub credentials: Credentials,
    pub start: Start,
    /// Where the program keeps its database, unless that is `from`.
    pub path: Option<PathBuf>,
    pub name: String,
    pub rollback_journal: bool,
    pub rows: Option<Statements>,
    pub writes: Vec<Write>,
    pub own_writes: Vec<OwnWrite>,
    pub gaps: Vec<Gap>,
    /// What a later reader of the file should know.
    pub remarks: Vec<String>,
    pub commits: bool,
    pub own_files: Vec<String>,
    pub stale_for: Option<Duration>,
}

/// The parts of one write may be tried side by side, so each name has its place.
pub fn trial_name(place: usize, write: &Write) -> String {
    format!("{}-{place}", write.name())
}

impl File {
    /// What it holds, in words, if the program has writes of its own.
    pub fn kept(&self) -> Vec<String> {
        if self.own_writes.is_empty() {
            return Vec::new();
        }
        let logins = self.logins.iter().map(|login| shown(&login.http)).collect();
        let reads = self.requests.iter().flat_map(|(_, requests)| requests).map(shown).collect();
        let writes = self.own_writes.iter().map(|write| write.name.clone()).collect();
        let parts: [(_, Vec<_>); 3] = [("login", logins), ("reads", reads), ("writes", writes)];
        let present = parts.into_iter().filter(|(_, names)| !names.is_empty());
        present.map(|(part, names)| format!("kept as the {part}: {}", names.join(", "))).collect()
    }

    pub fn for_trial(&self) -> String {
        self.tables(true, trial_name)
    }

    fn tables(&self, is_trial: bool, name: fn(usize, &Write) -> String) -> String {
        let list = |items: &[String]| (!items.is_empty()).then(|| Value::from(items.to_vec()));
        let text = |text: &str| (!text.is_empty()).then(|| Value::from(text));
        let (rows, is_server) = (self.rows.as_ref(), self.requests.is_some());
        let (key, requests) = self.requests.clone().unzip();
        let reader = vec![
            (if is_server { "serve" } else { "run" }, list(&self.words)),
            (key.unwrap_or_default(), requests.map(Value::from)),
            ("headers", (!self.headers.is_empty()).then(|| self.headers.clone().into())),
            ("answer", self.answers_database.then(|| "database".into())),
            ("ignore", list(&self.ignore)),
            ("mask", list(&self.mask)),
        ];
        let path = |path: Option<&Path>| text(&path?.to_string_lossy());
        let (from, other_files) = match &self.start {
            Start::Nothing => (None, None),
            Start::Existing { from, copy } => {
                (Some(if is_trial { copy } else { from }.clone()), None)
            }
            Start::Saved(folder) => {
                let folder = if is_trial { folder.clone() } else { saved_folder() };
                (Some(folder.join(&self.name)), Some(folder))
            }
        };
        let database = vec![
            ("file", text(&self.name)),
            ("path", path(self.path.as_deref())),
            ("from", path(from.as_deref())),
            ("other_files", path(other_files.as_deref())),
            ("journal", self.rollback_journal.then(|| "rollback".into())),
            ("put", rows.and_then(|rows| text(&rows.put))),
            ("delete", rows.and_then(|rows| text(&rows.delete))),
        ];
        let writes = self.writes.iter().enumerate().map(|(place, write)| {
            ("[[write]]", vec![("name", text(&name(place, write))), ("sql", text(&write.sql))])
        });
        let own_writes = self.own_writes.iter().map(|write| {
            ("[[write]]", vec![("name", text(&write.name)), (write.key, Some(write.value.clone()))])
        });
        let logins = self.logins.iter().map(|Login { http, capture }| {
            let capture = (!capture.is_empty()).then(|| capture.clone().into());
            ("[[login]]", vec![("http", Some(http.clone())), ("capture", capture)])
        });
        let contract = vec![
            ("stale_for", self.stale_for.map(|lifetime| span(lifetime).into())),
            ("commits", self.commits.then(|| true.into())),
            ("own_files", list(&self.own_files)),
        ];
        let tables = [("[reader]", reader), ("[database]", database)]
            .into_iter()
            .chain(logins)
            .chain(own_writes)
            .chain(writes)
            .chain([("[contract]", contract)]);
        let tables = tables.filter_map(|(title, keys)| {
            let lines: String = keys
                .into_iter()
                .filter_map(|(key, value)| Some(format!("{key} = {}\n", laid_out(&value?))))
                .collect();
            (!lines.is_empty()).then(|| format!("{title}\n{lines}"))
        });
        tables.collect::<Vec<_>>().join("\n")
    }
}

/// A request's keys come in the order in which it is read, and a long list has a line for each.
fn laid_out(value: &Value) -> String {
    const MAX_LINE: usize = 100;
    const ORDER: [&str; 7] = ["method", "path", "body", "headers", "tool", "arguments", "params"];
    match value {
        Value::Table(table) if table.keys().all(|key| ORDER.contains(&&**key)) => {
            let keys = ORDER.iter().filter_map(|key| Some(format!("{key} = {}", table.get(*key)?)));
            format!("{{ {} }}", keys.collect::<Vec<_>>().join(", "))
        }
        Value::Array(all) if value.to_string().len() > MAX_LINE => {
            let lines: String =
                all.iter().map(|item| format!("    {},\n", laid_out(item))).collect();
            format!("[\n{lines}]")
        }
        _ => value.to_string(),
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = |text: &str| {
            inert(text)
                .lines()
                .map(|line| format!("# {}\n", excerpt(line, usize::MAX)))
                .collect::<String>()
        };
        write!(
            f,
            "{}{}\n{}",
            if self.own_writes.is_empty() { SQL_PREFACE } else { OWN_PREFACE },
            comment(&self.remarks.join("\n")),
            self.tables(false, |_, write| write.name())
        )?;
        self.gaps.iter().try_for_each(|Gap { reason, write }| {
            let (name, sql) = (Value::from(write.name()), Value::from(&*write.sql));
            write!(
                f,
                "\n{}",
                comment(&format!("To mend: {reason}\n[[write]]\nname = {name}\nsql = {sql}"))
            )
        })
    }
}
