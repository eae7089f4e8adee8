//! One worker's actors, which are started on demand and kept from case to case.

use crate::backend::{WriterCapabilities, writer_for};
use crate::contract::Fault;
use crate::error::Result;
use crate::process::{Actor, Helper, ProcessOptions, Supervision};
use crate::schedule::Who;
use crate::setup::Setup;
use crate::temporary::Temporary;
use staleproof_intercept::Lock;
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;
use std::time::Duration;

/// Room for the largest generated case, with its WAL and its images.
const SCRATCH_BYTES: u64 = 48 << 20;
const COPIES_OF_THE_BASE: u64 = 16;

/// One writer may be played by several actors, of which each case uses one.
type Seat = (Who, Option<WriterCapabilities>);

/// Decides which actor plays a writer.
#[derive(Clone, Copy)]
pub struct Manner {
    /// The harness's own writers run in helper processes.
    pub writers_in_children: bool,
    /// The call is a named write that is a command.
    pub errand: bool,
}

pub struct ProcessPool<'a> {
    setup: &'a Setup,
    /// How long a call may take.
    pub timeout: Duration,
    /// A known failure is being cut down. It is confirmed afterwards, so no check need be made twice.
    pub is_shrinking: bool,
    /// Whether short timeouts may end late, so that a long step of the clock is quick.
    pub skips_ticks: bool,
    pub sampler: Option<std::sync::Arc<crate::source::Sampler>>,
    actors: BTreeMap<Seat, Box<dyn Actor>>,
    prober: Option<Helper>,
    /// Last, so that it is removed after the actors are gone.
    pub root: Temporary,
}

impl<'a> ProcessPool<'a> {
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let root = Temporary::new(SCRATCH_BYTES + COPIES_OF_THE_BASE * setup.base.size() as u64)?;
        Ok(ProcessPool {
            setup,
            timeout: setup.timeout,
            is_shrinking: false,
            skips_ticks: false,
            sampler: None,
            actors: BTreeMap::new(),
            prober: None,
            root,
        })
    }

    fn seat(&self, who: Who, manner: Manner) -> Seat {
        match who {
            Who::Writer(number) => (
                who,
                Some(
                    writer_for(
                        &self.setup.backend,
                        number,
                        manner.writers_in_children,
                        manner.errand,
                    )
                    .capabilities(),
                ),
            ),
            _ => (who.actor(), None),
        }
    }

    pub fn actor(&mut self, who: Who, manner: Manner) -> Result<&mut dyn Actor> {
        let setup = self.setup;
        let vacant = match self.actors.entry(self.seat(who, manner)) {
            Entry::Occupied(actor) => return Ok(&mut **actor.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let obeys_file_modes = who.is_reader() && setup.contract.has(Fault::ReadOnlyDir);
        let supervision = Supervision { obeys_file_modes, ..setup.supervision(self.root.path()) };
        let options = ProcessOptions {
            number: who.number(),
            own_path: self.root.new_path(),
            supervision,
            halt: setup.halt.clone(),
        };
        let actor = match who {
            Who::Writer(number) => {
                writer_for(&setup.backend, number, manner.writers_in_children, manner.errand)
                    .start(options)
            }
            _ => setup.backend.driver.start(options),
        };
        Ok(&mut **vacant.insert(actor?))
    }

    pub fn stop(&mut self, who: Who, manner: Manner) {
        self.actors.remove(&self.seat(who, manner));
    }

    pub fn stop_all(&mut self) {
        self.actors.clear();
    }

    /// Asks from another process, since opening the file here would drop our own locks.
    pub fn strongest_lock(&mut self, path: &Path) -> Result<Lock> {
        let prober = match &mut self.prober {
            Some(prober) => prober,
            None => self.prober.insert(Helper::spawn(self.setup.halt.clone())?),
        };
        prober.strongest_lock(path.into())
    }
}

impl Drop for ProcessPool<'_> {
    fn drop(&mut self) {
        self.stop_all();
        if !self.setup.capabilities.shares_process {
            staleproof_intercept::kill_strays(self.root.path());
        }
    }
}
