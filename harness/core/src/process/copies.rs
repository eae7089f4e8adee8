//! Started processes that are rewound and run again, in place of new starts.

use crate::text::{excerpt, plural};
use staleproof_intercept::{Port, Rewound};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// For one worker.
const MAX_REWOUND: usize = 32;
/// For all workers together. Each rewound process takes its saved size twice.
const MAX_SAVED_BYTES: usize = 2 << 30;
/// A worker keeps so many whatever their size: two for a case, and one for its reference.
const ALWAYS_KEPT: usize = 3;
/// A snapshot may come at a bad moment, so a program gets a few chances.
const REFUSALS_ALLOWED: u64 = 2;

/// Whether one backend's processes may be copied, and how that has gone.
#[derive(Default)]
pub struct Copies(Mutex<State>);

#[derive(Default)]
struct State {
    /// Why every process must start cold.
    distrust: Option<String>,
    /// By the command, as the backend file gives it.
    programs: BTreeMap<String, Record>,
}

#[derive(Default)]
struct Record {
    cold_starts: u64,
    copies: u64,
    refusals: u64,
    last_refusal: String,
}

impl Record {
    fn is_hopeless(&self) -> bool {
        self.refusals > REFUSALS_ALLOWED && self.refusals > self.copies
    }
}

impl Copies {
    pub fn switched_off() -> Self {
        let copies = Copies::default();
        copies.distrust("copies are switched off");
        copies
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn are_trusted(&self) -> bool {
        self.state().distrust.is_none()
    }

    /// Whether a copy has run, and more may.
    pub fn are_in_use(&self) -> bool {
        let state = self.state();
        state.distrust.is_none() && state.programs.values().any(|record| record.copies > 0)
    }

    /// The first reason stands.
    pub fn distrust(&self, reason: &str) {
        self.state().distrust.get_or_insert_with(|| reason.into());
    }

    fn record<T>(&self, command: &str, change: impl FnOnce(&mut Record) -> T) -> T {
        change(self.state().programs.entry(command.into()).or_default())
    }

    pub(super) fn count_cold_start(&self, command: &str) {
        self.record(command, |record| record.cold_starts += 1);
    }

    /// For `--verbose`.
    pub fn describe(&self) -> Vec<String> {
        let (state, mut lines) = (self.state(), Vec::new());
        for (command, record) in &state.programs {
            let mut line = format!(
                "`{}`: {}, {} from a copy",
                excerpt(command, 100),
                plural(record.cold_starts as usize, "cold start"),
                record.copies
            );
            if record.refusals > 0 {
                line += &format!("; no copy where {}", excerpt(&record.last_refusal, 200));
            }
            lines.push(line);
        }
        if let (Some(reason), false) = (&state.distrust, lines.is_empty()) {
            lines.push(format!("processes start cold, since {reason}"));
        }
        lines
    }
}

/// All that two starts must share for one to stand for the other.
#[derive(PartialEq)]
pub(super) struct StartKey {
    /// The arguments and the environment, with their placeholders filled.
    pub words: Vec<String>,
    /// Where an overlay leads.
    pub database: Option<PathBuf>,
    pub has_virtual_clock: bool,
    pub obeys_file_modes: bool,
}

pub(super) struct RewoundProcess {
    pub key: StartKey,
    pub process: Rewound,
    /// The one that it was told to use.
    pub port: Option<Port>,
}

/// One worker's.
pub struct RewoundProcesses {
    copies: Arc<Copies>,
    /// Whether a path is used for more than one case.
    pub reuses_paths: bool,
    max_bytes: usize,
    /// The one that ran last is at the back.
    processes: Mutex<VecDeque<RewoundProcess>>,
}

impl RewoundProcesses {
    pub fn new(copies: Arc<Copies>, reuses_paths: bool) -> Self {
        let max_bytes =
            MAX_SAVED_BYTES / std::thread::available_parallelism().map_or(1, usize::from);
        RewoundProcesses { copies, reuses_paths, max_bytes, processes: Mutex::default() }
    }

    fn processes(&self) -> MutexGuard<'_, VecDeque<RewoundProcess>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.processes().is_empty()
    }

    pub(super) fn may_copy(&self, command: &str) -> bool {
        self.copies.are_trusted() && !self.copies.record(command, |record| record.is_hopeless())
    }

    pub(super) fn take(&self, key: &StartKey) -> Option<RewoundProcess> {
        let mut processes = self.processes();
        let place = processes.iter().rposition(|it| it.key == *key && it.process.is_current())?;
        processes.remove(place)
    }

    pub(super) fn count_copy(&self, command: &str) {
        self.copies.record(command, |record| record.copies += 1);
    }

    pub(super) fn count_refusal(&self, command: &str, reason: String) {
        self.copies.record(command, |record| {
            record.refusals += 1;
            record.last_refusal = reason;
        });
    }

    pub(super) fn keep(&self, process: RewoundProcess) {
        let mut processes = self.processes();
        processes.push_back(process);
        let bytes =
            |all: &VecDeque<RewoundProcess>| all.iter().map(|it| it.process.bytes).sum::<usize>();
        while processes.len() > MAX_REWOUND
            || (processes.len() > ALWAYS_KEPT && bytes(&processes) > self.max_bytes)
        {
            processes.pop_front();
        }
    }
}
