//! Races between a program's own writes, and "database is locked". Without a flaw, each of the
//! club's writes follows the advice that its finding gives.

mod support;

use support::{CLUB_FLAWS, Outcome, Project, fixture_path};

const CORRECT_WRITES: &str = "like join claim tidy post upsert conflict retry reserve logged";

/// The same program, as commands.
fn commands(flaw: &str, path: &str) -> Project {
    let project = Project::new();
    let run = |path: &str| {
        format!("run = ['python', {:?}, '{{db}}', 'run', '{path}']", fixture_path("club.py"))
    };
    let setup = include_str!("fixtures/club.sql");
    project.write(
        "staleproof.toml",
        &format!(
            "[reader]\n{}\nenv = {{ FLAW = '{flaw}' }}\n[database]\nfile = 'club.db'\njournal = 'rollback'\nsetup = '''{setup}'''\n\
             [contract]\nfaults = []\n[[write]]\nname = 'it'\n{}\n",
            run("/state"),
            run(path)
        ),
    );
    project
}

fn check(project: &Project) -> Outcome {
    project.run("check --no-builtin --cases 0 --fail-fast")
}

fn finds_each_flaw(flavour: &str) {
    for (flaw, write, title, fix) in CLUB_FLAWS {
        let project = Project::club(flavour, flaw, write);
        check(&project).exits(1).says(&format!("\n{title}")).says(fix).says("SQL");
        assert!(
            project.causes()[0]["locations"][0]["file"].as_str().unwrap().contains("club."),
            "{flaw}"
        );
        project.replay_findings();
    }
}

fn passes_each_twin(flavour: &str) {
    // Of 55 pairs, only these share a table: each write with itself, like with tidy, and conflict with retry.
    check(&Project::club(flavour, "none", CORRECT_WRITES))
        .exits(0)
        .says("12 pairs of the program's own writes raced")
        .says("rows in the table log that no serial order leaves");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_has_its_cause_in_python_threads() {
    finds_each_flaw("threads");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_has_its_cause_in_python_tasks() {
    finds_each_flaw("tasks");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_has_its_cause_in_synchronous_node() {
    finds_each_flaw("sync");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_has_its_cause_in_asynchronous_node() {
    finds_each_flaw("async");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_correct_twins_pass_in_python() {
    passes_each_twin("threads");
    passes_each_twin("tasks");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_correct_twins_pass_in_node() {
    passes_each_twin("sync");
    passes_each_twin("async");
}

#[test]
fn a_lost_update_in_go_is_found_and_its_twin_passes() {
    let project = Project::club("go", "lost-update", "like");
    check(&project).exits(1).says("Lost update").says("in main.like");
    project.replay_findings();
    project.edit("staleproof.toml", "lost-update", "none");
    check(&project).exits(0).says("1 pair of the program's own writes raced");
}

#[test]
fn a_race_shows_both_calls_and_what_each_order_gives() {
    let project = commands("double-claim", "/claim");
    check(&project)
        .exits(1)
        .says("SQL before the window: SELECT id FROM chores")
        .says("SQL of the other call: UPDATE chores SET taken = 1 WHERE id = 1")
        .says("What happened:")
        .says(r#"line 1 replied `{"chore": [[1]]}`"#)
        .says("Line 2, then 1:")
        .says(r#"line 1 replied `{"chore": [[2]]}`"#);
    assert_eq!(project.findings()[0]["kind"], "race");
    assert!(project.read("staleproof-out/report.html").contains("SQL of the other call"));
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_sweep_and_the_fuzzer_race_writes_too() {
    let project = Project::club("go", "lost-update", "like");
    project.edit("staleproof.toml", "instances = 1", "instances = 2");
    for explorer in ["sweep", "fuzz --cases 2000"] {
        project.run(&format!("{explorer} --no-builtin --fail-fast")).exits(1).says("Lost update");
    }
}

#[test]
fn a_race_can_be_accepted_and_its_fix_pinned() {
    let project = Project::club("go", "lost-update", "like");
    check(&project).exits(1);
    let found = project
        .read(&format!("staleproof-out/{}", project.findings()[0]["scenario"].as_str().unwrap()));
    project.write("scenarios/lost.scenario", &format!("accept \"known\" whole-cause\n{found}"));
    project
        .run("check --scenarios scenarios --no-builtin --cases 0")
        .exits(0)
        .says("apart from 1 known finding");

    project.write("scenarios/lost.scenario", &found);
    project.edit("staleproof.toml", "lost-update", "none");
    project.run("pin scenarios --accept").exits(0);
    project.run("pin scenarios").exits(0);
    project.edit("staleproof.toml", "'none'", "'lost-update'");
    project.run("pin scenarios").exits(1);
}

#[test]
fn shards_count_the_pairs_together() {
    let project = Project::club("go", "none", "like");
    for shard in [1, 2] {
        project
            .run(&format!("check --no-builtin --cases 0 --shard {shard}/2 --out s{shard}"))
            .exits(0);
    }
    project.run("merge s1 s2").exits(0).says("1 pair of the program's own writes raced");
}

#[test]
fn busy_with_no_wait_is_a_finding_unless_the_contract_allows_it() {
    let project = Project::club("threads", "no-timeout", "like");
    let steps = "r1 open; w1 lock until sleep #1; r1 write like; w1 resume; r1 write like";
    project.replay(steps).exits(1).says("failed as busy without waiting");
    project.edit("staleproof.toml", "[contract]", "[contract]\nwaits = false");
    project.replay(steps).exits(0);
    Project::club("threads", "none", "like").replay(steps).exits(0).says("error busy");
}

#[test]
fn a_write_that_times_out_must_leave_all_or_nothing_unless_it_is_a_batch() {
    let project = Project::club("threads", "none", "pair");
    let steps =
        "r1 open; r1 write pair until write-lock #2; w1 lock until sleep #1; r1 resume; w1 resume";
    project.replay(steps).exits(1).says("met a peer's write lock");
    project.edit("staleproof.toml", "http = '/pair'", "http = '/pair'\natomic = false");
    project.replay(steps).exits(0);
}

#[test]
fn a_write_that_polls_for_a_lock_file_lets_its_holder_go_on() {
    let steps = "w1 write it until write-lock #1; w2 write it; w1 resume";
    commands("none", "/guarded").replay(steps).exits(0).says("waits for a lock");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_write_that_cannot_be_judged_is_inconclusive_and_named() {
    check(&Project::club("threads", "none", "like refuse"))
        .exits(3)
        .says(r#""refuse" fails on a quiet database"#);
    check(&Project::club("threads", "none", "babble"))
        .exits(3)
        .says("write babble against itself cannot be judged");
}

#[test]
fn a_pass_with_no_own_write_says_so() {
    Project::new()
        .run("check --backend store --cases 0 --no-builtin")
        .exits(0)
        .says("no write of the program's was tested");
}
