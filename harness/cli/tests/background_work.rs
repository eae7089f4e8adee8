//! Readers that cache by the clock, work in the background or serve calls side by side. Each fault
//! is caught, and its correct twin passes.

mod support;

use support::{Project, fixture_path};

const CHECK: &str = "check --no-builtin --cases 10 --fail-fast";
const FIVE_SECONDS: &str = "stale_for = '5s'";

fn python(words: &str, contract: &str) -> Project {
    Project::class("background.py", words, contract)
}

fn concurrent(project: Project) -> Project {
    project.edit("staleproof.toml", "[reader]", "[reader]\nconcurrent = true");
    project
}

/// Returns the finding's scenario.
#[track_caller]
fn is_stale(project: Project) -> String {
    project.run(CHECK).exits(1);
    assert_eq!(project.found(), ["stale scan"]);
    project.replay_findings();
    project.read("staleproof-out/findings/stale-scan.scenario")
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_cache_passes_only_with_a_time_that_covers_it() {
    for reader in [python, Project::node] {
        reader("Expiring 5", FIVE_SECONDS).run(CHECK).exits(0).says("lagging by at most 5s");
        assert!(is_stale(reader("Expiring 5", "stale_for = '4s'")).contains("clock +4s100ms"));
    }
    python("Expiring 3600", "stale_for = '1h'").run(CHECK).exits(0);
}

#[test]
fn a_reader_that_recovers_by_itself_is_told_which_line_to_add() {
    python("Expiring 5", "").run(CHECK).exits(1).says("stale_for = \"5s\"");
    python("Expiring 5000000", "").run(CHECK).exits(1).never_says("stale_for");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_cache_that_each_hit_renews_is_caught_however_short_it_is() {
    is_stale(python("Expiring 5 renews", FIVE_SECONDS));
    python("Expiring 5 renews", "stale_for = '1m'").run(CHECK).exits(1);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_throttle_must_not_mark_a_change_as_seen() {
    is_stale(python("Throttled 5 marks-seen", FIVE_SECONDS));
    python("Throttled 5", FIVE_SECONDS).run(CHECK).exits(0);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_refresher_must_look_beyond_the_main_file() {
    for reader in [python, Project::node] {
        reader("Refreshing 5", FIVE_SECONDS).run(CHECK).exits(0);
        is_stale(reader("Refreshing 5 main-file", FIVE_SECONDS));
    }
}

#[test]
fn a_commit_lands_inside_a_reload() {
    assert!(is_stale(python("Refreshing 5 stamps-late", FIVE_SECONDS)).contains("100ms until "));
    assert!(is_stale(python("Watching stamps-late", "")).contains("r1 settle until "));
}

#[test]
fn a_refresher_that_counts_its_ticks_gets_every_one() {
    let steps = "r1 open; w1 open; w1 commit put b; clock +61s; r1 scan => rows 2";
    python("Refreshing 60 ticks", "stale_for = '1m'").replay(steps).exits(0);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_watcher_must_look_beyond_the_main_file() {
    for reader in [python, Project::node] {
        reader("Watching", "").run(CHECK).exits(0);
        is_stale(reader("Watching watches-file", ""));
    }
}

#[test]
fn a_watcher_can_reload_before_a_commit_is_visible() {
    assert!(is_stale(python("Watching", "faults = ['silent-commit']")).contains("silent-commits"));
}

#[test]
fn a_watcher_that_backs_off_from_a_lock_is_not_yet_quiet() {
    // A long timer slack stretches the moment for which even a sleep of no length lasts.
    let steps = "r1 open; w1 open; w1 commit put b; w1 commit put c until barrier shm #3; r1 scan => rows 3";
    python("Watching slack", "").replay(steps).exits(0).says("waits for a lock");
}

#[test]
fn a_watcher_that_naps_or_works_for_a_second_is_not_yet_quiet() {
    for habits in ["slack naps", "labours"] {
        let steps = "r1 open; w1 open; w1 commit put b; r1 scan => rows 2";
        python(&format!("Watching {habits}"), "").replay(steps).exits(0);
    }
}

#[test]
fn a_request_that_a_paused_loop_has_not_read_is_sent_again_after_the_first_call() {
    let steps = "r1 open; r1 scan until read db #1; r1 scan => rows 1";
    concurrent(python("Looping", "")).replay(steps).exits(0).never_says("left in the pipe");
}

#[test]
fn a_late_fill_is_caught_and_its_locked_twin_passes() {
    for reader in [python, Project::node] {
        let faulty = concurrent(reader("Filling", ""));
        faulty.run(CHECK).exits(1).says("paused before");
        faulty.replay_findings();
        concurrent(reader("Filling locked", "")).run(CHECK).exits(0).says("overlapping reads");
    }
    python("Filling", "").run(CHECK).exits(0);
}

#[test]
fn a_second_call_may_wait_for_the_first() {
    let steps = "r1 open; r1 scan until read db #1; r1 scan => rows 1";
    concurrent(python("Filling locked", "")).replay(steps).exits(0).says("waits for a lock");
}

#[test]
fn no_second_call_is_made_to_a_reader_that_is_closing() {
    let steps = "r1 open; r1 scan; r1 close until close wal #1; r1 scan";
    concurrent(python("Filling locked", "")).replay(steps).says("skipped: r1 is closing").exits(0);
}

#[test]
fn a_swallowed_error_is_found_only_by_failing_io() {
    python("Plain swallows", "faults = ['io-errors']")
        .run(CHECK)
        .exits(1)
        .says("Simulated: io-errors");
    python("Plain swallows", "faults = []").run(CHECK).exits(0);
    python("Plain", "faults = ['io-errors']").run(CHECK).exits(0).says("I/O errors");
}

#[test]
fn a_reader_that_escapes_the_clock_is_inconclusive() {
    python("Spinning", FIVE_SECONDS)
        .run("check --time 20s")
        .exits(3)
        .says("still busy in the background");
    python("Alarmed", FIVE_SECONDS).run(CHECK).exits(3).says("setitimer");
    python("Plain", FIVE_SECONDS).run("check --no-trace").exits(3).says("needs tracing");
    python("Plain", "stale_for = 'soon'").run(CHECK).exits(2).says("`stale_for`");
}

#[test]
fn a_cache_on_disk_ages_by_the_virtual_clock() {
    let script = r#"[ -n "$(find "$2/rows" -newermt '-5 seconds' 2>/dev/null)" ] || sqlite3 -readonly "$1" 'SELECT * FROM notes' >"$2/rows"; cat "$2/rows""#;
    let project = Project::command("run = ['sh', 'cached.sh', '{db}', '{tmp}']");
    project.write("cached.sh", script);
    project.write(
        "staleproof.toml",
        &format!("{}[contract]\n{FIVE_SECONDS}", project.read("staleproof.toml")),
    );
    let steps = "clock +1h; r1 open; r1 run; w1 open; w1 commit delete a; clock +4s; r1 run => text a|alpha; clock +2s; r1 run => text \"\"";
    project.replay(steps).exits(0);
}

#[test]
fn a_go_server_with_a_ticker_passes() {
    let build = format!("build = ['go', 'build', '-o', 'server', {:?}]", fixture_path("server.go"));
    let project = Project::command(&format!(
        "{build}\nserve = ['./server', '{{db}}', '{{port}}']\nhttp = ['/']"
    ));
    project.write(
        "staleproof.toml",
        &format!("{}[contract]\nstale_for = '2s'", project.read("staleproof.toml")),
    );
    project.run(CHECK).exits(0);
    project.edit("staleproof.toml", "'2s'", "'1s'");
    project.run(CHECK).exits(1);
}
