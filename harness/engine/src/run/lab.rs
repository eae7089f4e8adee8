//! One worker's actors and scratch space, reused from case to case.

use super::case::Case;
use super::temporary::Temporary;
use super::{Rig, Run};
use crate::actor::{
    Actor, CommandReader, Helper, LocalReader, LocalWriter, Process, Supervision, Threaded,
};
use crate::backend::Driver;
use crate::contract::Fault;
use crate::error::Result;
use crate::schedule::{Schedule, Who};
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::PathBuf;

/// Room for the largest generated case, with its WAL and its images.
const SCRATCH_BYTES: u64 = 48 << 20;
const COPIES_OF_THE_BASE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Every reader must prove that it has recovered, and every commit that it has survived.
    Thorough,
    /// Only what is needed to leave the actors idle.
    Abrupt,
}

pub struct Lab<'a> {
    pub rig: &'a Rig,
    /// Where to copy the next case's files when its steps have run.
    pub keep_files: Option<PathBuf>,
    /// Whether a known failure is being looked for, so that missing it would mislead.
    pub exact: bool,
    /// How long a call may take.
    pub patience: std::time::Duration,
    /// The flag tells a writer in a child process from one in ours.
    actors: BTreeMap<(Who, bool), Box<dyn Actor>>,
    prober: Option<Helper>,
    folders_made: u64,
    /// Last, so that it is removed after the actors are gone.
    root: Temporary,
}

impl<'a> Lab<'a> {
    pub fn new(rig: &'a Rig) -> Result<Self> {
        let root = Temporary::new(SCRATCH_BYTES + COPIES_OF_THE_BASE * rig.base.len() as u64)?;
        Ok(Lab {
            rig,
            keep_files: None,
            exact: true,
            patience: rig.patience,
            actors: BTreeMap::new(),
            prober: None,
            folders_made: 0,
            root,
        })
    }

    /// A case whose file times happened to straddle a second, and which showed nothing, runs
    /// again at the start of one. So chance does not hide a reader that keeps whole seconds.
    pub fn run(&mut self, schedule: &Schedule, ending: Ending) -> Result<Run> {
        let run = self.run_once(schedule, ending)?;
        let matters = self.exact || schedule.faults().contains(&Fault::CoarseStat);
        if matters && run.crossed_second && self.rig.reads_times && run.violations.is_empty() {
            super::clock::await_new_second();
            return self.run_once(schedule, ending);
        }
        Ok(run)
    }

    pub(super) fn root(&self) -> &std::path::Path {
        self.root.path()
    }

    fn run_once(&mut self, schedule: &Schedule, ending: Ending) -> Result<Run> {
        let run = Case::new(self, schedule).and_then(|case| case.run(schedule, ending));
        if !run.as_ref().is_ok_and(|run| run.abandoned.is_none()) {
            self.refresh();
        }
        run
    }

    /// Ends every actor, so that nothing of earlier cases can affect the next.
    pub fn refresh(&mut self) {
        self.actors.clear();
    }

    /// No path is used twice, so nothing that a reader remembers by path carries over.
    pub(super) fn new_path(&mut self) -> PathBuf {
        self.folders_made += 1;
        self.root.path().join(format!("{:08}", self.folders_made))
    }

    pub(super) fn actor(&mut self, who: Who, apart: bool) -> Result<&mut dyn Actor> {
        let (rig, root) = (self.rig, self.root.path());
        let halt = || rig.halt.clone();
        let obeys_file_modes = who.is_reader() && rig.contract.has(Fault::ReadOnlyDir);
        let supervision = Supervision { traced: rig.traced, obeys_file_modes, owner: root.into() };
        let vacant = match self.actors.entry(key(rig, who, apart)) {
            Entry::Occupied(actor) => return Ok(&mut **actor.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let database = &rig.subject.database;
        let actor: Box<dyn Actor> = match (who, &rig.subject.driver, &rig.subject.writer) {
            (Who::Reader(_), Driver::InProcess(backend), _) => Box::new(Threaded::new(
                LocalReader::new(backend.clone()),
                obeys_file_modes,
                halt(),
            )?),
            (Who::Reader(_), Driver::Protocol(program), _) | (Who::Writer(1), _, Some(program)) => {
                Box::new(Process::new(program.clone(), supervision, halt()))
            }
            (Who::Reader(_), Driver::Commands(commands), _) => {
                let answer_file = root.join(format!("answer-{who}"));
                Box::new(CommandReader::new(commands.clone(), supervision, answer_file, halt()))
            }
            (Who::Writer(_), ..) if apart => Box::new(Helper::writer(database, halt())?),
            (Who::Writer(_), ..) => {
                Box::new(Threaded::new(LocalWriter::new(database.clone(), halt()), false, halt())?)
            }
        };
        Ok(&mut **vacant.insert(actor))
    }

    pub(super) fn kill(&mut self, who: Who, apart: bool) {
        self.actors.remove(&key(self.rig, who, apart));
    }

    /// Whether any process holds a lock on the file, and if so whether it is a write lock.
    pub(super) fn strongest_lock(&mut self, path: PathBuf) -> Result<Option<bool>> {
        match &mut self.prober {
            Some(prober) => prober,
            None => self.prober.insert(Helper::spawn(self.rig.halt.clone())?),
        }
        .strongest_lock(path)
    }
}

fn key(rig: &Rig, who: Who, apart: bool) -> (Who, bool) {
    (who, apart && !who.is_reader() && !rig.is_application(who))
}

impl Drop for Lab<'_> {
    fn drop(&mut self) {
        self.refresh();
        if !self.rig.subject.is_in_process() {
            staleproof_intercept::kill_strays(self.root.path());
        }
    }
}
