//! Readers in other processes, correct and faulty.

mod support;

use support::{Project, USUAL_FAULTS};

const SURROUNDINGS: &str = r#""kill", "sidecars", "frozen-stat", "rollback-journal", "exclusive-lock", "odd-paths", "read-only-dir""#;

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn correct_python_readers_pass() {
    for habits in ["plain", "per-call no-timeout", "versioned-cache thread"] {
        Project::python(habits, SURROUNDINGS)
            .run("check --cases 150 --verbose")
            .exits(0)
            .says("commit-inside-read");
    }
}

#[test]
fn a_half_written_index_in_a_read_only_folder_is_no_finding() {
    let project = Project::python("per-call no-timeout", SURROUNDINGS);
    for lock in 1..=8 {
        let race = format!(
            "start read-only-dir\nr1 open\nw1 open\nw2 open\nw1 vacuum\n\
             w2 commit put a until barrier shm #3\nr1 scan until lock shm #{lock}\nw2 resume\nr1 resume"
        );
        project.write(&format!("races/{lock}.scenario"), &race);
    }
    project.run("run races").exits(0);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_class_of_fault_is_caught_in_python() {
    for (habits, faults, kind) in [
        ("immutable", "", "stale"),
        ("mtime-cache relative", "", "stale"),
        ("fingerprint-cache thread", USUAL_FAULTS, "stale"),
        ("endless-cache", "", "stale"),
        ("immutable-without-shm", USUAL_FAULTS, "stale error torn"),
        ("copies", "", "stale"),
        ("two-statements", "", "torn"),
        ("plain", r#""replace""#, "stale"),
        ("leaks-transaction", "", "stale"),
        ("drops-locks", r#""old-writer""#, "stale error torn"),
        ("unescaped", r#""odd-paths""#, "error"),
        ("litters", "", "side-effect"),
    ] {
        let project = Project::python(habits, faults);
        project.run("fuzz --seed 1 --cases 3000 --fail-fast").exits(1);
        assert!(
            project.found().iter().any(|found| kind.split(' ').any(|kind| found.starts_with(kind))),
            "{habits}: {:?}",
            project.found()
        );
        project.replay_findings();
    }
}

#[test]
fn a_contract_can_allow_a_readers_own_files() {
    let project = Project::python("litters", "");
    project.edit("staleproof.toml", "[contract]", "[contract]\nown_files = [\".lock\"]");
    project.run("fuzz --cases 20").exits(0);
}

#[test]
fn a_reader_that_maps_the_database_is_told_what_that_hides() {
    let note = "maps the database into memory";
    Project::python("maps", "").run("fuzz --cases 20").exits(0).says(note);
    assert!(!Project::python("plain", "").run("fuzz --cases 20").exits(0).text.contains(note));
}

#[test]
fn a_hang_a_crash_and_a_flood_are_bounded_and_reported() {
    for (habit, words) in [
        ("hangs", "hang: count gave no answer"),
        ("crashes", "stderr: out of luck"),
        ("floods", "not a JSON object: `noise`"),
        ("endless-line", "longer than the limit of 64 MiB"),
    ] {
        let project = Project::python(habit, "");
        project.edit("staleproof.toml", "reads =", "timeout = \"3s\"\nreads =");
        project.write("a.scenario", "w1 open\nw1 commit put b\nr1 open\nr1 count");
        project.run("replay a.scenario").exits(1).says(words);
    }
}

#[test]
fn a_faulty_set_up_is_told_apart_from_a_finding() {
    Project::python("wrong", "")
        .run("check")
        .exits(3)
        .says("quiet database")
        .says("got 7, expected 8");
    let chatty = Project::python("chatty", "");
    chatty.run("check").exits(3).says("`hello from the reader`").says("stderr: loading model");
    assert_eq!(chatty.summary()["verdict"], "inconclusive");
    for (old, new, status, words) in [
        (
            "INSERT INTO notes",
            "INSERT INTO nots",
            2,
            "the SQL in `put` failed: no such table: nots",
        ),
        ("WHERE id = :id", "WHERE id = :key", 2, "the SQL in `delete` failed"),
        ("CREATE TABLE", "CREATE TABEL", 2, "the SQL in `setup` failed"),
        ("reads =", "raeds =", 2, "unknown field `raeds`"),
        ("reads =", "reads\u{a0}=", 2, "a no-break space"),
        ("\"app.db\"", "\"../app.db\"", 2, "no folder"),
        ("bin/python", "bin/pithon", 3, "no such executable file"),
    ] {
        let project = Project::python("plain", "");
        project.edit("staleproof.toml", old, new);
        project.run("check").exits(status).says(words);
    }
}

#[test]
fn a_failure_that_a_fresh_reader_does_not_repeat_is_inconclusive() {
    Project::python("remembers", "")
        .run("fuzz --seed 1 --cases 25 --jobs 1")
        .exits(3)
        .says("on a fresh reader:");
}

#[test]
fn a_pause_that_was_missed_is_not_taken_for_the_step_that_differs() {
    let project = Project::python("remembers", "");
    // Each is so short that it opens too few times to fail alone, even if it is run again.
    let steps = "r1 open\nr1 scan until write db #9\nr1 close\nr1 open\nr1 scan";
    (0..15).for_each(|number| project.write(&format!("many/{number}.scenario"), steps));
    project.run("run many --jobs 1").exits(3).says("0 rows   <- no committed state");
}

#[test]
fn without_tracing_the_steps_between_calls_still_run() {
    let project = Project::python("per-call", USUAL_FAULTS);
    project
        .run("check --no-trace --cases 40")
        .exits(0)
        .says("pauses inside calls were left out")
        .says("So were frozen-stat");
    project.choose("immutable", USUAL_FAULTS);
    project.run("check --no-trace --fail-fast").exits(1);
}

#[test]
fn a_wrapper_script_is_traced_through() {
    let project = Project::new();
    project.write("readers.py", include_str!("fixtures/readers.py"));
    project.write("wrap", "#!/bin/sh\ncat | python3 readers.py two-statements\n");
    project.write(
        "staleproof.toml",
        &format!("[reader]\ncommand = [\"./wrap\"]\nreads = [\"scan\"]\n{}", support::DATABASE),
    );
    project.shell("chmod +x wrap; staleproof sweep --fail-fast").exits(1).says("paused before");
}

#[test]
fn replay_says_when_the_readers_files_have_changed() {
    let project = Project::python("immutable", "");
    project.run("run --fail-fast").exits(1);
    let replay =
        format!("replay staleproof-out/{}", project.findings()[0]["scenario"].as_str().unwrap());
    assert!(!project.run(&replay).exits(1).text.contains("has changed"));
    project.edit("readers.py", "immutable=1", "mode=ro");
    project.run(&replay).exits(0).says("readers.py has changed");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_store_gets_the_same_verdicts_traced_as_in_process() {
    let project = Project::example("store");
    project.edit("staleproof.toml", "\"kill\",", "\"kill\", \"skip-generation\",");
    let verdicts = |backend: &str| {
        let text = project.run(&format!("run --verbose --backend {backend}")).text;
        text.lines()
            .filter(|line| line.starts_with("ok ") || line.starts_with("FAIL "))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    // In process, this scenario's own expectation turns its stale read into a pass.
    let limit = |line: String| line.replace("FAIL limits/", "ok   limits/");
    let traced = verdicts("staleproof.toml");
    assert!(traced.contains(&"FAIL limits/skipped-generation".into()));
    assert_eq!(traced.into_iter().map(limit).collect::<Vec<_>>(), verdicts("store"));
    Project::example("store").run("check --cases 200").exits(0);
}

#[test]
fn a_writer_that_raises_its_generation_late_is_caught() {
    let project = Project::example("own-writer");
    project.edit(
        "staleproof.toml",
        "python3",
        support::repository("target/tools/venv/bin/python").to_str().unwrap(),
    );
    project.run("check --cases 100 --verbose").exits(0).says("read-with-commit-in-doubt");
    project.edit("staleproof.toml", "\"writer\"]", "\"writer\", \"late\"]");
    project.run("check --fail-fast").exits(1).says("w1  commit");
    assert!(project.found()[0].starts_with("backwards"), "{:?}", project.found());
}
