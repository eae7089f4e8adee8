//! What a run is asked to do.

use super::cost::Effort;
use crate::error::{Error, Result};
use crate::scenario::NamedScenario;
use crate::setup::Setup;
use crate::text::sha256;
use std::path::Path;
use std::time::Duration;

/// The seed of a run that names none and must not flake.
pub const DEFAULT_SEED: u64 = 1;
/// With no budget, a reader whose cases are this quick gets a fixed number of them from each
/// explorer, and a slower one as many as fit the time.
const QUICK_CASE_SECONDS: f64 = 0.1;
const USUAL_CASES: u64 = 600;
const SECONDS_PER_EXPLORER: f64 = 16.0;

#[derive(Clone)]
pub struct Plan {
    pub scenarios: Vec<NamedScenario>,
    pub essentials: bool,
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
            essentials: false,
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
    /// Without a write, only the essentials and the user's own scenarios have something to test.
    pub(super) fn fitted_to(&self, setup: &Setup) -> Result<Plan> {
        let mut plan = self.clone();
        if setup.has_writes() {
            return Ok(plan);
        } else if !plan.essentials && (plan.sweep || plan.fuzz) {
            return Err(Error::Usage(
                "with no `put` and no [[write]], only `check` has something to test".into(),
            ));
        }
        (plan.sweep, plan.fuzz) = (false, false);
        plan.scenarios.retain(|named| !named.built_in);
        Ok(plan)
    }

    /// How many of the scenarios are the user's. They come first.
    pub(super) fn own_scenarios(&self) -> u64 {
        self.scenarios.iter().take_while(|named| !named.built_in).count() as u64
    }

    /// How many cases the sweep and the fuzzer may run. A sweep by itself runs to its end.
    pub(super) fn counts(&self, setup: &Setup) -> (u64, u64) {
        let cost = Effort::TYPICAL.seconds(setup);
        // Whole powers of two, so that the count seldom differs between two runs.
        let affordable =
            ((SECONDS_PER_EXPLORER / cost) as u64).checked_ilog2().map_or(0, |power| 1 << power);
        // A copy of a process is quick to start, but its references may each need one too.
        let is_quick = cost <= QUICK_CASE_SECONDS
            && (setup.backend.driver.outlives_cases() || !setup.backend.copies.are_in_use());
        let usual = if is_quick { USUAL_CASES } else { affordable.min(USUAL_CASES) };
        let (sweep, fuzz) = match (self.cases, self.time) {
            (Some(cases), _) => (cases, cases),
            (None, Some(_)) => (u64::MAX, u64::MAX),
            (None, None) if self.essentials => (usual, usual),
            (None, None) => (u64::MAX, 8 * usual.max(1)),
        };
        // The sweep runs each of its scenes once before its first case. After the essentials, that is
        // worth it only for a reader that is quick.
        let allowed = self.time.map_or(SECONDS_PER_EXPLORER, |time| time.as_secs_f64() / 4.0);
        let scenes = super::sweep::scenes(&setup.profile(), &[]);
        let planning =
            cost / 2.0 * scenes.iter().filter(|scene| !scene.inside.is_empty()).count() as f64;
        let skips_sweep = self.essentials
            && self.preemptions == 1
            && cost > QUICK_CASE_SECONDS
            && planning > allowed;
        (if skips_sweep { 0 } else { sweep }, fuzz)
    }

    /// Equal for all shards of one run.
    pub(super) fn fingerprint(&self, setup: &Setup) -> String {
        let scenarios: String =
            self.scenarios.iter().map(|named| named.scenario.to_string()).collect();
        let backend = format!("{:?} {:?} {:?}", setup.contract, setup.identity(), setup.pauses);
        let writes: String = setup.backend.writes.iter().map(|write| &*write.name).collect();
        let backend =
            backend + &writes + &setup.backend.database.setup + &setup.backend.database.put;
        format!(
            "backend {} ({:.8}), seed {}, sweep {}, fuzz {}, cases {:?}, time {:?}, preemptions {}, scenarios {:.8}",
            Path::new(&setup.backend.name).file_name().unwrap_or_default().display(),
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
