//! What the placeholders in a backend file stand for, in one case.

use crate::process::CasePaths;
use crate::redact::secrets::{MIN_LENGTH, hide_given};
use crate::schedule::values;
use regex::{Captures, Regex};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(Clone, Default)]
pub struct Placeholders {
    values: Vec<(&'static str, String)>,
    /// What differs between copies of one state or is secret, and what stands for it in an answer.
    varying: Vec<(String, &'static str)>,
    tmp: PathBuf,
    /// With no link in it.
    database: PathBuf,
    port: Option<u16>,
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl Placeholders {
    /// `reader` is the number of the reader whose `{tmp}` it is.
    pub fn new(paths: &CasePaths, reader: u8) -> Self {
        let (folder, tmp) =
            (paths.path.parent().unwrap_or(&paths.path), paths.root.join(format!("tmp-{reader}")));
        Placeholders {
            values: vec![("db", text(&paths.path)), ("dir", text(folder)), ("tmp", text(&tmp))],
            varying: vec![
                (text(folder), "{dir}"),
                (text(paths.folder.path()), "{dir}"),
                (text(&tmp), "{tmp}"),
            ],
            tmp,
            database: paths.folder.database.clone(),
            port: None,
        }
    }

    pub fn tmp(&self) -> &Path {
        &self.tmp
    }

    pub fn database(&self) -> &Path {
        &self.database
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn with_out(mut self, out: &Path) -> Self {
        self.values.push(("out", text(out)));
        self.varying.push((text(out), "{out}"));
        self
    }

    pub fn with_port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self.values.push(("port", port.to_string()));
        self.varying.extend(
            ["127.0.0.1", "localhost", "[::1]"].map(|host| (format!("{host}:{port}"), "{host}")),
        );
        self
    }

    pub fn with_secrets(mut self, secrets: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = secrets.filter(|secret| secret.len() >= MIN_LENGTH).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self.varying
            .extend(secrets.into_iter().map(|secret| (secret, crate::redact::query::HIDDEN)));
        self
    }

    /// For the write with this number in its case.
    pub fn with_serial(mut self, serial: usize) -> Self {
        self.values.extend([("n", serial.to_string()), ("text", values::write_text(serial))]);
        self
    }

    /// Other words in braces stay as they are.
    pub fn fill(&self, word: &str) -> String {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{(\w+)\}").expect("a valid pattern"));
        if word.contains("{tmp}") {
            // If this fails, the program that wants the folder says so.
            let _ = std::fs::create_dir_all(&self.tmp);
        }
        let value = |found: &Captures| {
            let known = self.values.iter().find(|(name, _)| *name == &found[1]);
            known.map_or(&found[0], |(_, value)| value).to_owned()
        };
        NAME.replace_all(word, value).into()
    }

    pub fn hide(&self, text: &str) -> String {
        let replace = |text: String, (real, name): &(String, &str)| text.replace(real, name);
        hide_given(self.varying.iter().fold(text.into(), replace))
    }
}
