//! Runs a program on one copy of its starting state, with no pause and no verdict. Drafts are made
//! from what it answers.

use crate::backend::{BackendSpec, How, WriterKind};
use crate::error::{Error, Result};
use crate::halt::Halt;
use crate::process::{Actor, Address, Job, ProcessOptions, Reply, Stop, TurnOptions};
use crate::schedule::broad_read;
use crate::scratch::Scratch;
use crate::setup::{base, template};
use crate::temporary::Temporary;
use staleproof_intercept::{Effect, Role, tracing_refusal};
use staleproof_model::{Outcome, Request};
use std::path::Path;
use std::time::Duration;

/// A first start may compile the program.
const TIMEOUT: Duration = Duration::from_secs(30);
const SCRATCH_BYTES: u64 = 256 << 20;

pub struct Rehearsal {
    pub backend: BackendSpec,
    reader: Box<dyn Actor>,
    commands: Box<dyn Actor>,
    halt: Halt,
    writes: usize,
    /// After the actors, so that the files outlast them.
    scratch: Scratch,
    _root: Temporary,
}

pub struct Called {
    pub outcome: Outcome,
    /// It wrote to the database or to its WAL.
    pub wrote: bool,
}

impl Rehearsal {
    /// The reader is not open yet.
    pub fn new(backend: BackendSpec, halt: Halt) -> Result<Self> {
        let refusal = tracing_refusal();
        if let Some(refusal) = &refusal {
            super::untraced::refuse_if_unsafe(&backend, refusal.cause())?;
        }
        let image = base::make(&backend, refusal.is_none(), &halt)?.image;
        let root = backend.temporary(SCRATCH_BYTES)?;
        let scratch = Scratch::create(root.new_path(), &backend.database.file, None, &image, None)?;
        if !image.is_missing() {
            template::set_journal_mode(scratch.path(Role::Db), backend.database.journal, &halt)?;
        }
        let options = || ProcessOptions {
            number: 1,
            own_path: root.new_path(),
            launcher: backend.launcher(root.path(), refusal.is_none(), halt.clone()),
        };
        Ok(Rehearsal {
            reader: backend.driver.start(options())?,
            commands: WriterKind::Commands.start(&backend, options())?,
            backend,
            halt,
            writes: 0,
            scratch,
            _root: root,
        })
    }

    /// The one that holds the database.
    pub fn folder(&self) -> &Path {
        self.scratch.paths.folder.path()
    }

    pub fn address(&self) -> Option<Address> {
        self.reader.address()
    }

    /// What a server logged during the last call, or has logged since.
    pub fn log(&mut self) -> Vec<String> {
        self.reader.last_log()
    }

    pub fn open(&mut self) -> Result<Outcome> {
        Ok(self.call(Request::Open, false)?.outcome)
    }

    /// Makes the read in this place of the backend's list.
    pub fn read(&mut self, place: usize) -> Result<Outcome> {
        let read = broad_read(self.backend.contract.reads[place]);
        Ok(self.call(Request::Read(read), false)?.outcome)
    }

    pub fn read_all(&mut self) -> Result<Vec<Outcome>> {
        (0..self.backend.contract.reads.len()).map(|place| self.read(place)).collect()
    }

    /// Makes the `{n}` of further writes one that no case comes to.
    pub fn skip_numbers(&mut self) {
        self.writes = 900_000;
    }

    /// For one of the program's own.
    pub fn write(&mut self, name: &str) -> Result<Called> {
        let mut writes = self.backend.writes.iter();
        let is_command = writes.any(|write| write.name == name && matches!(write.how, How::Run(_)));
        self.writes += 1;
        self.call(Request::NamedWrite { name: name.into(), serial: self.writes }, is_command)
    }

    fn call(&mut self, request: Request, is_command: bool) -> Result<Called> {
        let actor = if is_command { &mut self.commands } else { &mut self.reader };
        let options = TurnOptions::undisturbed(self.backend.timeout.unwrap_or(TIMEOUT));
        let (stop, activity) = actor.start(Job::Request(request), &self.scratch.paths, options)?;
        if self.halt.is_set() {
            return Err(Error::Inconclusive("the run was interrupted".into()));
        }
        let outcome = match stop {
            Stop::Done(Reply::Outcome(outcome)) => outcome,
            _ => Outcome::Hung,
        };
        let wrote =
            [Role::Db, Role::Wal].iter().any(|it| activity.effects.contains(&Effect::Wrote(*it)));
        Ok(Called { outcome, wrote })
    }
}
