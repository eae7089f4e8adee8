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
use crate::process::{Launcher, Program};
use crate::text::{sha256, shortened};
use crate::{Fault, driver};
use serde::Deserialize;
use staleproof_intercept::tracing_refusal;
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BackendFile {
    reader: ReaderTable,
    writer: Option<WriterTable>,
    database: Database,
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
    describe(&read_text(path)?, path)
}

/// Takes `text` for the contents of the backend file at `path`.
pub fn describe(text: &str, path: &Path) -> Result<BackendSpec> {
    let wrong = |reason: String| {
        Error::Usage(format!("{}: {}", path.display(), shortened(reason.trim_end())))
    };
    let BackendFile { reader, writer, mut database, write, mut contract } =
        toml::from_str(text).map_err(|error| wrong(explain(&error)))?;
    let absolute = std::path::absolute(path).doing("find", path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    database.from = database.from.map(|existing| folder.join(existing));

    let (writes, sent) =
        writes::describe(write, &reader.rest, &reader.env, folder).map_err(wrong)?;
    if database.put.trim().is_empty() && (writer.is_some() || !database.delete.trim().is_empty()) {
        return Err(wrong("[database] needs `put`".into()));
    }
    contract.commits |= writes.iter().any(|write| matches!(write.how, How::Reader));
    let patterns =
        Patterns::new(&reader.mask, &reader.ignore, reader.busy.as_deref(), &reader.refused)
            .map_err(wrong)?;
    let keys = Keys {
        table: &reader.rest,
        writes: &sent,
        environment: &reader.env,
        patterns: &patterns,
        folder,
    };
    let (driver, reads) = driver::choose(&keys).map_err(wrong)?;
    let create = database.create.as_ref().map(|words| Program::new(words, &reader.env, folder));
    let stale_for = contract.stale_for.as_deref().map(crate::text::parse_span).transpose();
    let stale_for = stale_for.map_err(|problem| wrong(format!("`stale_for`: {problem}")))?;
    let mut backend = BackendSpec::new(
        &path.to_string_lossy(),
        database,
        Contract { stale_for, ..contract.with(reads) },
        driver,
    );
    backend.patterns = patterns;
    if reader.instances.is_some_and(|count| !(1..=2).contains(&count)) {
        return Err(wrong("`instances` must be 1 or 2; two stand for any larger number".into()));
    }
    backend.instances = reader.instances;
    (backend.writes, backend.create) =
        (writes, create.transpose().map_err(|it| wrong(format!("`create`: {it}")))?);
    if let Some(writer) = writer {
        backend.writer = Some(Program::new(&writer.command, &writer.env, folder).map_err(wrong)?);
    }
    let timeout = reader.timeout.as_deref().map(humantime::parse_duration).transpose();
    backend.timeout = timeout.map_err(|error| wrong(format!("`timeout`: {error}")))?;
    if let Some(words) = &reader.build {
        let program = Program::new(words, &reader.env, folder).map_err(wrong)?;
        build(&program, backend.original.as_deref())?;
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
fn build(program: &Program, original: Option<&Path>) -> Result<()> {
    let traced = original.is_some() && tracing_refusal().is_none();
    Launcher::within(Path::new("/"), original, traced, Halt::default()).run_in_view(program)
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
    let commands = backend
        .writes
        .iter()
        .filter_map(|write| if let How::Run(it) = &write.how { Some(it) } else { None });
    let words = backend
        .driver
        .programs()
        .iter()
        .chain(&backend.writer)
        .chain(commands)
        .chain(&backend.create)
        .flat_map(|program| &program.words);
    let named = words.filter(|word| Path::new(word).is_relative() && folder.join(word).is_file());
    let names: std::collections::BTreeSet<_> = named.chain(listed).collect();
    let digest = |name: &String| {
        let path = folder.join(name);
        Ok((name.clone(), sha256(&std::fs::read(&path).doing("read", &path)?)))
    };
    names.into_iter().map(digest).collect()
}
