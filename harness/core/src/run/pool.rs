//! One worker's processes, which are started on demand and kept from case to case.

use crate::Fault;
use crate::backend::WriterKind;
use crate::error::Result;
use crate::process::{Actor, Helper, ProcessOptions, RewoundProcesses};
use crate::schedule::ProcessId;
use crate::setup::{Setup, Workspace};
use staleproof_intercept::Lock;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub struct ProcessPool<'a> {
    pub(super) setup: &'a Setup,
    /// How long a call may take.
    pub timeout: Duration,
    /// A known failure is being cut down. It is confirmed afterwards, so no check need be made twice.
    pub is_shrinking: bool,
    /// Whether short timeouts may end late, so that a long step of the clock is quick.
    pub skips_ticks: bool,
    /// Whether calls note where they read the main file.
    pub lists_pages: bool,
    pub sampler: Option<Arc<crate::source::Sampler>>,
    /// A writer may be of several kinds, from case to case or from call to call.
    actors: BTreeMap<(ProcessId, Option<WriterKind>), Box<dyn Actor>>,
    prober: Option<Helper>,
    /// The workspace's, while processes start cold.
    pub(super) set_aside: Option<Arc<RewoundProcesses>>,
    /// Last, so that it is removed after the actors are gone.
    pub(crate) workspace: Workspace,
}

impl<'a> ProcessPool<'a> {
    pub(super) fn new(setup: &'a Setup, workspace: Workspace) -> Self {
        ProcessPool {
            setup,
            timeout: setup.timeout,
            is_shrinking: false,
            skips_ticks: false,
            lists_pages: false,
            sampler: None,
            actors: BTreeMap::new(),
            prober: None,
            set_aside: None,
            workspace,
        }
    }

    pub fn reader(&mut self, number: u8) -> Result<&mut dyn Actor> {
        let key = (ProcessId::Reader(number), None);
        if !self.actors.contains_key(&key) {
            let mut options = self.options(key.0);
            options.launcher.obeys_file_modes = self.setup.contract.has(Fault::ReadOnlyDir);
            self.actors.insert(key, self.setup.backend.driver.start(options)?);
        }
        Ok(&mut **self.actors.get_mut(&key).expect("it has been started"))
    }

    pub fn writer(&mut self, number: u8, kind: WriterKind) -> Result<&mut dyn Actor> {
        let key = (ProcessId::Writer(number), Some(kind));
        if !self.actors.contains_key(&key) {
            self.actors.insert(key, kind.start(&self.setup.backend, self.options(key.0))?);
        }
        Ok(&mut **self.actors.get_mut(&key).expect("it has been started"))
    }

    fn options(&self, process: ProcessId) -> ProcessOptions {
        let launcher = self.setup.launcher(&self.workspace);
        let own_path = self.workspace.own_path(process);
        ProcessOptions { number: process.number(), own_path, launcher }
    }

    /// For runs that no cold start need confirm.
    pub(super) fn workspace_with_copies(&self) -> Workspace {
        let mut workspace = self.workspace.clone();
        workspace.rewound = workspace.rewound.or(self.set_aside.clone());
        workspace
    }

    pub fn stop(&mut self, process: ProcessId) {
        self.actors.retain(|(other, _), _| *other != process);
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
        if self.workspace.rewound.is_some() {
            self.setup.put_back(self.workspace.clone());
        } else if !self.setup.capabilities.shares_process {
            staleproof_intercept::kill_strays(self.workspace.root.path());
        }
    }
}
