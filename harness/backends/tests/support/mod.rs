//! What the engine's tests share.
#![allow(dead_code, reason = "each test file uses a part")]

use staleproof_core::explore::{Plan, replay, run_plan};
use staleproof_core::halt::Halt;
use staleproof_core::preflight;
use staleproof_core::report::Results;
use staleproof_core::run::{Run, Runner};
use staleproof_core::setup::Setup;
use std::time::Instant;

pub fn setup(backend: &str) -> Setup {
    preflight::prepare(staleproof_backends::spec(backend).unwrap().unwrap(), None, Halt::default())
        .unwrap()
}

pub fn results(setup: &Setup, plan: Plan) -> Results {
    run_plan(setup, &plan, Instant::now(), &mut |_| Ok(())).unwrap()
}

pub fn fuzz(seed: u64, cases: u64) -> Plan {
    Plan { fuzz: true, seed, cases: Some(cases), ..Plan::default() }
}

pub fn run(setup: &Setup, text: &str) -> Run {
    let scenario = staleproof_backends::parse(text, "test").unwrap();
    assert_eq!(setup.obstacle(&scenario), None);
    let run = replay(&mut Runner::new(setup).unwrap(), &scenario).unwrap();
    assert_eq!(run.abandoned, None);
    run
}

pub fn snapshot(folder: &str, name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("{}/../../snapshots/{folder}", env!("CARGO_MANIFEST_DIR")));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name.replace('/', "-"), text));
}

/// The plan of `check`.
pub fn check() -> Plan {
    let scenarios = staleproof_backends::built_in_scenarios();
    Plan { scenarios, essentials: true, sweep: true, fuzz: true, ..Plan::default() }
}
