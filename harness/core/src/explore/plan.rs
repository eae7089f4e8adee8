//! What a run is asked to do.

use crate::driver::Capabilities;
use crate::error::{Doing, Result};
use crate::schedule::Scenario;
use crate::setup::Setup;
use crate::text::{read_text, sha256};
use std::path::Path;
use std::time::Duration;

/// The seed of a run that names none and must not flake.
pub const DEFAULT_SEED: u64 = 1;
pub const PIN_EXTENSION: &str = "trace";
const MAX_FOLDER_DEPTH: usize = 16;

#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub scenario: Scenario,
    /// The trace that the user has pinned for it.
    pub pinned: Option<String>,
}

#[derive(Clone)]
pub struct Plan {
    pub scenarios: Vec<Named>,
    pub sweep: bool,
    pub fuzz: bool,
    pub seed: u64,
    /// For each explorer.
    pub cases: Option<u64>,
    pub time: Option<Duration>,
    pub preemptions: u8,
    /// Whether the sweep leaves out points that commute with the peer's action.
    pub reduce: bool,
    pub jobs: usize,
    /// Which of how many, from 1.
    pub shard: (u64, u64),
    pub fail_fast: bool,
    pub required: Vec<String>,
}

impl Default for Plan {
    fn default() -> Self {
        Plan {
            scenarios: Vec::new(),
            sweep: false,
            fuzz: false,
            seed: DEFAULT_SEED,
            cases: None,
            time: None,
            preemptions: 1,
            reduce: true,
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            shard: (1, 1),
            fail_fast: false,
            required: Vec::new(),
        }
    }
}

impl Plan {
    /// The built-in scenarios, then the sweep, then fuzzing.
    pub fn check() -> Self {
        Plan { scenarios: built_in_scenarios(), sweep: true, fuzz: true, ..Plan::default() }
    }

    /// How many cases the sweep and the fuzzer may run. A sweep by itself runs to its end.
    pub(super) fn counts(&self, setup: &Setup) -> (u64, u64) {
        let usual = match setup.capabilities {
            Capabilities { shares_process: true, .. } => (900, 600),
            Capabilities { remembers: true, .. } => (2000, 600),
            _ => (300, 150),
        };
        match (self.cases, self.time) {
            (Some(cases), _) => (cases, cases),
            (None, Some(_)) => (u64::MAX, u64::MAX),
            (None, None) if self.sweep && self.fuzz => usual,
            (None, None) => (u64::MAX, 8 * usual.1),
        }
    }

    /// Equal for all shards of one run.
    pub(super) fn fingerprint(&self, setup: &Setup) -> String {
        let scenarios: String =
            self.scenarios.iter().map(|named| named.scenario.to_string()).collect();
        let backend = format!("{:?} {:?} {:?}", setup.contract, setup.identity(), setup.pauses);
        let backend = backend + &setup.subject.database.setup + &setup.subject.database.put;
        format!(
            "backend {} ({:.8}), seed {}, sweep {}, fuzz {}, cases {:?}, time {:?}, preemptions {}, scenarios {:.8}",
            Path::new(&setup.subject.name).file_name().unwrap_or_default().display(),
            sha256(backend.as_bytes()),
            self.seed,
            self.sweep,
            self.fuzz,
            self.cases,
            self.time,
            self.preemptions,
            sha256(scenarios.as_bytes()),
        )
    }
}

pub fn built_in_scenarios() -> Vec<Named> {
    let parse = |(name, text): (&str, &str)| {
        let scenario = Scenario::parse(text, name).expect("the built-in scenarios are tested");
        Named { name: name.into(), scenario, pinned: None }
    };
    staleproof_scenarios::all().into_iter().map(parse).collect()
}

/// One file, or every `.scenario` file in and below a folder, in order of name.
pub fn scenarios_in(path: &Path) -> Result<Vec<Named>> {
    fn collect(path: &Path, depth: usize, found: &mut Vec<Named>) -> Result<()> {
        if path.is_dir() && depth < MAX_FOLDER_DEPTH {
            let entries =
                std::fs::read_dir(path).doing("read", path)?.map(|entry| Ok(entry?.path()));
            let mut paths = entries.collect::<std::io::Result<Vec<_>>>().doing("read", path)?;
            paths.retain(|path| {
                !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            });
            paths.sort();
            return paths.iter().try_for_each(|path| collect(path, depth + 1, found));
        }
        if depth == 0
            || path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("scenario"))
        {
            let pin = path.with_extension(PIN_EXTENSION);
            let pinned = pin.is_file().then(|| read_text(&pin)).transpose()?;
            found.push(Named {
                name: path.to_string_lossy().into(),
                scenario: Scenario::load(path)?,
                pinned,
            });
        }
        Ok(())
    }
    let mut found = Vec::new();
    collect(path, 0, &mut found).map(|()| found)
}
