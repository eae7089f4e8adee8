//! Faulty readers that are easy to pass, correct ones that are easy to accuse, and set-ups that
//! are easy to blame on the reader.

mod support;

use support::Project;

const NO_FAULTS: &str = "faults = []";
const QUERY: &str = r#"run = ["sqlite3", "-readonly", "{db}", "SELECT * FROM notes"]"#;

fn reader(words: &str, contract: &str) -> Project {
    Project::class("verdicts.py", words, contract)
}

#[test]
fn a_copy_made_in_one_system_call_tears() {
    for call in ["read", "sendfile"] {
        let project = reader(&format!("Copier {call}"), NO_FAULTS);
        project.run("check --no-builtin --fail-fast").exits(1).says("paused before read app.db");
        project.replay_findings();
    }
}

#[test]
fn a_write_is_a_side_effect_however_it_is_made() {
    for way in ["writev", "pwritev2", "mapping", "inherited"] {
        reader(&format!("Stamper {way}"), NO_FAULTS)
            .replay("r1 open; r1 scan")
            .exits(1)
            .says("the reader changed app.db");
    }
}

#[test]
fn a_refusal_is_excused_only_if_the_reader_met_the_obstacle() {
    let (contract, steps) =
        (r#"faults = ["read-only-dir"]"#, "start read-only-dir; r1 open; r1 scan");
    reader("Reader", contract).replay(steps).exits(0).says("readonly database");
    reader("Sulker", contract).replay(steps).exits(1).says("nothing excuses this");
}

#[test]
fn an_abandoned_case_keeps_its_violations_and_too_many_are_no_pass() {
    let steps =
        "r1 open; r1 scan; w1 open; w1 commit put b; r1 scan; w1 spill put a \"spilt\"; r1 scan";
    for (words, status, said) in
        [("Waiter", 1, "stale read"), ("Waiter fresh", 3, "1 of 2 cases were abandoned")]
    {
        let project = reader(words, NO_FAULTS);
        project.edit("staleproof.toml", "reads =", "timeout = \"3s\"\nreads =");
        project.write("cases/a.scenario", &steps.replace("; ", "\n"));
        project.write("cases/b.scenario", "r1 open\nr1 scan");
        project.run("run cases").exits(status).says(said);
    }
}

#[test]
fn a_writer_that_never_commits_is_inconclusive() {
    let project = reader("Reader", NO_FAULTS);
    let command = project.read("staleproof.toml").lines().nth(1).unwrap().to_owned();
    project.edit("staleproof.toml", "[contract]", &format!("[writer]\n{command}\n[contract]"));
    project.run("check").exits(3).says("the ledger is frozen");
}

#[test]
fn file_times_agree_with_the_readers_clock() {
    reader("Make", NO_FAULTS).run("check --cases 150").exits(0);
}

#[test]
fn gits_rule_passes_coarse_times_and_a_reader_without_it_does_not() {
    let contract = "faults = [\"coarse-stat\"]";
    reader("Git", contract).run("check --cases 60").exits(0);
    let steps = "stat coarsen; r1 open; r1 scan; w1 open; w1 commit put a; w1 close; r1 scan";
    reader("Git naive", contract).replay(steps).exits(1).says("stale read");
    reader("Git", contract)
        .replay("stat freeze; r1 open")
        .exits(3)
        .says("needs the fault frozen-stat");
}

#[test]
fn a_copy_of_the_database_is_not_judged_as_text() {
    Project::command(r#"run = ["cp", "{db}", "{out}"]"#)
        .run("check")
        .exits(3)
        .says("output is a database");
}

#[test]
fn wrong_sql_is_named_and_not_laid_on_the_reader() {
    for (old, new, key) in [
        ("WHERE id = :id", "WHERE id = :number", "`delete`"),
        ("WHERE id = :id", "WHERE id >= :id", "`delete`"),
        ("DO UPDATE SET body = :text", "DO NOTHING", "`put`"),
    ] {
        let project = reader("Reader", NO_FAULTS);
        project.edit("staleproof.toml", old, new);
        project.run("check").exits(2).says(&format!("the SQL in {key} must"));
    }
}

#[test]
fn a_read_write_connection_may_checkpoint_unless_the_contract_forbids_it() {
    let project = Project::command(&QUERY.replace("\"-readonly\", ", ""));
    project.run("check --cases 40").exits(0);
    project.edit("staleproof.toml", "[database]", "[contract]\ncheckpoints = false\n[database]");
    project.run("check --fail-fast").exits(1).says("`checkpoints = true`");
}

#[test]
fn the_old_writer_is_a_fault_that_is_named_only_where_it_is_needed() {
    let steps =
        "r1 open; r1 scan; w1 open; w1 commit put a; w1 close; w1 open; w1 commit put b; r1 scan";
    Project::python("drops-locks", "").replay(steps).exits(0);
    let old = r#""old-writer", "frozen-stat""#;
    Project::python("drops-locks", old).replay(steps).exits(1).says("Simulated: old-writer.");
    Project::python("immutable", old)
        .replay(&format!("stat freeze; {steps}"))
        .exits(1)
        .says("No simulated fault");
}

#[test]
fn a_run_says_what_it_did_not_do() {
    reader("Reader", NO_FAULTS)
        .run("sweep --no-trace")
        .exits(0)
        .says("partial")
        .never_says("complete");
    Project::new()
        .run("check --backend store --no-builtin --cases 5 --verbose")
        .exits(0)
        .never_says("scenarios:");
}

#[test]
fn no_search_passes_without_a_backend_file() {
    for command in ["check", "fuzz", "sweep"] {
        Project::new().run(command).exits(2).says("staleproof init").says("--backend store");
    }
}

#[test]
fn no_line_of_a_readers_message_is_a_command_to_ci() {
    let text =
        reader("Shouter", NO_FAULTS).run("check").exits(3).says("two").never_says("##[").text;
    assert!(text.lines().all(|line| !line.trim_start().starts_with("::")), "{text}");
}

#[test]
fn input_near_a_limit_is_told_the_limit() {
    reader("Windbag", NO_FAULTS).run("check").exits(3).says("the limit for one reply is 64 MiB");
    Project::new()
        .replay(&format!("r1 nearest [{}1]", "1, ".repeat(9000)))
        .exits(2)
        .says("limit of 8192 numbers");
}

#[test]
fn time_bounds_sql_that_never_ends() {
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n; ";
    for statement in ["CREATE TABLE", "INSERT INTO", "DELETE FROM"] {
        let project = Project::command(QUERY);
        project.edit("staleproof.toml", statement, &format!("{endless}{statement}"));
        project.run("check --time 1s").exits(3).says("the time ran out");
        project
            .shell("timeout --preserve-status -s INT 2 staleproof check")
            .exits(3)
            .says("interrupted");
    }
}

#[test]
fn the_users_sql_has_the_math_functions() {
    let project = Project::command(QUERY);
    project.edit(
        "staleproof.toml",
        "NOT NULL)",
        "NOT NULL CHECK (floor(sqrt(pow(3, 2)) + ln(1)) = 3))",
    );
    project.run("fuzz --cases 3 --seed 1").exits(0);
}

#[test]
fn a_sqlite_that_needs_the_sidecars_is_recognised_in_the_set_up_check() {
    Project::class("verdicts.py", "Apple", "")
        .run("check --no-trace")
        .exits(3)
        .says("Apple's SQLite");
    let untraced =
        Project::class("verdicts.py", "Reader", "").run("check --no-trace --cases 5").exits(0);
    assert_eq!(untraced.says("most torn reads").text.matches("tracing").count(), 1);
}
