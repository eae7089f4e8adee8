//! A backend file in the making.

use super::draft::Statements;
use super::writes::{Gap, Write};
use staleproof_core::text::{excerpt, inert};
use std::fmt;
use std::path::{Path, PathBuf};
use toml::Value;

const PREFACE: &str = "\
# Each case runs the program on a copy of `from`, named `file`, while the SQL below writes to it.
# A pass holds only for these writes, so add those that your application makes as [[write]] tables.
# :n counts the writes, :text is unique, and :id and :number name one of the harness's own rows.
# With `put`, a case begins with one of those, whose text is \"alpha\".
";

#[derive(Default)]
pub struct File {
    pub words: Vec<String>,
    /// For a server: the key of its requests, and those.
    pub requests: Option<(&'static str, Vec<Value>)>,
    pub answers_database: bool,
    pub ignore: Vec<String>,
    pub mask: Vec<String>,
    pub from: PathBuf,
    /// Stands in for `from` in trials.
    pub copy: PathBuf,
    pub name: String,
    pub rollback_journal: bool,
    pub rows: Option<Statements>,
    pub writes: Vec<Write>,
    pub gaps: Vec<Gap>,
    /// What a later reader of the file should know.
    pub remarks: Vec<String>,
    pub commits: bool,
    pub own_files: Vec<String>,
}

impl File {
    pub fn lacks_port(&self) -> bool {
        matches!(self.requests, Some(("http", _)))
            && !self.words.iter().any(|word| word.contains("{port}"))
    }

    /// The parts of one write may be tried side by side, so each name has its place.
    pub fn for_trial(&self) -> String {
        self.tables(&self.copy, |place, write| format!("{}-{place}", write.name()))
    }

    fn tables(&self, from: &Path, name: fn(usize, &Write) -> String) -> String {
        let list = |items: &[String]| (!items.is_empty()).then(|| Value::from(items.to_vec()));
        let text = |text: &str| (!text.is_empty()).then(|| Value::from(text));
        let (rows, is_server) = (self.rows.as_ref(), self.requests.is_some());
        let (key, requests) = self.requests.clone().unzip();
        let reader = vec![
            (if is_server { "serve" } else { "run" }, list(&self.words)),
            (key.unwrap_or_default(), requests.map(Value::from)),
            ("env.PORT", self.lacks_port().then(|| "{port}".into())),
            ("answer", self.answers_database.then(|| "database".into())),
            ("ignore", list(&self.ignore)),
            ("mask", list(&self.mask)),
        ];
        let database = vec![
            ("file", text(&self.name)),
            ("from", text(&from.to_string_lossy())),
            ("journal", self.rollback_journal.then(|| "rollback".into())),
            ("put", rows.and_then(|rows| text(&rows.put))),
            ("delete", rows.and_then(|rows| text(&rows.delete))),
        ];
        let writes = self.writes.iter().enumerate().map(|(place, write)| {
            ("[[write]]", vec![("name", text(&name(place, write))), ("sql", text(&write.sql))])
        });
        let contract = vec![
            ("commits", self.commits.then(|| true.into())),
            ("own_files", list(&self.own_files)),
        ];
        let tables = [("[reader]", reader), ("[database]", database)]
            .into_iter()
            .chain(writes)
            .chain([("[contract]", contract)]);
        let tables = tables.filter_map(|(title, keys)| {
            let lines: String = keys
                .into_iter()
                .filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)))
                .collect();
            (!lines.is_empty()).then(|| format!("{title}\n{lines}"))
        });
        tables.collect::<Vec<_>>().join("\n")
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
            "{PREFACE}{}\n{}",
            comment(&self.remarks.join("\n")),
            self.tables(&self.from, |_, write| write.name())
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
