//! The essentials: what they catch, and that there is no pass without them.

mod support;

use support::{Project, fixture_path};

/// Runs the essentials and nothing else.
const ESSENTIALS: &str = "check --no-builtin --cases 0";

#[test]
fn a_plain_reader_has_few_essentials_and_its_pass_says_what_they_ruled_out() {
    let project = Project::class("verdicts.py", "Reader", "");
    let text = project.run(ESSENTIALS).exits(0).never_says("not reached").text;
    let line = r"pass: scan held against commits, checkpoints, kills, sidecar edits and frozen file times, in \d\d windows\n +no write of the program.s was tested\n +\d\d of \d\d essentials and 0 further cases, in \d+ s; seed 1\n$";
    assert!(regex::Regex::new(line).unwrap().is_match(&text), "{text}");
    let essentials = &project.summary()["essentials"];
    assert_eq!(essentials["run"], essentials["total"]);
    assert!((30..=60).contains(&essentials["total"].as_u64().unwrap()), "{essentials}");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_size_at_which_a_reader_pages_is_learnt() {
    let adapter = Project::class("paging.py", "0 137", "");
    adapter.run(ESSENTIALS).exits(1).says("start rows 138 width 5");
    assert_eq!(adapter.found(), ["torn scan"]);
    Project::class("paging.py", "0 137 snapshot", "").run(ESSENTIALS).exits(0);

    let words = ["python3", fixture_path("paging.py").to_str().unwrap(), "0", "5000", "{db}"]
        .map(String::from);
    let command = Project::command(&format!("run = {words:?}"));
    command
        .run(&format!("{ESSENTIALS} --fail-fast"))
        .exits(1)
        .says("torn read")
        .says("start rows 5");
    command.replay_findings();
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_way_of_copying_the_files_is_caught() {
    for way in ["rsync", "in-turn", "size-check"] {
        let project = Project::command(&format!(
            r#"run = ["sh", {:?}, "{way}", "{{db}}"]"#,
            fixture_path("copy.sh")
        ));
        project.run(&format!("{ESSENTIALS} --fail-fast")).exits(1).says("paused before");
        project.replay_findings();
    }
}

#[test]
fn too_little_time_for_the_essentials_is_inconclusive_with_an_estimate() {
    // Each of its many opens sleeps, so no machine is fast enough.
    let project = Project::class("paging.py", "1 100 snapshot", "");
    let text = project.run("check --time 12s --jobs 1").exits(3).says("essentials ran").text;
    let estimate = regex::Regex::new(r"--time (\d+)s").unwrap().captures(&text).unwrap()[1]
        .parse::<u32>()
        .unwrap();
    assert!(estimate > 30, "{text}");
    let essentials = &project.summary()["essentials"];
    assert!(essentials["run"].as_u64() < essentials["total"].as_u64());
}
