//! Keeping a gate: regressions, known findings, snapshots, shards and signals.

mod support;

use rustix::process::{Pid, Signal, kill_process};
use std::process::Stdio;
use support::{Project, USUAL_FAULTS, processes_marked, wait_until};

#[test]
fn an_adopted_finding_guards_its_fix() {
    let project = Project::python("immutable", "");
    project
        .run("check --fail-fast")
        .exits(1)
        .says("Replay: staleproof replay staleproof-out/findings/stale-count.scenario");
    project.run("adopt staleproof-out/findings/stale-count.scenario").exits(0);
    project.run("run staleproof-scenarios").exits(1);
    project.choose("plain", "");
    project.run("check --cases 0 --verbose").exits(0).says("scenarios: 4 run");
    assert_eq!(project.findings().len(), 0);
    assert!(!project.path("staleproof-out/findings").exists());
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn accepting_one_cause_hides_no_other_and_a_fix_is_reported() {
    let project = Project::python("fingerprint-cache", USUAL_FAULTS);
    let check = "fuzz --seed 1 --cases 150";
    project.run(check).exits(1).says("a cache keyed on file times");
    project
        .run("adopt staleproof-out/findings/*.scenario --accept 'clocks are \"fine\" here'")
        .exits(0);
    project.run(check).exits(0).says("clocks are \"fine\" here");
    // The same kind of finding on the same reads, from another cause.
    project.choose("mtime-cache", USUAL_FAULTS);
    project.run(&format!("{check} --verbose")).exits(1).says("its `accept` line does not apply");
    project.choose("plain", USUAL_FAULTS);
    project.run(check).exits(0).says("no longer fails");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_pinned_trace_changes_only_when_its_owner_accepts_the_change() {
    let project = Project::new();
    project.write("staleproof-scenarios/a.scenario", "r1 open\nr1 count");
    project.shell("CI=true staleproof pin").exits(2).says("never written in CI");
    project.run("pin").exits(0);
    project.run("check --backend store --cases 0").exits(0);
    project.edit("staleproof-scenarios/a.scenario", "count", "scan");
    let pinned = project.read("staleproof-scenarios/a.trace");
    project.run("check --backend store --cases 0").exits(1).says("pinned: 2 r1 count 1");
    project.run("pin").exits(1).says("--accept");
    assert_eq!(project.read("staleproof-scenarios/a.trace"), pinned);
    project.run("pin --accept").exits(0);
    project.run("check --backend store --cases 0").exits(0);
}

#[test]
fn merge_equals_one_run_and_refuses_wrong_shards() {
    let project = Project::new();
    let check = "check --backend planted:no-generation --cases 90";
    project.shell(&format!(
        "for k in 1 2 3; do staleproof {check} --shard $k/3 --out s$k || true; done"
    ));
    project.run(check).exits(1);
    let whole = project.summary();
    project.run("merge s2 s3 s1").exits(1);
    assert_eq!(project.summary(), whole);
    project.run("merge s1 s3").exits(2).says("shard 2/3 is missing");
    project.run("merge s1 s2 s2 s3").exits(2).says("given twice");
    project.run(&format!("{check} --shard 3/3 --out other --seed 9"));
    project.run("merge s1 s2 other").exits(2).says("not shards of one run");
}

#[test]
fn a_run_that_proves_nothing_is_inconclusive() {
    let project = Project::new();
    project.run("fuzz --backend store --cases 0").exits(3).says("no case ran");
    project
        .run("sweep --backend store --cases 1 --require read-after-kill")
        .exits(3)
        .says("read-after-kill was not reached");
    project.run("sweep --backend store --cases 1 --verbose").exits(0).says("missed:");
    project.run("sweep --backend store --require read-after-kil").exits(2).says("did you mean");
}

#[test]
fn a_seed_and_a_case_replay_what_the_fuzzer_ran() {
    let project = Project::new();
    let backend = "--backend planted:two-probes";
    assert!(
        project
            .run(&format!("fuzz {backend} --seed 2 --fail-fast"))
            .exits(1)
            .text
            .starts_with("seed 2")
    );
    let scenario = project
        .read(&format!("staleproof-out/{}", project.findings()[0]["scenario"].as_str().unwrap()));
    let case = scenario.lines().find_map(|line| line.strip_prefix("origin case ")).unwrap();
    project
        .run(&format!("replay {backend} --seed 2 --case {case}"))
        .exits(1)
        .says("incomplete sidecar set");
}

#[test]
fn a_signal_keeps_the_findings_and_leaves_no_process() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mark = format!("mark-{}-{}", std::process::id(), signal.as_raw());
        let project = Project::python(&format!("immutable spawns {mark}"), USUAL_FAULTS);
        let mut command = project.program(support::BINARY);
        let child = command
            .args(["fuzz", "--seed", "42", "--time", "10m"])
            .env("TEST_MARK", &mark)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let descendants = || processes_marked(&mark);
        wait_until(|| {
            project.path("staleproof-out/summary.json").exists()
                && !project.findings().is_empty()
                && descendants() > 2
        });
        kill_process(Pid::from_child(&child), signal).unwrap();
        let output = child.wait_with_output().unwrap();
        wait_until(|| descendants() == 0);
        if signal != Signal::KILL {
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&output.stdout).contains("; seed 42)\n"));
        }
        project
            .run(&format!(
                "replay staleproof-out/{}",
                project.findings()[0]["scenario"].as_str().unwrap()
            ))
            .exits(1);
    }
}
