//! The backend file.

use super::{Commands, Database, Driver, Program, Subject};
use crate::contract::{Contract, Fault};
use crate::error::{Doing, Error, Result};
use crate::text::{named, read_text, sha256};
use serde::Deserialize;
use staleproof_model::ReadKind;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BackendFile {
    reader: ReaderTable,
    writer: Option<WriterTable>,
    database: Database,
    #[serde(default)]
    contract: ContractTable,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ReaderTable {
    command: Option<Vec<String>>,
    reads: Option<Vec<Op>>,
    run: Option<Run>,
    mask: Vec<String>,
    busy: Option<Vec<String>>,
    refused: Vec<String>,
    env: BTreeMap<String, String>,
    files: Vec<String>,
    build: Option<Vec<String>>,
    timeout: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of words, or a list of such lists")]
enum Run {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

named! {
    enum Op {
        Count = "count",
        Get = "get",
        Scan = "scan",
        Nearest = "nearest",
    }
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
    checkpoints: bool,
    refuses_writes: bool,
    close_is_final: bool,
    own_files: Vec<String>,
}

/// Also runs the file's `build` command.
pub fn load(path: &Path) -> Result<Subject> {
    let text = read_text(path)?;
    let wrong = |reason: String| Error::Usage(format!("{}: {}", path.display(), reason.trim_end()));
    let BackendFile { reader, writer, mut database, contract } =
        toml::from_str(&text).map_err(|error| wrong(explain(&error)))?;
    let absolute = std::path::absolute(path).doing("find", path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    database.from = database.from.map(|existing| folder.join(existing));

    let (driver, reads) = reader.driver(folder).map_err(wrong)?;
    let mut subject = Subject::new(&path.to_string_lossy(), database, contract.with(reads), driver);
    if let Some(writer) = writer {
        if subject.commands().is_some() {
            return Err(wrong("[writer] needs a reader with `command`, not `run`".into()));
        }
        subject.writer = Some(program(&writer.command, &writer.env, folder).map_err(wrong)?);
    }
    let timeout = reader.timeout.as_deref().map(humantime::parse_duration).transpose();
    subject.timeout = timeout.map_err(|error| wrong(format!("`timeout`: {error}")))?;
    if let Some(words) = &reader.build {
        program(words, &reader.env, folder).map_err(wrong)?.complete()?;
    }
    subject.digests = digests(&subject, &reader.files, folder)?;
    Ok(subject)
}

/// A no-break space, as text copied from a web page has, cannot be seen in the quoted line.
fn explain(error: &toml::de::Error) -> String {
    let message = error.to_string();
    match message.contains('\u{a0}') {
        true => message + "the line holds a no-break space (U+00A0); type a plain space there",
        false => message,
    }
}

impl ReaderTable {
    fn driver(&self, folder: &Path) -> std::result::Result<(Driver, Vec<ReadKind>), String> {
        let has_patterns = !self.mask.is_empty() || self.busy.is_some() || !self.refused.is_empty();
        let lists = match (&self.command, &self.reads, &self.run) {
            (Some(_), _, None) if has_patterns => {
                return Err("`mask`, `busy` and `refused` go with `run`, not `command`".into());
            }
            (Some(command), Some(reads), None) if !reads.is_empty() => {
                let kinds = [ReadKind::Count, ReadKind::Get, ReadKind::Scan, ReadKind::Nearest];
                let reads = reads.iter().map(|op| kinds[*op as usize]).collect();
                return Ok((Driver::Protocol(program(command, &self.env, folder)?), reads));
            }
            (Some(_), _, None) => {
                let ops: Vec<_> = Op::all().map(Op::name).collect();
                return Err(format!("[reader] needs `reads`, with any of {}", ops.join(", ")));
            }
            (None, None, Some(Run::One(words))) => std::slice::from_ref(words),
            (None, None, Some(Run::Several(lists))) => lists,
            _ => return Err("[reader] needs either `command` and `reads`, or `run`".into()),
        };
        let programs = lists.iter().map(|words| program(words, &self.env, folder));
        let programs = programs.collect::<std::result::Result<_, _>>()?;
        let commands = Commands::new(programs, &self.mask, self.busy.as_deref(), &self.refused)
            .map_err(|error| error.to_string())?;
        Ok((Driver::Commands(Arc::new(commands)), (0..lists.len()).map(ReadKind::Run).collect()))
    }
}

impl ContractTable {
    fn with(self, reads: Vec<ReadKind>) -> Contract {
        let defaults = Contract::default();
        let faults = self.faults.unwrap_or_else(|| defaults.faults.iter().copied().collect());
        (defaults.reads(reads).faults(faults))
            .creates_sidecars(self.creates_sidecars.unwrap_or(true))
            .peers_excuse_busy(self.peers_excuse_busy.unwrap_or(true))
            .checkpoints(self.checkpoints)
            .refuses_writes(self.refuses_writes)
            .close_is_final(self.close_is_final)
            .own_files(self.own_files)
    }
}

fn program(
    words: &[String],
    environment: &BTreeMap<String, String>,
    folder: &Path,
) -> std::result::Result<Program, String> {
    if words.is_empty() {
        return Err("a command needs at least the program's name".into());
    }
    Ok(Program { words: words.into(), folder: folder.into(), environment: environment.clone() })
}

/// The listed files, and those that the commands name by a relative path.
fn digests(subject: &Subject, listed: &[String], folder: &Path) -> Result<Vec<(String, String)>> {
    let readers = match &subject.driver {
        Driver::Protocol(program) => std::slice::from_ref(program),
        Driver::Commands(commands) => &commands.programs,
        Driver::InProcess(_) => &[],
    };
    let words = readers.iter().chain(&subject.writer).flat_map(|program| &program.words);
    let named = words.filter(|word| Path::new(word).is_relative() && folder.join(word).is_file());
    let names: std::collections::BTreeSet<_> = named.chain(listed).collect();
    let digest = |name: &String| {
        let path = folder.join(name);
        Ok((name.clone(), sha256(&std::fs::read(&path).doing("read", &path)?)))
    };
    names.into_iter().map(digest).collect()
}
