//! Workers, shards and the sweep's reduction change what a run costs, never what it finds.

mod support;

use staleproof_core::explore::Plan;
use staleproof_core::report::Results;
use std::collections::BTreeSet;
use support::{fuzz, results, setup};

#[test]
fn the_number_of_jobs_does_not_change_the_findings() {
    let faulty = setup("planted:checks-only-live-wal");
    let with = |jobs| {
        let results = results(&faulty, Plan { jobs, ..fuzz(7, 40) });
        (results.steps, results.findings().into_iter().cloned().collect::<Vec<_>>())
    };
    let alone = with(1);
    assert!(alone.1.len() > 3);
    assert_eq!(with(2), alone);
    assert_eq!(with(5), alone);
}

#[test]
fn reads_that_fail_alike_are_put_off_and_still_all_reported() {
    let plan = Plan { essentials: true, jobs: 1, ..Plan::default() };
    let results = results(&setup("planted:always-immutable"), plan);
    let symptoms = results.candidates.iter().map(|found| &found.identity.symptom);
    let stale = symptoms.filter(|symptom| symptom.kind == staleproof_model::Kind::Stale);
    assert!(stale.map(|symptom| &symptom.request).collect::<BTreeSet<_>>().len() > 1);
    assert!(results.doubts.is_empty());
}

#[test]
fn feedback_adds_cases_that_do_not_depend_on_the_number_of_jobs() {
    let faulty = setup("planted:probes-without-lock");
    let [one, three] = [1, 3].map(|jobs| results(&faulty, Plan { jobs, ..fuzz(1, 256) }));
    assert!(one.candidates.iter().any(|found| found.scenario().contains("origin feedback")));
    assert_eq!((one.steps, one.findings()), (three.steps, three.findings()));
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn three_shards_merged_equal_one_run() {
    let faulty = setup("planted:get-skips-validation");
    let part = |shard| results(&faulty, Plan { shard, cases: Some(400), ..support::check() });
    let whole = part((1, 1));
    let merged = Results::merge([3, 1, 2].map(|k| (k.to_string(), part((k, 3)))).into()).unwrap();
    assert!(!whole.findings().is_empty());
    assert_eq!(merged.findings(), whole.findings());
    let essentials = |it: &Results| it.essentials.map(|it| (it.run, it.total, it.windows));
    assert_eq!(essentials(&merged), essentials(&whole));
    let coverage = |it: Results| {
        (it.cases, it.steps, it.sweep, it.situations, it.pause_points, it.step_kinds, it.scenarios)
    };
    assert_eq!(coverage(merged), coverage(whole));
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn skipping_commuting_points_loses_no_finding() {
    for name in ["errors-skip-validation", "two-statements", "copies-with-wal"] {
        let faulty = setup(&format!("planted:{name}"));
        let [reduced, full] = [true, false]
            .map(|reduce| results(&faulty, Plan { sweep: true, reduce, ..Plan::default() }));
        let leads = |results: &Results| {
            results.candidates.iter().map(|found| found.lead.clone()).collect::<BTreeSet<_>>()
        };
        assert!(!leads(&full).is_empty() && reduced.cases < full.cases, "{name}");
        assert_eq!(leads(&reduced), leads(&full), "{name}");
        assert_eq!(
            reduced.sweep.map(|sweep| sweep.covered),
            reduced.sweep.map(|sweep| sweep.total)
        );
    }
}

#[test]
fn a_second_preemption_extends_the_sweep() {
    let control = setup("control:guarded");
    let sweep = |shard, preemptions| {
        results(&control, Plan { sweep: true, shard, preemptions, ..Plan::default() })
    };
    let [one, two] = [1, 2].map(|preemptions| sweep((1, 700), preemptions));
    let coverage = two.sweep.unwrap();
    assert_eq!((coverage.extended, two.cases), (one.cases, one.cases + coverage.deeper_cases));
    assert!(coverage.deeper_cases > 10 * one.cases);
    assert!(two.findings().is_empty());
}
