//! A worker's scratch folder, with the rewound processes that know its paths.

use super::Setup;
use crate::error::Result;
use crate::image::Image;
use crate::process::{Launcher, RewoundProcesses};
use crate::schedule::{OddPath, ProcessId};
use crate::scratch::{Scratch, Spare};
use crate::temporary::Temporary;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

/// Room for the largest generated case, with its WAL and its images.
const SCRATCH_BYTES: u64 = 48 << 20;
const COPIES_OF_THE_BASE: u64 = 16;

#[derive(Clone)]
pub struct Workspace {
    /// `None` where every process starts cold.
    pub rewound: Option<Arc<RewoundProcesses>>,
    /// For the copies in which states are recovered.
    pub spare_copy: Arc<Spare>,
    /// For the cases' own databases. A process that lives on might know such a file by its inode.
    spare_database: Option<Arc<Spare>>,
    /// Last, so that it is removed after the processes are gone.
    pub root: Arc<Temporary>,
}

impl Workspace {
    pub fn own_path(&self, process: ProcessId) -> PathBuf {
        self.root.path().join(format!("own-{process}"))
    }

    /// A new case's folder, with this state as the database `name`.
    pub fn copy_of(&self, state: &Image, name: &str, odd: Option<OddPath>) -> Result<Scratch> {
        Scratch::create(self.case_path(state), name, odd, state, self.spare_database.clone())
    }

    /// A free path for a case's folder. A copy of a process has its first case's path in its memory.
    fn case_path(&self, state: &Image) -> PathBuf {
        if let Some(former) = state.former_place_in(&self.root) {
            return former;
        } else if !self.rewound.as_ref().is_some_and(|it| it.reuses_paths) {
            return self.root.new_path();
        }
        let mut paths = (1..).map(|number| self.root.path().join(format!("case-{number:03}")));
        paths.find(|path| !path.exists()).expect("there is no end of numbers")
    }
}

impl Setup {
    pub(crate) fn cold_workspace(&self) -> Result<Workspace> {
        let bytes = SCRATCH_BYTES + COPIES_OF_THE_BASE * self.base.size() as u64;
        let root = Arc::new(self.backend.temporary(bytes)?);
        let spare = || Arc::new(Spare::new(root.new_path()));
        let spare_database = (!self.has_lasting_processes()).then(spare);
        Ok(Workspace { rewound: None, spare_copy: spare(), spare_database, root })
    }

    /// Whether some of the user's code lives on from case to case, and may remember a path.
    fn has_lasting_processes(&self) -> bool {
        self.capabilities.shares_process
            || self.backend.driver.outlives_cases()
            || self.backend.writer.is_some()
    }

    /// One that was put back, if there is one.
    pub(crate) fn workspace_with_copies(&self) -> Result<Workspace> {
        let mut idle = self.idle_workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.traced || !self.backend.copies.are_trusted() {
            idle.clear();
            return self.cold_workspace();
        } else if let Some(workspace) = idle.pop() {
            return Ok(workspace);
        }
        let reuses_paths = !self.has_lasting_processes();
        let rewound = RewoundProcesses::new(self.backend.copies.clone(), reuses_paths);
        Ok(Workspace { rewound: Some(Arc::new(rewound)), ..self.cold_workspace()? })
    }

    pub(crate) fn put_back(&self, workspace: Workspace) {
        self.idle_workspaces.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
    }

    /// For the user's code, which may change the databases in the workspace alone.
    pub(crate) fn launcher(&self, workspace: &Workspace) -> Launcher {
        let mut launcher =
            self.backend.launcher(workspace.root.path(), self.traced, self.halt.clone());
        launcher.rewound.clone_from(&workspace.rewound);
        launcher
    }

    /// From now on every process starts cold, and nothing that a copy has answered is used.
    pub(crate) fn give_up_copies(&self, reason: &str) {
        self.backend.copies.distrust(reason);
        self.outputs.clear();
        self.serial_runs.clear();
        self.restarts.clear();
    }
}
