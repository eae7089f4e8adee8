//! Long writes, large files and long messages stay within their limits.

mod support;

use support::Project;

/// With a command that makes `commits` commits, and runs `between` after each.
fn importer(rows: u32, commits: u32, between: &str, database: &str) -> Project {
    let project = Project::with_database(&format!(
        "CREATE TABLE lines (id INTEGER PRIMARY KEY, text TEXT);
         INSERT INTO lines SELECT value, hex(zeroblob(500)) FROM generate_series(1, {rows})"
    ));
    project.write(
        "import.py",
        &format!(
            r#"import sqlite3, subprocess, sys, time
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for n in range({commits}):
    db.execute("INSERT INTO lines (text) VALUES (?)", [n])
    {between}
"#
        ),
    );
    project.write(
        "staleproof.toml",
        &format!(
            "[reader]\nrun = ['sqlite3', '-readonly', '{{db}}', 'SELECT max(id) FROM lines']\n\
         [database]\nfile = 'app.db'\nfrom = 'app.db'\n{database}\n\
         [[write]]\nname = 'import'\nrun = ['python3', 'import.py', '{{db}}']"
        ),
    );
    project
}

#[test]
fn a_thousand_commits_leave_no_copies_behind() {
    let measure =
        r#"if n == 999: subprocess.run('du -sm "$STALEPROOF_OWNER" >> used', shell=True)"#;
    let project = importer(5000, 1000, measure, "");
    project.replay("w1 write import; r1 open; r1 run => text 6000").exits(0);
    let megabytes = |line: &str| line.split('\t').next().unwrap().parse::<u32>().unwrap();
    let most = project.read("used").lines().map(megabytes).max().unwrap();
    assert!(most < 30, "a database of 5 MB took {most} MB");
}

#[test]
fn a_reader_may_see_the_last_of_many_commits_while_the_next_is_paused() {
    let project = importer(1, 40, "pass", "");
    for sync in 30..34 {
        let steps = format!(
            "r1 open; w1 write import until sync wal #{sync}; r1 run; w1 resume; r1 run => text 41"
        );
        project.replay(&steps).exits(0).says("paused before sync");
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn an_invariant_is_checked_after_a_late_commit_too_up_to_a_limit() {
    let invariant = "invariant = 'SELECT count(*) FROM lines HAVING count(*) = 30'";
    importer(1, 40, "pass", invariant).replay("w1 write import").exits(1).says("broken invariant");
    importer(50, 2001, "pass", invariant).run("check").exits(3).says("limit of 2000 commits");
}

#[test]
fn a_call_that_keeps_committing_still_meets_its_timeout() {
    let project = importer(1, 1000, "time.sleep(0.5)", "invariant = 'SELECT 1 WHERE 0'");
    project.edit("staleproof.toml", "[database]", "timeout = '2s'\n[database]");
    project.run("check").exits(3).says("did not return");
}

#[test]
fn the_wal_counts_towards_the_size_of_a_database() {
    let project = importer(1, 1, "pass", "");
    project.shell("truncate -s 300M app.db-wal").exits(0);
    project.run("check").exits(2).says("256 MiB, counting its WAL");
}

#[test]
fn a_long_message_is_cut() {
    let project = Project::new();
    project.write("staleproof.toml", &format!("[reader]\nrun = [{}", "x".repeat(500_000)));
    assert!(project.run("check").exits(2).text.len() < 10_000);
}
