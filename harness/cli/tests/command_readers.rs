//! Programs with no adapter, and databases that exist already.

mod support;

use support::Project;

const QUERY: &str = "SELECT id, body FROM notes ORDER BY id";

#[test]
fn the_sqlite3_shell_passes_read_only_and_is_caught_immutable() {
    let project = Project::example("sqlite3");
    project.run("check --cases 100").exits(0);
    project.edit("staleproof.toml", r#""-readonly", "{db}""#, r#""file:{db}?immutable=1""#);
    project.run("check --fail-fast").exits(1);
    assert_eq!(project.found(), ["stale -"]);
    project.replay_findings();
}

#[test]
fn a_script_that_copies_the_database_is_caught_with_and_without_the_wal() {
    for (wal, sign) in
        [("", "stale read"), (r#"cp "$1-wal" "$copy-wal" 2>/dev/null"#, "paused before")]
    {
        let project = Project::command(r#"run = ["sh", "query.sh", "{db}"]"#);
        let script = format!(
            "copy=$(mktemp -d -p .)/db\ncp \"$1\" \"$copy\"\n{wal}\nsqlite3 \"$copy\" '{QUERY}'\n"
        );
        project.write("query.sh", &script);
        project.run("check --fail-fast").exits(1).says(sign);
        project.replay_findings();
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn sqlite_utils_reads_correctly_but_checkpoints_the_database_it_reads() {
    let project = Project::example("sqlite-utils");
    project.write("a.scenario", "w1 open\nw1 commit put b\nr1 open\nr1 run");
    project.run("replay a.scenario").exits(0);
    project.write("b.scenario", "w1 open\nw1 commit put b\nw1 kill\nr1 open\nr1 run");
    project.run("replay b.scenario").exits(0);
    project.edit("staleproof.toml", "[database]", "[contract]\ncheckpoints = false\n[database]");
    project.run("replay b.scenario").exits(1).says("side effect: the reader changed app.db");
}

#[test]
fn several_commands_and_an_answer_file_are_each_judged() {
    let project = Project::command(&format!(
        r#"run = [["sqlite3", "-readonly", "{{db}}", ".once {{out}}", "{QUERY}"],
                  ["sqlite3", "file:{{db}}?immutable=1", "SELECT count(*) FROM notes"]]"#
    ));
    project.run("fuzz --seed 1 --cases 15").exits(1).says("run 2");
    assert!(
        project
            .findings()
            .iter()
            .all(|finding| finding["message"].as_str().unwrap().contains("run 2"))
    );
}

#[test]
fn output_that_always_or_never_varies_is_inconclusive() {
    let volatile = format!(
        r#"run = ["sqlite3", "-readonly", "{{db}}", "SELECT 'took ' || abs(random()); {QUERY}"]"#
    );
    Project::command(&volatile)
        .run("check")
        .exits(3)
        .says("varies on one and the same state")
        .says("line 1: then `took");
    Project::command(&format!("{volatile}\nmask = ['took \\d+']")).run("fuzz --cases 10").exits(0);
    Project::command(r#"run = ["sqlite3", "-readonly", "{db}", ".tables"]"#)
        .run("check")
        .exits(3)
        .says("does not vary with the writes");
}

#[test]
fn random_defaults_row_order_and_a_failure_on_no_rows_raise_no_alarm() {
    let project = Project::command(
        r#"run = ["sh", "-c", "set -e; rows=$(sqlite3 -readonly \"$0\" 'SELECT rowid, * FROM notes'); echo \"$0 $rows\" | grep '|'", "{db}"]"#,
    );
    project.edit(
        "staleproof.toml",
        "TEXT PRIMARY KEY, body TEXT NOT NULL",
        "TEXT, body TEXT, salt DEFAULT (random())",
    );
    project.edit(
        "staleproof.toml",
        "INSERT INTO notes VALUES (:id, :text) ON CONFLICT (id) DO UPDATE SET body = :text",
        "DELETE FROM notes WHERE id = :id; INSERT INTO notes (id, body) VALUES (:id, :text)",
    );
    project.run("fuzz --seed 1 --cases 80 --verbose").exits(0).says("writer vacuum");
}

const SHOP: &str = r#"
    PRAGMA journal_mode = WAL;
    CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE CHECK (email LIKE '%@%'));
    CREATE TABLE "the shops" (code TEXT PRIMARY KEY, owner INTEGER NOT NULL REFERENCES users) WITHOUT ROWID;
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        user INTEGER NOT NULL REFERENCES users (id),
        shop TEXT NOT NULL REFERENCES "the shops",
        state TEXT NOT NULL CHECK (state IN ('new', 'paid')),
        amount REAL NOT NULL CONSTRAINT positive CHECK (amount > 5),
        note VARCHAR(20) NOT NULL CHECK (length(note) <= 20),
        made TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
    CREATE TABLE tags (of INTEGER NOT NULL REFERENCES orders, tag TEXT NOT NULL, weight INT, PRIMARY KEY (of, tag));
    CREATE TABLE readings (at INTEGER NOT NULL, value REAL NOT NULL);
    CREATE TABLE hopeless (x TEXT NOT NULL CHECK (x GLOB '[0-9]-Q-[0-9]'));
    INSERT INTO users VALUES (1, 'a@example.org');"#;

fn shop() -> Project {
    let project = Project::new();
    project.write("shop.sql", SHOP);
    // The rows stay in the WAL, as they do when an application is killed.
    project
        .shell("mkdir data; sqlite3 data/shop.db '.dbconfig no_ckpt_on_close on' '.read shop.sql'")
        .exits(0);
    project
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn init_drafts_working_statements_and_leaves_the_database_alone() {
    for table in ["orders", "tags", "users", "readings", "\"the shops\""] {
        let project = shop();
        let fingerprint = || project.shell("ls -l --full-time data; cat data/* | cksum").text;
        let before = fingerprint();
        project
            .run(&format!(
                "init --db data/shop.db -- sqlite3 -readonly data/shop.db 'SELECT * FROM {table}'"
            ))
            .exits(0);
        project.run("check --cases 15").exits(0);
        assert_eq!(fingerprint(), before);
    }
}

#[test]
fn init_names_the_constraint_that_it_cannot_satisfy() {
    let project = shop();
    project
        .run("init --db data/shop.db --table hopeless -- sqlite3 {db} .dump")
        .exits(2)
        .says("CHECK constraint failed: x GLOB");
    project
        .run("init --db data/shop.db --table order -- sqlite3 {db} .dump")
        .exits(2)
        .says("did you mean `orders`?");
    project.run("init --db shop.sql -- sqlite3 {db} .dump").exits(2).says("not a database");
}

#[test]
fn an_adapter_can_start_from_a_database_that_has_rows() {
    let project = Project::python("plain", "");
    project.shell("sqlite3 old.db \"CREATE TABLE notes (id TEXT PRIMARY KEY, body); INSERT INTO notes VALUES ('old', 'x')\"").exits(0);
    project.edit("staleproof.toml", "setup =", "from = \"old.db\"\n# setup =");
    project.run("check --cases 30").exits(0);
    project.edit("staleproof.toml", "\"plain\"", "\"immutable\"");
    project.run("check --fail-fast").exits(1);
}
