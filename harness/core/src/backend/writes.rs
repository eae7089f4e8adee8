//! The `[[write]]` tables of a backend file.

use crate::process::Program;
use crate::redact::secrets::Secrets;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone)]
pub struct NamedWrite {
    pub name: String,
    pub how: How,
    /// Its arguments hold its number, as `{n}` or in `{text}`.
    pub takes_number: bool,
    /// Others may not see it half done.
    pub is_atomic: bool,
}

impl NamedWrite {
    pub fn new(name: &str, how: How) -> Self {
        NamedWrite { name: name.into(), how, takes_number: true, is_atomic: true }
    }

    /// Whether the program's own code makes it.
    pub fn is_own(&self) -> bool {
        !matches!(self.how, How::Sql(_))
    }
}

#[derive(Clone)]
pub enum How {
    /// The harness's writer runs it in one transaction.
    Sql(String),
    Run(Program),
    /// The reader's own process makes it. Its driver knows how.
    Reader,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteTable {
    name: String,
    sql: Option<String>,
    run: Option<Vec<String>>,
    http: Option<toml::Value>,
    mcp: Option<toml::Value>,
    #[serde(default)]
    call: bool,
    atomic: Option<bool>,
}

/// Also returns, by name, what the reader's driver is to send for each write of its own.
pub(super) fn describe(
    tables: Vec<WriteTable>,
    reader: &toml::Table,
    environment: &BTreeMap<String, String>,
    folder: &Path,
    secrets: &Secrets,
) -> Result<(Vec<NamedWrite>, toml::Table), String> {
    let (mut writes, mut sent) = (Vec::<NamedWrite>::new(), toml::Table::new());
    for WriteTable { name, sql, run, http, mcp, call, atomic } in tables {
        let arguments = format!("{run:?} {http:?} {mcp:?}");
        let takes_number = call || arguments.contains("{n}") || arguments.contains("{text}");
        let wrong = |reason: &str| format!("the [[write]] named {name:?} {reason}");
        if name.is_empty()
            || name.contains(char::is_control)
            || writes.iter().any(|other| other.name == name)
        {
            return Err(wrong("needs a `name` of its own"));
        }
        let calls = [
            ("http", "http", http),
            ("mcp", "mcp", mcp),
            ("call", "command", call.then_some(true.into())),
        ];
        let calls: Vec<_> = calls
            .into_iter()
            .filter_map(|(key, needs, value)| Some((key, needs, value?)))
            .collect();
        let how = match (sql, run, &calls[..]) {
            (Some(sql), None, []) => How::Sql(sql),
            (None, Some(words), []) => How::Run(
                Program::new(&words, environment, folder, secrets)
                    .map_err(|it| wrong(&format!("is wrong: {it}")))?,
            ),
            (None, None, [(_, needs, value)]) if reader.contains_key(*needs) => {
                sent.insert(name.clone(), value.clone());
                How::Reader
            }
            (None, None, [(key, needs, _)]) => {
                return Err(wrong(&format!("has `{key}`, which needs a [reader] with `{needs}`")));
            }
            _ => {
                return Err(wrong(
                    "needs exactly one of `sql`, `run`, `http`, `mcp` and `call = true`",
                ));
            }
        };
        writes.push(NamedWrite { name, how, takes_number, is_atomic: atomic != Some(false) });
    }
    Ok((writes, sent))
}
