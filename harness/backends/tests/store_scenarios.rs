//! The built-in scenarios and generated cases, on the store.

mod support;

use staleproof_backends::built_in_scenarios;
use staleproof_core::evidence::Part;
use staleproof_core::explore::{GENERATOR, Generator, Plan};
use staleproof_core::render::trace;
use staleproof_core::report::Verdict;
use staleproof_core::{Fault, preflight};
use std::collections::BTreeSet;
use support::{fuzz, results, run, setup, snapshot};

#[test]
fn the_store_passes_each_scenario_with_its_pinned_trace() {
    let store = setup("store");
    for named in built_in_scenarios() {
        let run = run(&store, &named.scenario.to_string());
        assert_eq!(run.violations, [], "{}", named.name);
        let ran_as_written = |line: &&staleproof_core::evidence::Line| {
            line.part != Part::Skipped && line.missed_point().is_none()
        };
        let own = run.lines.iter().filter(|line| line.step < run.own_steps);
        assert!(own.clone().all(|line| ran_as_written(&line)), "{}", named.name);
        let mut text = trace::table(&trace::rows(&run, store.file())[..own.count()]);
        let components = run
            .lines
            .iter()
            .flat_map(|line| &line.facts)
            .filter(|(_, value)| value.ends_with("changed"));
        components.for_each(|(name, value)| text += &format!("\n| {name:<14} | {value:<9} |"));
        snapshot("scenarios", &named.name, &text);
    }
}

#[test]
fn the_locked_strategy_lifts_the_known_limit() {
    let limit =
        built_in_scenarios().into_iter().find(|named| named.name.starts_with("limits/")).unwrap();
    let schedule = limit.scenario.schedule.to_string();
    let answer = |backend| {
        let run = run(
            &setup(backend),
            &format!("backend {backend}\n{}", schedule.replace(" => text alpha", "")),
        );
        run.violations.first().map(|violation| violation.kind)
    };
    assert_eq!(answer("store"), Some(staleproof_model::Kind::Stale));
    assert_eq!(answer("store:locked"), None);
}

#[test]
fn the_default_check_passes_the_store_and_reaches_every_situation_and_step() {
    for backend in ["store", "store:locked"] {
        let results = results(&setup(backend), Plan { cases: Some(400), ..support::check() });
        assert_eq!(
            results.verdict(),
            Verdict::Pass,
            "{:?}",
            results.findings().first().map(ToString::to_string)
        );
        assert!(results.situations.len() >= 20);
        assert_eq!(results.missed_situations(), [""; 0]);
        assert!(results.step_kinds.values().all(|count| *count > 0), "{:?}", results.step_kinds);
        assert_eq!((results.notes.len(), results.abandoned), (0, 0));
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_store_survives_failing_io() {
    for backend in ["store", "store:locked"] {
        let mut backend = staleproof_backends::spec(backend).unwrap().unwrap();
        backend.contract =
            backend.contract.faults([Fault::IoErrors, Fault::FrozenStat, Fault::Replace]);
        let results = results(
            &preflight::prepare(backend, None, Default::default()).unwrap(),
            Plan { essentials: true, ..support::fuzz(1, 200) },
        );
        assert_eq!(
            results.verdict(),
            Verdict::Pass,
            "{:?}",
            results.findings().first().map(ToString::to_string)
        );
        assert!(results.step_kinds["reader fail"] > 100);
    }
}

/// If this changes, seeds have changed their meaning: raise `GENERATOR`.
#[test]
fn seeds_keep_their_schedules() {
    let generator = Generator::of(&setup("store"));
    let cases = [(0, 0), (1, 0), (1, 1), (1, 99_999), (u64::MAX, 7)];
    let text = cases
        .map(|(seed, case)| format!("# seed {seed}, case {case}\n{}", generator.case(seed, case)));
    snapshot("generated", &format!("seeds-of-generator-{GENERATOR}"), &text.join("\n"));
}

#[test]
fn twenty_generated_cases_cover_every_step_kind_with_their_pinned_traces() {
    let store = setup("store");
    let generator = Generator::of(&store);
    let mut missing: BTreeSet<_> = results(&store, fuzz(1, 0)).step_kinds.into_keys().collect();
    let mut pinned = 0;
    // The first short cases that each add their share of the missing kinds, and then the next short ones.
    for case in 0..5000 {
        let schedule = generator.case(1, case);
        let kinds = || schedule.steps.iter().flat_map(|step| step.action.kinds());
        if pinned == 20
            || schedule.steps.len() > 20
            || (!missing.is_empty() && kinds().filter(|kind| missing.contains(kind)).count() == 0)
        {
            continue;
        }
        let run = run(&store, &schedule.to_string());
        let ran = run.lines.iter().filter(|line| !matches!(line.part, Part::Skipped | Part::Audit));
        let ran: BTreeSet<_> = ran.flat_map(|line| run.steps[line.step].action.kinds()).collect();
        if (&missing - &ran).len() * (20 - pinned) <= missing.len() * (19 - pinned) {
            (missing, pinned) = (&missing - &ran, pinned + 1);
            assert_eq!(run.violations, []);
            let mut rows = trace::rows(&run, store.file());
            for row in rows.iter_mut().filter(|row| !row.window.is_empty()) {
                row.result += &format!(" ({})", row.window);
            }
            snapshot(
                "generated",
                &format!("case-{case}"),
                &format!("{}\n{}", schedule.start, trace::table(&rows)),
            );
        }
    }
    assert_eq!((pinned, missing), (20, BTreeSet::new()));
}
