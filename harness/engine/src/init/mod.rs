//! Writes a first backend.

mod adapters;
mod candidates;
mod change;
mod column;
mod copies;
mod credentials;
mod discover;
mod draft;
mod existing;
mod file;
mod internal;
mod labels;
mod mcp;
mod own;
mod own_write;
mod parameters;
mod program;
mod reads;
mod record;
mod schema;
mod selection;
mod sql;
mod start;
mod tools;
mod trial;
mod usual;
mod writes;

use crate::{Error, Result};
use existing::Existing;
use file::File;
use program::Requests;
use record::Recording;
use staleproof_core::error::Doing;
use staleproof_core::halt::Halt;
use staleproof_core::process::runtime_caches;
use staleproof_core::redact::Redactor;
use staleproof_core::redact::secrets::Secrets;
use staleproof_core::sql::MAX_EXISTING_BYTES;
use staleproof_core::temporary::Temporary;
use staleproof_core::text::inert;
use start::Start;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use trial::Trial;

const BACKEND_FILE: &str = "staleproof.toml";

/// The language of an adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// With the standard library's `sqlite3`.
    Python,
    /// With better-sqlite3.
    Node,
    /// With rusqlite.
    Rust,
}

/// A first backend, to be written into a folder.
pub struct Scaffold {
    kind: Kind,
    program: Existing,
    halt: Halt,
    shows_values: bool,
    progress: Box<dyn Fn(&str) + Send + Sync>,
}

enum Kind {
    Adapter(Language),
    Existing,
    Recording(Recording),
}

impl Scaffold {
    fn new(kind: Kind, words: &[String]) -> Self {
        let program = Existing { words: words.into(), ..Existing::default() };
        Scaffold {
            kind,
            program,
            halt: Halt::default(),
            shows_values: false,
            progress: Box::new(|_| ()),
        }
    }

    /// An adapter and a backend file that pass as they are.
    pub fn adapter(language: Language) -> Self {
        Scaffold::new(Kind::Adapter(language), &[])
    }

    /// A backend file for a command as it is usually typed. Its database is found by running it on
    /// private copies of its files.
    pub fn program(words: &[String]) -> Self {
        Scaffold::new(Kind::Existing, words)
    }

    /// A backend file that tests a command on copies of this database. It writes to `table`, or else
    /// to each table that changes the command's output.
    pub fn command(database: &Path, words: &[String], table: Option<&str>) -> Self {
        Scaffold::program(words).database(Some(database)).table(table)
    }

    /// A backend file for the HTTP server that this command starts, from the requests that reach it
    /// through `port`, or through any free one if that is 0. It records while the shell command
    /// `tests` runs, or else until the flag of [`stop_on`](Self::stop_on) is raised.
    pub fn recording(words: &[String], tests: Option<&str>, port: u16) -> Self {
        Scaffold::new(Kind::Recording(Recording { tests: tests.map(Into::into), port }), words)
    }

    /// Chooses among the databases that the program opens.
    pub fn database(mut self, database: Option<&Path>) -> Self {
        self.program.database = database.map(Into::into);
        self
    }

    /// Chooses the table for which SQL writes are drafted.
    pub fn table(mut self, table: Option<&str>) -> Self {
        self.program.table = table.map(Into::into);
        self
    }

    /// The program's own commands that write, each as a line. `{n}` and `{text}` work in them.
    pub fn writes(mut self, lines: &[String]) -> Self {
        self.program.writes = lines.into();
        self
    }

    /// Headers for every HTTP request, each as `Name: value`.
    pub fn headers(mut self, headers: &[String]) -> Self {
        self.program.headers = headers.into();
        self
    }

    /// `progress` is given a line for each stage of the work, and a recording's URL.
    pub fn watch(self, progress: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Scaffold { progress: Box::new(progress), ..self }
    }

    /// The [`command`](Self::command) starts an HTTP server, from which to get these paths.
    pub fn http(self, paths: &[String]) -> Self {
        self.requesting(Requests::Http(paths.into()))
    }

    /// The [`command`](Self::command) starts an MCP server. Each call is `TOOL` or `TOOL=JSON`;
    /// with none, those of its tools are called that read and need no argument.
    pub fn mcp(self, calls: &[String]) -> Self {
        self.requesting(Requests::Mcp(calls.into()))
    }

    fn requesting(mut self, requests: Requests) -> Self {
        self.program.requests = requests;
        self
    }

    /// With `true`, its messages may show values from the database. The file never holds one.
    pub fn show_values(self, shows_values: bool) -> Self {
        Scaffold { shows_values, ..self }
    }

    /// Raising this flag ends the trial runs.
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Scaffold { halt: Halt::on(flag), ..self }
    }

    /// Returns what it did, in words. It overwrites nothing.
    pub fn write(&self, folder: &Path) -> Result<String> {
        let (reader, files) = match self.kind {
            Kind::Adapter(language) => adapters::of(language, folder),
            _ => Default::default(),
        };
        let mut names = files.iter().map(|(name, _)| *name).chain([BACKEND_FILE]);
        if let Some(name) = names.find(|name| folder.join(name).exists()) {
            return Err(Error::Usage(format!("{name} exists already; nothing was written")));
        }
        let mut told = Vec::new();
        let backend = match &self.kind {
            Kind::Adapter(_) => format!("{reader}\n{}", adapters::DATABASE),
            _ => self.draft(folder, &mut told)?,
        };
        for (name, text) in [(BACKEND_FILE, &*backend)].iter().chain(&files) {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, text))
                .doing("write", name)?;
            told.push(format!("wrote {name}"));
        }
        Ok(inert(&told.join("\n")))
    }

    /// Also saves what the backend file needs in private.
    fn draft(&self, folder: &Path, told: &mut Vec<String>) -> Result<String> {
        // With this held, what a runtime compiles in one trial serves the next.
        let _caches = runtime_caches()?;
        let words = self.program.words.clone();
        let mut trial = Trial {
            folder,
            halt: &self.halt,
            progress: &self.progress,
            scratch: Temporary::new(4 * MAX_EXISTING_BYTES)?,
            original: None,
            sample: None,
            shows_values: self.shows_values,
            redactor: Redactor::default(),
            file: File { words, name: discover::UNKNOWN.into(), ..File::default() },
            told: Vec::new(),
        };
        match &self.kind {
            Kind::Recording(recording) => {
                recording.draft(&mut trial, self.program.database.as_deref())?
            }
            _ => self.program.draft(&mut trial)?,
        }
        let (file, text) = (&trial.file, trial.file.to_string());
        *told = [trial.told.clone(), file.kept()].concat();
        if let Start::Saved(saved) = &file.start {
            let earlier = start::keep(saved, folder)?;
            told.extend(
                earlier.map(|it| format!("moved the earlier starting state to {}", it.display())),
            );
            told.push(format!(
                "wrote the starting state to {}, which git ignores",
                start::saved_folder().display()
            ));
        }
        let mut credentials = file.credentials.0.clone();
        credentials.retain(|name, _| text.contains(&format!("{{env:{name}}}")));
        if !credentials.is_empty() {
            let path = Secrets::save(&credentials, folder)?;
            let names = Vec::from_iter(credentials.into_keys()).join(", ");
            told.push(format!(
                "wrote {names} to {path}, which git ignores; in CI, set each as a variable"
            ));
        }
        Ok(text)
    }
}
