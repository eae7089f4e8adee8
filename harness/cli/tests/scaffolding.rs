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
fn rust() {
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
        ["\"{port}\"", "ignore = [\"/took\"]", "add-orders-with-children", "change-all-at-once"]
    {
        assert!(file.contains(part) && !file.contains("unread"), "{part}: {file}");
    }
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
