//! Real programs, unmodified and with no adapter, through the example backends.

mod support;

use std::fs;
use support::{Outcome, Project, finish, repository};

/// With a copy of a folder under examples/, subfolders included.
fn example(name: &str) -> Project {
    let project = Project::example(name);
    let entries = fs::read_dir(repository("examples").join(name)).unwrap();
    for folder in entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        finish(project.program("cp").arg("-R").arg(folder).arg(".")).exits(0);
    }
    project
}

/// The essentials alone, up to the first finding.
fn check(project: &Project, backend: &str) -> Outcome {
    project.run(&format!("check --backend {backend}.toml --no-builtin --cases 0 --fail-fast"))
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn datasette_passes() {
    check(&example("datasette"), "staleproof").exits(0);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn datasette_is_stale_when_told_that_the_database_is_immutable() {
    let project = example("datasette");
    project.edit("staleproof.toml", r#""{db}""#, r#""--immutable", "{db}""#);
    check(&project, "staleproof").exits(1).says("stale read");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn frozen_file_times_hide_a_write_from_the_mempalace_server() {
    check(&example("mempalace-server"), "mcp")
        .exits(1)
        .says("stale read: mempalace_search")
        .says("Simulated: frozen-stat");
}

/// A replay, since the command is slow to start and `check` starts it for every read.
#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_mempalace_command_fails_when_a_writer_opens_between_its_probes() {
    let project = example("mempalace-server");
    project.write("staleproof.toml", &project.read("cli.toml"));
    project
        .replay("r1 open; r1 run until stat shm #1; w1 open; r1 resume")
        .exits(1)
        .says("run failed with nothing to excuse it")
        .says("The next read is right");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn backups_made_by_sqlite_pass() {
    let project = example("backups");
    check(&project, "backup").exits(0);
    check(&project, "vacuum-into").exits(0);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_copy_of_the_main_file_is_stale() {
    check(&example("backups"), "cp").exits(1).says("stale read");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_copy_of_the_main_file_and_the_wal_is_torn() {
    check(&example("backups"), "rsync").exits(1).says("torn read");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_django_shop_passes() {
    check(&example("django-shop"), "staleproof").exits(0).says("it recovered from 1 crash");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn django_records_a_migration_after_its_commit() {
    check(&example("django-shop"), "migrate")
        .exits(1)
        .says("A version that is written after the migration's transaction")
        .says("already exists");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn cadence_migrates_twice_and_skips_a_backfill() {
    example("cadence-todo")
        .run("check")
        .exits(1)
        .says("2 causes")
        .says("duplicate column name")
        .says("gave `null` at /0/origin");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn alembic_recovers_from_a_crash_only_in_one_transaction() {
    let project = example("alembic");
    check(&project, "staleproof").exits(1).says("half done").says("table notes already exists");
    project.edit("migrations/env.py", "ONE_TRANSACTION = False", "ONE_TRANSACTION = True");
    check(&project, "staleproof").exits(0).says("it recovered from 2 crashes");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_django_report_built_from_two_statements_is_torn() {
    let project = example("django-shop");
    project.edit("shop/urls.py", "with transaction.atomic():", "if True:");
    check(&project, "staleproof").exits(1).says("torn read");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_django_write_split_over_commits_breaks_the_invariant() {
    let project = example("django-shop");
    project.edit("shop/management/commands/order.py", "with transaction.atomic():", "if True:");
    check(&project, "staleproof").exits(1);
    assert_eq!(project.findings()[0]["kind"], "invariant");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn dbos_gives_one_job_to_two_workers_until_it_is_fixed() {
    let project = example("dbos");
    for next in [["dbos-2.9.0", "dbos-2.10.0"], ["dbos-2.10.0", "dbos-3.9.0"]] {
        check(&project, "staleproof")
            .exits(1)
            .says("Double claim")
            .says("in start_queued_workflows");
        project.edit("staleproof.toml", next[0], next[1]);
    }
    check(&project, "staleproof").exits(0).says("3 pairs of the program's own writes raced");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn buku_loses_a_tag() {
    check(&example("buku"), "staleproof")
        .exits(1)
        .says("Lost update")
        .says("in append_tag_at_index");
}
