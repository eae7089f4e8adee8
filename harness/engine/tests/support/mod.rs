//! What the engine's tests share.
#![allow(dead_code, reason = "each test file uses a part")]

use staleproof::internal::{
    Halt, Lab, Plan, Results, Rig, Run, Scenario, built_in_backend, conduct, replay,
};
use std::time::Instant;

pub fn rig(backend: &str) -> Rig {
    Rig::prepare(built_in_backend(backend).unwrap().unwrap(), None, Halt::default()).unwrap()
}

pub fn results(rig: &Rig, plan: Plan) -> Results {
    conduct(rig, &plan, Instant::now(), &mut |_| Ok(())).unwrap()
}

pub fn fuzz(seed: u64, cases: u64) -> Plan {
    Plan { fuzz: true, seed, cases: Some(cases), ..Plan::default() }
}

pub fn run(rig: &Rig, text: &str) -> Run {
    let scenario = Scenario::parse(text, "test").unwrap();
    assert_eq!(rig.obstacle(&scenario), None);
    let run = replay(&mut Lab::new(rig).unwrap(), &scenario).unwrap();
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
