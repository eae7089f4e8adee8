//! The harness finds every planted fault, and nothing in the controls.

mod support;

use staleproof_backends::{CONTROLS, PLANTED};
use staleproof_core::Fault;
use staleproof_core::explore::{Generator, Plan};
use staleproof_core::report::{Finding, Need, Verdict};
use staleproof_core::run::{Ending, Runner};
use staleproof_core::setup::Setup;
use staleproof_model::Kind;
use support::{fuzz, results, run, setup, snapshot};

fn first_findings(setup: &Setup) -> Vec<Finding> {
    results(setup, Plan { fail_fast: true, ..fuzz(1, 5000) })
        .findings()
        .into_iter()
        .cloned()
        .collect()
}

#[test]
fn fuzzing_catches_each_fault_with_a_short_scenario_that_replays_and_that_the_store_passes() {
    let store = setup("store");
    for planted in PLANTED {
        let faulty = setup(&format!("planted:{}", planted.name));
        let findings = first_findings(&faulty);
        let of_its_kind = findings.iter().find(|finding| Some(finding.kind()) == planted.shows);
        let finding = of_its_kind
            .or(findings.first())
            .unwrap_or_else(|| panic!("{} was missed", planted.name));
        assert!(finding.minimised && finding.steps <= 10, "{}: {finding}", planted.name);
        assert!(run(&faulty, finding.scenario()).violation(&finding.identity.symptom).is_some());
        if store
            .obstacle(&staleproof_backends::parse(finding.scenario(), planted.name).unwrap())
            .is_none()
        {
            assert_eq!(run(&store, finding.scenario()).violations, [], "{}", planted.name);
        }
        let schedule =
            staleproof_backends::parse(finding.scenario(), planted.name).unwrap().schedule;
        snapshot("planted", planted.name, &format!("{schedule}\n{finding}"));
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_fault_gives_its_own_kind_of_finding() {
    for planted in PLANTED {
        let faulty = setup(&format!("planted:{}", planted.name));
        let (generator, mut runner) = (Generator::of(&faulty), Runner::new(&faulty).unwrap());
        let shows = |case| {
            let run = runner.run(&generator.case(2, case), Ending::Thorough).unwrap();
            run.violations.iter().any(|violation| Some(violation.kind) == planted.shows)
        };
        assert!((0..5000).any(shows), "{}", planted.name);
    }
}

/// The sweep catches no fault that is not among these.
#[test]
fn the_essentials_alone_catch_every_fault() {
    let is_missed = |name: &&str| {
        let plan = Plan { essentials: true, fail_fast: true, ..Plan::default() };
        results(&setup(&format!("planted:{name}")), plan).findings().is_empty()
    };
    assert_eq!(
        PLANTED.iter().map(|planted| planted.name).filter(is_missed).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_controls_pass() {
    for control in CONTROLS {
        let results = results(
            &setup(&format!("control:{}", control.name)),
            Plan { cases: Some(500), ..support::check() },
        );
        assert_eq!(
            results.verdict(),
            Verdict::Pass,
            "{}: {:?}",
            control.name,
            results.findings().first().map(ToString::to_string)
        );
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn some_faults_are_invisible_between_calls() {
    for name in ["signature-before-wal", "errors-skip-validation"] {
        let faulty = setup(&format!("planted:{name}"));
        let (generator, mut runner) = (Generator::of(&faulty), Runner::new(&faulty).unwrap());
        let mut caught_with_pauses = false;
        for case in 0..700 {
            let mut schedule = generator.case(1, case);
            caught_with_pauses = caught_with_pauses
                || !runner.run(&schedule, Ending::Thorough).unwrap().violations.is_empty();
            schedule.steps.iter_mut().for_each(|step| step.until = None);
            assert_eq!(
                runner.run(&schedule, Ending::Thorough).unwrap().violations,
                [],
                "{name}:{schedule:?}"
            );
        }
        assert!(caught_with_pauses, "{name}");
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_surrounding_has_a_fault_that_only_it_exposes() {
    for (name, surrounding) in [
        ("immutable-on-rollback-journal", Fault::RollbackJournal),
        ("immutable-when-locked", Fault::ExclusiveLock),
        ("unescaped-path", Fault::OddPaths),
        ("ignores-overwrite", Fault::Overwrite),
        ("immutable-when-unwritable", Fault::ReadOnlyDir),
    ] {
        let results = results(
            &setup(&format!("planted:{name}")),
            Plan { cases: Some(300), ..support::check() },
        );
        assert_eq!(results.verdict(), Verdict::Fail, "{name}");
        for finding in results.findings() {
            assert!(
                finding.identity.needs.contains(&Need::Fault(surrounding)),
                "{name}: {finding}"
            );
        }
    }
}

#[test]
fn one_symptom_is_reported_once_for_each_read() {
    let results = results(&setup("planted:main-file-mtime-key"), fuzz(1, 150));
    let mut reads: Vec<_> = results
        .findings()
        .iter()
        .map(|finding| (finding.kind(), finding.read().unwrap()))
        .collect();
    reads.retain(|(kind, _)| *kind == Kind::Stale);
    reads.sort();
    assert_eq!(reads, ["count", "get", "nearest", "scan"].map(|read| (Kind::Stale, read)));
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_fault_is_one_cause_with_the_title_that_is_pinned() {
    let title = |planted: &staleproof_backends::Planted| {
        let results = results(
            &setup(&format!("planted:{}", planted.name)),
            Plan { essentials: true, ..fuzz(1, 40) },
        );
        let titles: Vec<_> = results.causes().iter().map(|cause| cause.title()).collect();
        assert_eq!(titles.len(), 1, "{}: {titles:#?}", planted.name);
        format!("{}\n  {}\n", planted.name, titles[0])
    };
    snapshot("causes", "titles", &PLANTED.iter().map(title).collect::<String>());
}
