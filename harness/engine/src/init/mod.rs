//! Writes a first backend.

mod draft;
mod existing;
mod schema;

use crate::{Error, Result};
use staleproof_core::error::Doing;
use staleproof_core::halt::Halt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../templates/", $name))
    };
}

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
    halt: Halt,
}

enum Kind {
    Adapter(Language),
    Command { database: PathBuf, words: Vec<String>, table: Option<String> },
}

impl Scaffold {
    /// An adapter and a backend file that pass as they are.
    pub fn adapter(language: Language) -> Self {
        Scaffold { kind: Kind::Adapter(language), halt: Halt::default() }
    }

    /// A backend file that tests a command on copies of a database. It writes to `table`, or else
    /// to the first table that changes the command's output.
    pub fn command(database: &Path, words: &[String], table: Option<&str>) -> Self {
        let kind = Kind::Command {
            database: database.into(),
            words: words.into(),
            table: table.map(Into::into),
        };
        Scaffold { kind, halt: Halt::default() }
    }

    /// Raising this flag ends the trial runs.
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Scaffold { halt: Halt::on(flag), ..self }
    }

    /// Returns what it did, in words. It overwrites nothing.
    pub fn write(&self, folder: &Path) -> Result<String> {
        let (reader, files) = match self.kind {
            Kind::Adapter(language) => language.templates(),
            Kind::Command { .. } => ("", &[][..]),
        };
        let mut names = files.iter().map(|(name, _)| *name).chain([BACKEND_FILE]);
        if let Some(name) = names.find(|name| folder.join(name).exists()) {
            return Err(Error::Usage(format!("{name} exists already; nothing was written")));
        }
        let mut told = Vec::new();
        let backend = match &self.kind {
            Kind::Adapter(_) => format!("{reader}\n{}", template!("database.toml")),
            Kind::Command { database, words, table } => {
                let trial = existing::Trial { folder, halt: &self.halt };
                trial.backend_file(database, table.as_deref(), words, &mut told)?
            }
        };
        for (name, text) in [(BACKEND_FILE, &*backend)].iter().chain(files) {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, text))
                .doing("write", name)?;
            told.push(format!("wrote {name}"));
        }
        Ok(staleproof_core::text::inert(&told.join("\n")))
    }
}

impl Language {
    /// The backend file's `[reader]`, and the other files by name.
    fn templates(self) -> (&'static str, &'static [(&'static str, &'static str)]) {
        match self {
            Language::Python => {
                (template!("python/reader.toml"), &[("reader.py", template!("python/reader.py"))])
            }
            Language::Node => (
                template!("node/reader.toml"),
                &[
                    ("staleproof-reader/reader.mjs", template!("node/reader.mjs")),
                    ("staleproof-reader/package.json", template!("node/package.json")),
                ],
            ),
            Language::Rust => (
                template!("rust/reader.toml"),
                &[
                    ("staleproof-reader/src/main.rs", template!("rust/main.rs")),
                    ("staleproof-reader/Cargo.toml", template!("rust/manifest.toml")),
                ],
            ),
        }
    }
}
