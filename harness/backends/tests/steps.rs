//! What single steps do, and when they are refused.

mod support;

use staleproof_core::render::trace;
use support::{run, setup};

/// The result column of the scenario's own lines.
fn outcomes(backend: &str, text: &str) -> Vec<String> {
    let setup = setup(backend);
    let run = run(&setup, &text.replace("; ", "\n"));
    assert_eq!(run.violations, []);
    trace::rows(&run, setup.file())
        .into_iter()
        .filter(|row| !row.ending)
        .map(|row| row.result)
        .collect()
}

fn last(backend: &str, text: &str) -> String {
    outcomes(backend, text).pop().unwrap()
}

#[test]
fn sidecars_are_edited_only_where_sqlite_allows_it() {
    let attached = "skipped: somebody is attached";
    assert_eq!(last("store", "w1 open; files garble-shm"), attached);
    assert_eq!(last("control:long-lived", "r1 open; r1 count; files remove-shm"), attached);
    assert_eq!(last("control:long-lived", "r1 open; r1 count; r1 close; files remove-shm"), "");
    assert_eq!(
        last("store", "w1 open; w1 commit put b; w1 kill; files remove-wal"),
        "skipped: it is not empty"
    );
    assert_eq!(last("store:locked", "r1 open; files create-shm"), attached);
    assert_eq!(
        outcomes("store:locked", "r1 open; files create-wal; files remove-wal"),
        ["", "", ""]
    );
    assert_eq!(last("store", "w1 open; files restore"), "skipped: a writer is open");
}

#[test]
fn a_commit_killed_after_its_last_frame_is_missed_at_first_and_appears_later() {
    let text = "w1 open; r1 open; w1 commit put b until barrier shm #2; w1 kill; r1 count; r1 close; r1 open; r1 count";
    let dry = run(&setup("store"), "w1 open\nr1 open\nw1 commit put b");
    assert!(dry.lines[2].points.iter().any(|point| point.to_string() == "barrier shm #2"));
    let last_write =
        dry.lines[2].points.iter().rfind(|point| point.operation() == "write wal").unwrap();
    let early = outcomes("store", &text.replace("barrier shm #2", &last_write.to_string()));
    assert_eq!((&*early[3], &*early[4], &*early[7]), ("state 1 is in doubt", "1", "1"));
    let after_writes =
        dry.lines[2].points.iter().skip_while(|point| *point != last_write).nth(1).unwrap();
    let late = outcomes("store", &text.replace("barrier shm #2", &after_writes.to_string()));
    assert_eq!((&*late[3], &*late[7]), ("state 1 is in doubt", "2"));
}

#[test]
fn a_wait_for_a_lock_resumes_its_holder() {
    let lines = outcomes(
        "store",
        "w1 open; w1 commit put b; w1 close until remove wal #1; r1 open; r1 count",
    );
    assert_eq!(
        lines[3..],
        ["waits for a lock", "rewrote the main file, removed the sidecars", "", "2"]
    );
}

#[test]
fn a_point_that_is_not_reached_is_reported() {
    assert_eq!(
        last("store", "r1 open; r1 count until write db #1"),
        "1; never reached write db #1"
    );
}

#[test]
fn the_store_refuses_only_where_no_safe_read_exists() {
    let hot_journal =
        "start rows 12 width 700 rollback-journal; w1 open; w1 spill rewrite; w1 kill; r1 open";
    assert!(last("store", hot_journal).starts_with("error refused: only a writer can recover"));
    assert_eq!(last("store", "w1 open exclusive; r1 open"), "error busy: the database is locked");
    assert_eq!(last("store", "start read-only-dir path symlink; r1 open; r1 count"), "1");
    assert!(
        last("control:long-lived", "start read-only-dir; r1 open; r1 count")
            .contains("readonly database")
    );
}

#[test]
fn sqlites_own_races_are_excused_and_the_store_gets_past_them() {
    let journal_vanishes = "start rollback-journal; r1 open; w1 open; \
        w1 spill put a until write journal #3; r1 count until lock db #2; w1 resume; r1 resume";
    let wal_is_cut = "start read-only-dir; w1 open; w1 spill put a; w1 kill; r1 open; \
        r1 count until read wal #5; w1 open; w1 checkpoint truncate; r1 resume";
    for (race, error) in [(journal_vanishes, "readonly database"), (wal_is_cut, "disk I/O error")] {
        assert!(last("control:long-lived", race).contains(error), "{race}");
        assert_eq!(last("store", race), "1");
    }
}

#[test]
fn an_open_that_began_before_a_kill_is_not_taken_for_a_recovery() {
    let torn_index = "start read-only-dir; w1 open; w1 commit put a; w2 open until lock shm #3; \
        w1 commit put a until barrier shm #3; w1 kill; w2 resume; r1 open; r1 count";
    assert!(last("control:long-lived", torn_index).contains("readonly database"));
}

#[test]
fn an_unmet_expectation_binds_only_the_backend_it_names() {
    let text = "backend store\nr1 open\nr1 count => count 5";
    assert_eq!(run(&setup("store"), text).violations[0].message, "expected count 5, got 1");
    assert_eq!(run(&setup("control:per-call"), text).violations, []);
}
