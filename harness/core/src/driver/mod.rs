//! The kinds of reader and writer. Each states its capabilities once, and nothing outside this
//! module asks which kind it has.

mod backup;
mod in_process;
pub mod protocol;
mod server;

pub use adapter::AdapterProcess;
pub use command::writing_commands;
pub use http::{local_path, new_cookies, send_once, usual_content_type};
pub use in_process::InProcess;
pub use server::http_status;

use crate::answers::Patterns;
use crate::error::Result;
use crate::process::{Actor, ProcessOptions, Program};
use crate::redact::secrets::Secrets;
use serde::de::DeserializeOwned;
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

macro_rules! drivers {
    ($($name:ident),* $(,)?) => {
        $(mod $name;)*
        const DRIVERS: &[(&str, fn(&Keys) -> Described)] = &[$(($name::KEY, $name::describe)),*];
    };
}

// The drivers that a backend file can choose. Each module has a `KEY` of `[reader]` that selects
// it, and a function `describe`.
drivers![adapter, command, http, mcp];

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// It runs in the harness's process, whose locks it shares, and is seen through the VFS.
    pub shares_process: bool,
    /// It lives from one read to the next.
    pub is_persistent: bool,
    /// Its right answer is its own on a clean copy of a state, and not the row model's.
    pub judged_by_reference: bool,
    /// It may be sent a second call while one is paused.
    pub concurrent: bool,
}

pub trait ReaderDriver: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// A new reader, not yet open.
    fn start(&self, place: ProcessOptions) -> Result<Box<dyn Actor>>;

    /// How many copies of such a program share a database, unless the backend says otherwise.
    fn usual_instances(&self) -> u8 {
        2
    }

    /// Whether one process serves case after case.
    fn outlives_cases(&self) -> bool {
        false
    }

    /// Whether its port can only be learnt from the tracer.
    fn needs_tracing(&self) -> bool {
        false
    }

    /// The right answer on a quiet database, where that can be told without asking the reader.
    fn answer_from(&self, _database: &Path) -> Option<staleproof_model::Answer> {
        None
    }

    /// Each query as the backend file spells it, with its name in outputs, which holds no secret.
    fn full_names(&self) -> &[(&'static str, &'static str)] {
        &[]
    }

    /// What it runs, so that a finding can record the files that those name.
    fn programs(&self) -> &[Program] {
        &[]
    }
}

/// The keys of `[reader]` that are not common to all drivers.
pub struct Keys<'a> {
    pub table: &'a toml::Table,
    /// By name, what each `[[write]]` that goes through the reader says to send.
    pub writes: &'a toml::Table,
    pub logins: &'a [toml::Value],
    pub secrets: &'a Secrets,
    pub patterns: &'a Patterns,
    pub environment: &'a BTreeMap<String, String>,
    /// The backend file's.
    pub folder: &'a Path,
}

/// A driver with the reads that it offers, or what is wrong with its keys.
pub type Described = std::result::Result<(Arc<dyn ReaderDriver>, Vec<ReadKind>), String>;

impl Keys<'_> {
    fn parse<T: DeserializeOwned>(&self) -> std::result::Result<T, String> {
        let parsed = self.table.clone().try_into();
        parsed.map_err(|error: toml::de::Error| {
            format!("[reader]: {}", error.to_string().replace('\n', " "))
        })
    }

    fn parse_writes<T: DeserializeOwned>(
        &self,
    ) -> std::result::Result<BTreeMap<String, T>, String> {
        let parsed = self.writes.clone().try_into();
        parsed.map_err(|error: toml::de::Error| {
            format!("[[write]]: {}", error.to_string().replace('\n', " "))
        })
    }

    /// With one thread in Node's pool, a call that is paused there would hold up every other.
    fn concurrent_program(
        &self,
        words: &[String],
        concurrent: Option<bool>,
    ) -> std::result::Result<Program, String> {
        let mut program = self.program(words)?;
        if concurrent == Some(true) {
            program.environment.entry("UV_THREADPOOL_SIZE".into()).or_insert("2".into());
        }
        Ok(program)
    }

    fn server(
        &self,
        words: &[String],
        concurrent: Option<bool>,
    ) -> std::result::Result<Program, String> {
        let program = self.concurrent_program(words, concurrent)?;
        let sent = format!("{} {}", self.table, self.writes);
        Ok(if sent.contains("{db}") || sent.contains("{dir}") {
            program.sent_path()
        } else {
            program
        })
    }

    fn program(&self, words: &[String]) -> std::result::Result<Program, String> {
        Program::new(words, self.environment, self.folder, self.secrets)
    }
}

/// A kind of read for each name. A name that comes again gets a number.
fn queries(
    key: &str,
    names: impl Iterator<Item = String>,
) -> std::result::Result<Vec<&'static str>, String> {
    let mut unique = Vec::new();
    for name in names {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(format!("`{key}` holds an empty name, or one with a control character"));
        }
        let numbered = (1..)
            .map(|number| if number == 1 { name.clone() } else { format!("{name} ({number})") });
        unique.extend(
            numbered.map(|name| crate::text::intern(&name)).find(|name| !unique.contains(name)),
        );
    }
    Ok(unique)
}

pub fn choose(keys: &Keys) -> Described {
    let mut chosen = DRIVERS.iter().filter(|(key, _)| keys.table.contains_key(*key));
    if let (Some((_, describe)), None) = (chosen.next(), chosen.next()) {
        return describe(keys);
    }
    let names: Vec<_> = DRIVERS.iter().map(|(key, _)| format!("`{key}`")).collect();
    let given: Vec<_> =
        keys.table.keys().map(|key| format!("`{}`", crate::text::excerpt(key, 40))).collect();
    Err(format!(
        "[reader] needs exactly one of {}; it has [{}]",
        names.join(", "),
        given.join(", ")
    ))
}
