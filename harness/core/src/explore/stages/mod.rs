//! A worker's way through a plan. Each stage holds what the workers share of it.

mod essentials;
mod fuzz;
mod scenarios;
mod sweep;

use super::plan::Plan;
use super::shared::Shared;
use super::worker::Worker;
use crate::error::Result;
use crate::setup::Setup;
use essentials::EssentialStage;
use fuzz::FuzzStage;
use scenarios::ScenarioStage;
use std::sync::OnceLock;
use sweep::SweepStage;

/// Some essentials run twice.
const ESTIMATE_MARGIN: f64 = 1.5;

pub struct Stages {
    own_scenarios: ScenarioStage,
    essentials: EssentialStage,
    built_in_scenarios: ScenarioStage,
    sweep: SweepStage,
    fuzz: FuzzStage,
    /// How many cases the sweep and the fuzzer may run, once the reader's pace is known.
    counts: OnceLock<(u64, u64)>,
}

impl Stages {
    pub fn new(shared: &Shared, setup: &Setup) -> Self {
        let plan = shared.plan;
        Stages {
            own_scenarios: ScenarioStage::new(0..plan.own_scenarios()),
            essentials: EssentialStage::new(&shared.profile, setup.quiet_windows as u64),
            built_in_scenarios: ScenarioStage::new(
                plan.own_scenarios()..plan.scenarios.len() as u64,
            ),
            sweep: SweepStage::new(plan),
            fuzz: FuzzStage::new(shared),
            counts: OnceLock::new(),
        }
    }

    pub fn run(&self, worker: &mut Worker) -> Result<()> {
        let plan = worker.shared.plan;
        self.own_scenarios.run(worker)?;
        if plan.essentials {
            self.essentials.run(worker)?;
        }
        worker.follow_postponed()?;
        self.built_in_scenarios.run(worker)?;
        let (sweep_cases, fuzz_cases) =
            *self.counts.get_or_init(|| plan.counts(worker.runner.setup));
        if plan.sweep && (sweep_cases > 0 || !plan.essentials) {
            self.sweep.run(worker, sweep_cases)?;
        }
        if plan.fuzz {
            self.fuzz.run(worker, fuzz_cases)?;
        }
        Ok(())
    }

    pub fn counts(&self) -> Option<(u64, u64)> {
        self.counts.get().copied()
    }

    /// Until the essentials are done.
    pub fn seconds_left(&self, setup: &Setup, plan: &Plan) -> f64 {
        self.essentials.seconds_left(setup, plan.shard) * ESTIMATE_MARGIN / plan.jobs as f64
    }
}
