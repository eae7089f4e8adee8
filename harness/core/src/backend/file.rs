//! The backend file.

use super::writes::WriteTable;
use super::{BackendSpec, How, writes};
use crate::answers::Patterns;
use crate::contract::Contract;
use crate::database::Database;
use crate::driver::Keys;
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::input::read_text;
use crate::process::{Isolation, Program};
use crate::redact::secrets::Secrets;
use crate::text::{sha256, shortened};
use crate::{Fault, driver};
use serde::Deserialize;
use staleproof_intercept::tracing_refusal;
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BackendFile {
    reader: ReaderTable,
    writer: Option<WriterTable>,
    database: Database,
    #[serde(default)]
    login: Vec<toml::Value>,
    #[serde(default)]
    write: Vec<WriteTable>,
    #[serde(default)]
    contract: ContractTable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReaderTable {
    env: BTreeMap<String, String>,
    files: Vec<String>,
    mask: Vec<String>,
    ignore: Vec<String>,
    busy: Option<Vec<String>>,
    refused: Vec<String>,
    build: Option<Vec<String>>,
    timeout: Option<String>,
    instances: Option<u8>,
    network: bool,
    /// These choose the driver, and are its to check.
    #[serde(flatten)]
    rest: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WriterTable {
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ContractTable {
    faults: Option<Vec<Fault>>,
    creates_sidecars: Option<bool>,
    peers_excuse_busy: Option<bool>,
    checkpoints: Option<bool>,
    commits: bool,
    recovers: bool,
    waits: Option<bool>,
    stale_for: Option<String>,
    refuses_writes: bool,
    close_is_final: bool,
    own_files: Vec<String>,
}

/// Also runs the file's `build` command.
pub fn load(path: &Path) -> Result<BackendSpec> {
    describe(&read_text(path)?, path, &BTreeMap::new())
}

/// Takes `text` for the contents of the backend file at `path`. `drafted` holds the values of
/// `{env:NAME}` that are not saved yet.
pub fn describe(
    text: &str,
    path: &Path,
    drafted: &BTreeMap<String, String>,
) -> Result<BackendSpec> {
    let wrong = |reason: String| {
        Error::Usage(format!("{}: {}", path.display(), shortened(reason.trim_end())))
    };
    let BackendFile { reader, writer, mut database, login, write, mut contract } =
        toml::from_str(text).map_err(|error| wrong(explain(&error)))?;
    let absolute = std::path::absolute(path).doing("find", path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    for path in [&mut database.from, &mut database.path, &mut database.other_files] {
        *path = path.as_deref().map(|path| located(path, folder));
    }
    // Written out again, the text has no comment that might name one.
    let keys = toml::from_str::<toml::Table>(text).unwrap_or_default().to_string();
    let secrets = &Secrets::named_in(&keys, folder, drafted)?;
    if !login.is_empty() && !reader.rest.contains_key("http") {
        return Err(wrong("[[login]] needs a [reader] with `http`".into()));
    }

    let (writes, sent) =
        writes::describe(write, &reader.rest, &reader.env, folder, secrets).map_err(wrong)?;
    if database.put.trim().is_empty() && (writer.is_some() || !database.delete.trim().is_empty()) {
        return Err(wrong("[database] needs `put`".into()));
    }
    contract.commits |= writes.iter().any(|write| matches!(write.how, How::Reader));
    contract.commits |= !login.is_empty();
    let patterns =
        Patterns::new(&reader.mask, &reader.ignore, reader.busy.as_deref(), &reader.refused)
            .map_err(wrong)?;
    let keys = Keys {
        table: &reader.rest,
        writes: &sent,
        logins: &login,
        secrets,
        environment: &reader.env,
        patterns: &patterns,
        folder,
    };
    let (driver, reads) = driver::choose(&keys).map_err(wrong)?;
    let create =
        database.create.as_ref().map(|words| Program::new(words, &reader.env, folder, secrets));
    let stale_for = contract.stale_for.as_deref().map(crate::text::parse_span).transpose();
    let stale_for = stale_for.map_err(|problem| wrong(format!("`stale_for`: {problem}")))?;
    let mut backend = BackendSpec::new(
        &path.to_string_lossy(),
        database,
        Contract { stale_for, ..contract.with(reads) },
        driver,
    );
    backend.patterns = patterns;
    backend.isolation = Isolation::new(reader.network, backend.database.path.as_deref());
    if reader.instances.is_some_and(|count| !(1..=2).contains(&count)) {
        return Err(wrong("`instances` must be 1 or 2; two stand for any larger number".into()));
    }
    backend.instances = reader.instances;
    (backend.writes, backend.create) =
        (writes, create.transpose().map_err(|it| wrong(format!("`create`: {it}")))?);
    if let Some(writer) = writer {
        let program = Program::new(&writer.command, &writer.env, folder, secrets).map_err(wrong)?;
        backend.writer = Some(program.sent_path());
    }
    let timeout = reader.timeout.as_deref().map(humantime::parse_duration).transpose();
    backend.timeout = timeout.map_err(|error| wrong(format!("`timeout`: {error}")))?;
    if let Some(words) = &reader.build {
        let program = Program::new(words, &reader.env, folder, secrets).map_err(wrong)?;
        build(&program, &backend)?;
        // The build may be what makes it.
        backend.original = backend.database.from.as_ref().and_then(|path| path.canonicalize().ok());
    }
    backend.digests = digests(&backend, &reader.files, folder)?;
    backend.sources = Some(
        backend.digests.iter().flat_map(|(name, _)| folder.join(name).canonicalize()).collect(),
    );
    Ok(backend)
}

/// Only the original is guarded, since build tools keep SQLite databases of their own.
fn build(program: &Program, backend: &BackendSpec) -> Result<()> {
    let traced = backend.original.is_some() && tracing_refusal().is_none();
    backend.launcher(Path::new("/"), traced, Halt::default()).run_in_view(program)
}

/// A path in the file starts from the file's folder, or with `~` from the user's home.
fn located(path: &Path, folder: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    }
}

/// A no-break space, as text copied from a web page has, cannot be seen in the quoted line.
fn explain(error: &toml::de::Error) -> String {
    let message = error.to_string();
    if message.contains('\u{a0}') {
        message + "the line holds a no-break space (U+00A0); type a plain space there"
    } else {
        message
    }
}

impl ContractTable {
    fn with(self, reads: Vec<ReadKind>) -> Contract {
        let defaults = Contract::default();
        let faults = self.faults.unwrap_or_else(|| defaults.faults.iter().copied().collect());
        // Queries keep the file's order, since a scenario may name them by number.
        let (queries, others): (Vec<_>, _) =
            reads.into_iter().partition(|kind| matches!(kind, ReadKind::Query(_)));
        let mut contract = defaults.reads(others);
        contract.reads.extend(queries);
        contract.waits = self.waits;
        contract
            .faults(faults)
            .commits(self.commits)
            .recovers(self.recovers)
            .creates_sidecars(self.creates_sidecars.unwrap_or(true))
            .peers_excuse_busy(self.peers_excuse_busy.unwrap_or(true))
            .checkpoints(self.checkpoints.unwrap_or(true))
            .refuses_writes(self.refuses_writes)
            .close_is_final(self.close_is_final)
            .own_files(self.own_files)
    }
}

/// The listed files, and those that the commands name by a relative path.
fn digests(
    backend: &BackendSpec,
    listed: &[String],
    folder: &Path,
) -> Result<Vec<(String, String)>> {
    let words = backend.programs().flat_map(|program| &program.words);
    let named = words.filter(|word| Path::new(word).is_relative() && folder.join(word).is_file());
    let names: std::collections::BTreeSet<_> = named.chain(listed).collect();
    let digest = |name: &String| {
        let path = folder.join(name);
        Ok((name.clone(), sha256(&std::fs::read(&path).doing("read", &path)?)))
    };
    names.into_iter().map(digest).collect()
}
