//! `init` writes a backend that passes at once.

mod support;

use support::{Project, fixture_path, repository};

#[test]
fn python() {
    let project = Project::new();
    project.run("init python").exits(0);
    project.run("check --cases 100").exits(0);
    project.run("init python").exits(2).says("exists already");
}

#[test]
fn node() {
    let project = Project::new();
    project.run("init node").exits(0);
    // The binding takes minutes to compile, and ci/install-tools has done that once.
    let modules = repository("target/tools/node_modules");
    project.shell(&format!("cp -R {} staleproof-reader/", modules.display())).exits(0);
    project.run("check --cases 100 --verbose").exits(0).says("commit-inside-read");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_rust_template() {
    let project = Project::new();
    project.run("init rust").exits(0);
    let cache = repository("target/tools/rust-adapter");
    project
        .shell(&format!("mkdir -p {0}; ln -s {0} staleproof-reader/target", cache.display()))
        .exits(0);
    project.run("check --cases 100 --verbose").exits(0).says("commit-inside-read");
}

/// With the database of fixtures/shop.py. Returns the start of that program's command.
fn shop(project: &Project) -> String {
    let python = repository("target/tools/venv/bin/python");
    let program = format!("{} {}", python.display(), fixture_path("shop.py").display());
    project.shell(&format!("{program} migrate shop.db; sqlite3 shop.db 'PRAGMA journal_mode = WAL; CREATE TABLE unread (x)'")).exits(0);
    program
}

#[test]
fn an_http_server_gets_its_port_an_ignore_line_and_a_write_of_parent_and_child() {
    let project = Project::new();
    let program = shop(&project);
    project
        .run(&format!(
            "init --db shop.db --http /report -- {program} http shop.db 8000 timed two-statements"
        ))
        .exits(0);
    let file = project.read("staleproof.toml");
    for part in
        ["\"8000\"", "ignore = [\"/took\"]", "add-orders-with-children", "change-all-at-once"]
    {
        assert!(file.contains(part), "{part}: {file}");
    }
    assert!(file.contains("# no drafted write to unread changed an answer"), "{file}");
    assert_eq!(file.matches("unread").count(), 1, "{file}");
    project.run("check --no-builtin --cases 0 --fail-fast").exits(1);
    assert_eq!(project.found(), ["torn GET /report"]);
}

#[test]
fn an_mcp_server_is_asked_for_its_tools() {
    let project = Project::new();
    let program = shop(&project);
    project.run(&format!("init --db shop.db --mcp -- {program} mcp shop.db")).exits(0);
    project.run("check --no-builtin --cases 0").exits(0).says("report held");
}

#[test]
fn a_server_that_cannot_start_is_reported_with_its_last_words() {
    let project = Project::new();
    let program = shop(&project);
    project
        .run(&format!("init --db shop.db --http /report -- {program} htp shop.db {{port}}"))
        .exits(3)
        .says("KeyError: 'htp'");
    assert!(!project.path("staleproof.toml").exists());
}

#[test]
fn backups_full_text_indexes_and_append_only_tables_need_no_edit() {
    let fts = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT); CREATE VIRTUAL TABLE words USING fts5(body, content = 'notes')";
    let log = "CREATE TABLE log (line TEXT); CREATE TRIGGER kept BEFORE DELETE ON log BEGIN SELECT raise(ABORT, 'no'); END";
    let search = "\"SELECT body FROM words WHERE words MATCH 'tea'\"";
    for (schema, sql, drafted) in [
        (fts, search, "index-words"),
        ("CREATE VIRTUAL TABLE words USING fts5(body)", search, "index-words"),
        (log, "'SELECT * FROM log'", "journal = \"rollback\""),
        (log, "'.backup {out}'", "answer = \"database\""),
    ] {
        let project = Project::new();
        project.shell(&format!("sqlite3 app.db \"{schema}\"")).exits(0);
        project.run(&format!("init --db app.db -- sqlite3 -readonly app.db {sql}")).exits(0);
        let file = project.read("staleproof.toml");
        assert!(file.contains(drafted) && !file.contains("delete ="), "{file}");
        project.run("check --no-builtin --cases 5").exits(0);
    }
}

/// Drafts a backend for two statements, which are torn unless `begin` makes them one transaction.
fn two_statements(schema: &str, begin: &str, [first, second]: [&str; 2]) -> Project {
    let project = Project::new();
    project.write("schema.sql", &format!("PRAGMA journal_mode = WAL; {schema}"));
    project.write("read.sql", &format!("{begin} SELECT {first}; SELECT {second};"));
    project.shell("sqlite3 app.db '.read schema.sql'").exits(0);
    project.run("init --db app.db -- sqlite3 -readonly app.db '.read read.sql'").exits(0);
    project
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn drafted_writes_get_past_constraints_and_filters_to_both_statements() {
    let numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)";
    let tickets = format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, status TEXT, title TEXT);
         {numbers} INSERT INTO t SELECT i, iif(i = 1500, 'open', 'closed'), 'title ' || i FROM n"
    );
    let cases = [
        (
            "CREATE TABLE p (id INTEGER PRIMARY KEY);
             CREATE TABLE t (a NOT NULL REFERENCES p, b NOT NULL REFERENCES p, CHECK (a < b))",
            ["count(*) FROM t", "* FROM t"],
        ),
        (&*tickets, ["count(*) FROM t WHERE status = 'open'", "id FROM t WHERE status = 'open'"]),
        (
            "CREATE TABLE t (step TEXT CHECK (step IN ('queued', 'done')), deleted_at TEXT)",
            ["count(*) FROM t WHERE step = 'queued'", "* FROM t WHERE step = 'done' AND deleted_at IS NULL"],
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, cents INT); INSERT INTO t VALUES (1, 70), (2, 30)",
            ["cents FROM t WHERE id = 1", "cents FROM t WHERE id = 2"],
        ),
        (
            "CREATE TABLE t (sensor TEXT, day TEXT, PRIMARY KEY (sensor, day)) WITHOUT ROWID;
             INSERT INTO t VALUES ('in', '2020-01-01'), ('out', '2020-01-01')",
            ["count(*) FROM t WHERE sensor = 'in'", "max(day) FROM t WHERE sensor = 'out'"],
        ),
        (
            "CREATE TABLE p (id INTEGER PRIMARY KEY, slug TEXT UNIQUE, title TEXT);
             CREATE TABLE t (p_id INT, name TEXT UNIQUE);
             INSERT INTO p VALUES (1, 'tea', 'On tea'); INSERT INTO t VALUES (1, 'green')",
            ["title FROM p WHERE slug = 'tea'", "min(name) FROM t JOIN p ON id = p_id WHERE slug = 'tea'"],
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, up REFERENCES t, name TEXT, UNIQUE (up, name));
             INSERT INTO t VALUES (1, NULL, 'root'), (2, 1, 'leaf')",
            ["count(*) FROM t WHERE up = 1", "name FROM t WHERE up = 1"],
        ),
        (
            "CREATE TABLE t (at DATETIME); INSERT INTO t VALUES ('2020-01-01'), ('2030-01-01')",
            ["max(at) FROM t", "count(*) FROM t"],
        ),
        (
            "CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
             CREATE TABLE t (a REFERENCES p, b REFERENCES p, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 1)",
            ["count(*) FROM t WHERE a = 1", "a FROM t WHERE b = 1"],
        ),
    ];
    for (schema, statements) in cases {
        let project = two_statements(schema, "", statements);
        project.run("check --no-builtin --cases 0 --fail-fast").exits(1).says("Two statements");
    }
    two_statements(cases[1].0, "BEGIN;", cases[1].1).run("check --no-builtin --cases 0").exits(0);
}

/// Drafts a backend for a server that answers `query`.
fn memo(schema: &str, query: &str, habit: &str) -> Project {
    let project = Project::new();
    project.write("app.py", include_str!("fixtures/memo.py"));
    project.write("schema.sql", &format!("PRAGMA journal_mode = WAL; {schema}"));
    project.shell("sqlite3 app.db '.read schema.sql'").exits(0);
    let init =
        format!("init --db app.db --http / -- python3 app.py app.db {{port}} {habit} '{query}'");
    project.run(&init).exits(0);
    project
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn drafts_change_what_a_cache_of_rows_has_kept() {
    let cases = [
        (
            r#"CREATE TABLE t (name TEXT UNIQUE, doc TEXT CHECK (json_valid(doc)));
               INSERT INTO t VALUES ('a', '{"on": true, "it''s": [1, "x"]}'), ('b', '{"on": false}')"#,
            "SELECT name, doc FROM t",
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, deleted_at TEXT);
             INSERT INTO t VALUES (1, NULL), (2, '2020-01-01')",
            "SELECT id, deleted_at IS NULL FROM t",
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, stars INT CHECK (stars BETWEEN 1 AND 5));
             INSERT INTO t VALUES (1, 5), (2, 3)",
            "SELECT id, stars FROM t WHERE id < 3",
        ),
    ];
    for (schema, query) in cases {
        let project = memo(schema, query, "for-ever");
        // A pause that only keeps the commit in the WAL must not be taken for the cause.
        project
            .run("check --no-builtin --cases 0 --fail-fast")
            .exits(1)
            .says("a cache whose check");
    }
    memo(cases[0].0, cases[0].1, "never").run("check --no-builtin --cases 0").exits(0);
}

/// A cache of rows whose only stale value is one that no draft changes, and a write of that value.
fn memo_with_a_write_of_its_own(habit: &str) -> Project {
    let schema =
        "CREATE TABLE t (name TEXT UNIQUE, at DATE); INSERT INTO t VALUES ('a', '2020-01-01')";
    let project = memo(schema, "SELECT name, at FROM t", habit);
    let write =
        "[[write]]\nname = 'mine'\nsql = \"UPDATE t SET at = '2021-01-01' WHERE name = 'a'\"";
    project.write("staleproof.toml", &format!("{}\n{write}", project.read("staleproof.toml")));
    project
}

#[test]
fn a_write_that_an_earlier_one_hides_is_tried_alone() {
    for habit in ["for-ever", "by-time"] {
        let project = memo_with_a_write_of_its_own(habit);
        project.run("check --no-builtin --cases 0 --fail-fast").exits(1).says("write mine");
    }
}

/// The rows that each drafted write leaves in `t`, when they are made in turn three times over.
fn rows_after_each_write(project: &Project) -> Vec<(String, u32)> {
    let file: toml::Table = project.read("staleproof.toml").parse().unwrap();
    let connection = rusqlite::Connection::open(project.path("app.db")).unwrap();
    let writes = file["write"].as_array().unwrap().iter().cycle().take(9);
    let rows = writes.zip(1..).map(|(write, n)| {
        staleproof_core::workload::run_named(&connection, write["sql"].as_str().unwrap(), n..n + 1)
            .unwrap();
        let count = connection.query_row("SELECT count(*) FROM t", [], |row| row.get(0));
        (write["name"].as_str().unwrap().into(), count.unwrap())
    });
    rows.collect()
}

#[test]
fn drafts_keep_adding_rows_whose_dates_and_texts_are_whole() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, day TEXT UNIQUE, note TEXT, \"a:id\" TEXT CHECK (\"a:id\" IN ('user:id', 'x:text')));
        INSERT INTO t VALUES (1, '2020-02-28', 'one', 'user:id'), (2, '2020-02-29', 'two', 'user:id');
        CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), theme TEXT); INSERT INTO settings VALUES (1, 'dark')";
    let project = two_statements(schema, "", ["count(*) FROM t", "* FROM t WHERE id < 3"]);
    let file = project.read("staleproof.toml");
    assert!(!file.contains("To mend") && file.contains("'x:text'"), "{file}");
    let counts = rows_after_each_write(&project);
    let grows = |pair: &[(String, u32)]| pair[1].0 == "change-t" || pair[0].1 < pair[1].1;
    assert!(counts.windows(2).all(grows), "{counts:?}");
    let broken =
        "SELECT count(*) || ' broken' FROM t WHERE note IN ('one', 'two') AND date(day) IS NOT day";
    project.shell(&format!("sqlite3 app.db \"{broken}\"")).exits(0).says("0 broken");
}

#[test]
fn a_draft_that_only_makes_the_program_fail_is_no_write() {
    let project = Project::new();
    project.shell("sqlite3 app.db 'CREATE TABLE t (body TEXT NOT NULL)'").exits(0);
    let init = "init --db app.db -- sqlite3 -readonly app.db 'SELECT json(body) FROM t'";
    project.run(init).exits(2).says("fails on the drafted rows").says("malformed JSON");
}

#[test]
fn a_request_that_only_an_unwritten_table_could_change_is_not_dropped_from_the_verdict() {
    let project = Project::new();
    project.shell("sqlite3 shop.db 'CREATE TABLE notes (body TEXT); CREATE TABLE sealed (x); CREATE VIEW other AS SELECT 1'").exits(0);
    project.write("app.py", include_str!("fixtures/tables.py"));
    let guard =
        "CREATE TRIGGER guard BEFORE INSERT ON sealed BEGIN SELECT raise(ABORT, 'no entry'); END";
    let init = "init --db shop.db --http /notes --http /other -- python3 app.py shop.db {port}";
    project.run(init).exits(0).says("left out \"/other\"");
    assert!(project.read("staleproof.toml").contains("# left out \"/other\""));

    project.shell(&format!("rm staleproof.toml; sqlite3 shop.db \"{guard}\"")).exits(0);
    project.run(init).exits(0).says("cannot write a row of sealed: no entry");
    assert!(project.read("staleproof.toml").contains("# name = \"add-sealed\""));
    project.run("check").exits(3).says("`GET /other` does not vary");
}

#[test]
fn a_script_that_node_cannot_find_is_named() {
    let project = Project::command("run = ['node', 'sever.js', '{db}']");
    project.run("check").exits(3).says("Cannot find module").says("sever.js");
}

#[test]
fn pyenv_is_asked_once_which_program_its_shim_stands_for() {
    let project = Project::command("run = ['root/shims/tool', '{db}']");
    let scripts = [
        (
            "shims/tool",
            format!("exec \"{}\" exec tool \"$@\"", project.path("root/pyenv").display()),
        ),
        ("pyenv", "echo $1 >> asked; echo $PYENV_ROOT/bin/tool".into()),
        ("bin/tool", "exec helper \"$1\"".into()),
        ("bin/helper", "exec sqlite3 -readonly \"$1\" 'SELECT * FROM notes'".into()),
    ];
    for (name, text) in scripts.iter() {
        project.write(&format!("root/{name}"), &format!("#!/bin/sh\n{text}"))
    }
    project.shell("chmod -R +x root").exits(0);
    project.replay("r1 open; r1 run; w1 open; w1 commit put b; r1 run").exits(0);
    assert_eq!(project.read("asked"), "which\n");
}

#[test]
fn what_the_harnesss_sqlite_lacks_stops_neither_init_nor_a_case() {
    let project = Project::with_database(
        "CREATE TABLE notes (body TEXT); INSERT INTO notes VALUES (CAST(x'e9e8' AS TEXT));
         CREATE TABLE words (word TEXT PRIMARY KEY COLLATE uint) WITHOUT ROWID; INSERT INTO words VALUES ('a1');
         CREATE TABLE files (name TEXT); CREATE INDEX digests ON files (sha3(name)); INSERT INTO files VALUES ('a');
         CREATE VIRTUAL TABLE archive USING zipfile('a.zip')",
    );
    project
        .run("init --db app.db -- sqlite3 -readonly app.db 'SELECT * FROM notes'")
        .exits(0)
        .says("drafted no write to words")
        .says("drafted no write to archive");
    project
        .replay("w1 open; w1 commit put b; w1 vacuum; r1 open; r1 run")
        .exits(0)
        .says("VACUUM steps are skipped");
    project.run("check --no-builtin --cases 0").exits(0);
}

#[test]
fn init_names_the_tables_that_it_does_not_write_and_drops_a_draft_that_stops_the_program() {
    let spare: String = (1..=30).map(|n| format!("CREATE TABLE spare_{n} (x);")).collect();
    let project = Project::with_database(&format!(
        "CREATE TABLE schema_migrations (version TEXT); CREATE TABLE notes (body TEXT); CREATE TABLE plugins (name TEXT); {spare}"
    ));
    project.write("report.sh", r#"[ -z "$(sqlite3 -readonly "$1" 'SELECT * FROM plugins')" ] || kill -KILL $$
        sqlite3 -readonly "$1" 'SELECT body FROM notes UNION ALL SELECT version FROM schema_migrations'"#);
    project
        .run("init --db app.db -- sh report.sh app.db")
        .exits(0)
        .says("drafted no write to schema_migrations: it records migrations")
        .says("drafted no write to spare_29, spare_30: only 30 tables")
        .says("dropped the draft add-plugins")
        .says("the harness will write to notes,");
    let file = project.read("staleproof.toml");
    assert!(!file.contains("\"plugins\"") && !file.contains("\"schema_migrations\""), "{file}");
}
