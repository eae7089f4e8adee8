//! Crashes, migrations and first starts. Without a flaw, the bank follows the advice that each
//! finding gives.

mod support;

use support::{Outcome, Project};

fn check(project: &Project) -> Outcome {
    project.run("check --no-builtin --cases 0")
}

#[track_caller]
fn has_one_cause(project: &Project, title: &str, line: &str) {
    check(project).exits(1).says("1 cause").says(title);
    let text = project.read("staleproof-out/report.html");
    assert!(text.contains(line), "{line}");
    project.replay_findings();
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_version_that_is_read_too_early_or_written_too_late_is_found() {
    has_one_cause(
        &Project::bank("", "run version-read-early"),
        "read outside the migration's transaction",
        "seen = version(db)",
    );
    let project = Project::bank("OLD=1", "run version-written-late");
    has_one_cause(&project, "written after the migration's transaction", "BEGIN IMMEDIATE");
    assert!(project.found().contains(&"half-done the start".into()));
}

#[test]
fn a_switch_to_wal_that_is_not_retried_is_found_between_two_servers() {
    has_one_cause(
        &Project::bank("INSTANCES=2", "serve wal-switch"),
        "switch to WAL that is not retried",
        "journal_mode = WAL",
    );
    check(&Project::bank("", "serve wal-switch")).exits(0).never_says("starts raced");
}

#[test]
fn a_backfill_that_a_crash_skips_is_found_though_no_read_shows_it() {
    let project = Project::bank("OLD=1", "serve split-migration");
    check(&project)
        .exits(1)
        .says("A migration that is split over commits")
        .says("the table accounts gave `null`");
    project.edit("staleproof.toml", "faults = ['crash']", "faults = []");
    project.edit("staleproof.toml", "instances = 1", "instances = 2");
    check(&project).exits(1).says("duplicate column name").never_says("half done");
}

#[test]
fn a_correct_first_start_passes_and_its_invariants_wait_for_the_schema() {
    for settings in ["", "OLD=1"] {
        let project = Project::bank(settings, "run none");
        let invariant =
            "file = 'bank.db'\ninvariant = 'SELECT name FROM accounts WHERE tier IS NULL'";
        project.edit("staleproof.toml", "file = 'bank.db'", invariant);
        check(&project)
            .exits(0)
            .says("two first starts raced; it recovered from")
            .says("no write of the program's was tested");
        project.run("fuzz").exits(2).says("only `check` has something to test");
        project.edit("staleproof.toml", "IS NULL", "NOT NULL");
        check(&project).exits(2).says("`invariant` must return no row");
    }
}

#[test]
fn a_program_that_makes_no_database_is_told_so_and_a_write_may_make_it() {
    let project = Project::new();
    let reader = "[reader]\nrun = ['sqlite3', '-readonly', '-cmd', '.timeout 5000', '{db}', 'SELECT * FROM t']\n[database]\nfile = 'a.db'\n[contract]\nfaults = ['crash']\n";
    project.write("staleproof.toml", reader);
    check(&project).exits(2).says("the program made no a.db");
    let sql =
        "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES ({n}); COMMIT";
    let write = format!(
        "[[write]]\nname = 'add'\nrun = ['sqlite3', '-cmd', '.timeout 5000', '{{db}}', '{sql}']\n"
    );
    project.write("staleproof.toml", &(reader.replace("'-readonly', ", "") + &write));
    check(&project).exits(0).says("it recovered from");
}

#[test]
fn a_split_write_is_half_done_unless_it_is_a_batch_or_a_retry_completes_it() {
    let steps = "r1 open; r1 write pay until write-lock #2; r1 crash";
    let project = Project::bank("", "serve split-write pay upgrade");
    project.replay(steps).exits(1).says("write split over several commits").says("After a retry:");
    project.replay(&steps.replace("pay", "upgrade")).exits(0);
    project.edit("staleproof.toml", "name = 'pay'", "name = 'pay'\natomic = false");
    project.replay(steps).exits(0);
}

#[test]
fn an_acknowledged_batch_must_not_vanish() {
    let project = Project::bank("", "serve early-reply pay");
    project.edit("staleproof.toml", "name = 'pay'", "name = 'pay'\natomic = false");
    project
        .replay("r1 open; r1 write pay until write-lock #1; r1 crash")
        .exits(1)
        .says("lost write");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_in_a_write_has_its_cause() {
    for (arguments, title, line) in [
        ("split-write pay", "One write split over several commits", "db.execute(DEBIT)"),
        ("early-reply pay", "A reply that is sent before the commit", "BEGIN IMMEDIATE"),
        ("commit-on-timer pay", "A reply that is sent before the commit", "BEGIN IMMEDIATE"),
        ("row-before-file scan", "Files out of step with their rows", "write_text"),
        ("lists-files scan", "Files out of step with their rows", "INSERT INTO receipts"),
        ("no-journal pay", "a commit with no journal on disk", "with db:"),
    ] {
        let project = Project::bank("", &format!("serve {arguments}"));
        project.run("check --no-builtin --cases 0 --fail-fast").exits(1).says(title).says(line);
        project.replay_findings();
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_restart_that_harms_what_the_crash_left_is_found() {
    for (arguments, words) in [
        ("split-recovery pay_in_steps", "A recovery that is split over commits"),
        ("stale-lock audit", "a lock in a row or a file"),
        ("removes-wal pay", "what the program had acknowledged is not there"),
    ] {
        Project::bank("", &format!("serve {arguments}"))
            .run("check --no-builtin --cases 0 --fail-fast")
            .exits(1)
            .says(words);
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_correct_twins_recover() {
    check(&Project::bank("INSTANCES=2", "serve none pay scan"))
        .exits(0)
        .says("two first starts raced");
}

#[test]
fn a_commit_to_an_attached_database_is_whole_only_with_rollback_journals() {
    let project = Project::new();
    let run = |sql: &str| {
        format!(
            "['sqlite3', '-cmd', '.timeout 5000', '{{db}}', \"ATTACH '{{dir}}/b.db' AS b; {sql}\"]"
        )
    };
    let backend = format!(
        "[reader]\nrun = {}\n[contract]\nfaults = ['crash']\n[database]\nfile = 'a.db'\njournal = 'rollback'\ncreate = {}\n[[write]]\nname = 'both'\nrun = {}\n",
        run("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM u)"),
        run("CREATE TABLE t (n); CREATE TABLE b.u (n)"),
        run("BEGIN IMMEDIATE; INSERT INTO t VALUES ({n}); INSERT INTO u VALUES ({n}); COMMIT"),
    );
    project.write("staleproof.toml", &backend);
    check(&project).exits(0).says("it recovered from");
    project.edit("staleproof.toml", "journal = 'rollback'", "journal = 'wal'");
    check(&project).exits(1).says("half done");
}
