//! Values from the user's database reach neither a drafted file nor an output.

mod support;

use support::Project;

const CHECK: &str = "check --no-builtin --cases 0 --fail-fast";
/// Each text that must stay private holds `hush`, and each such number `8675`.
const MEMBERS: &str = r#"
    CREATE TABLE members (id INTEGER PRIMARY KEY, pin TEXT NOT NULL, card INT NOT NULL CHECK (card < 8676000),
        profile TEXT NOT NULL, left_at TEXT);
    INSERT INTO members VALUES (8675301, 'hush_a', 8675309, '{"hush@example.org": "hush_b"}', NULL),
        (8675302, 'hush_a', 8675310, '{"on": true}', '2020-01-02 03:04:05.8675'), (8675303, 'hush_c', 8675311, '{}', NULL);
    CREATE TABLE tokens (token TEXT PRIMARY KEY, member INT NOT NULL REFERENCES members) WITHOUT ROWID;
    INSERT INTO tokens VALUES ('hush_d', 8675301), ('hush_e', 8675302);
    CREATE TABLE uses (token TEXT NOT NULL REFERENCES tokens, note TEXT);
    INSERT INTO uses VALUES ('hush_d', 'hush_f');"#;

#[track_caller]
fn holds_no_secret(text: &str) {
    assert!(!text.contains("hush") && !text.contains("86753") && !text.contains(".8675"), "{text}");
}

#[track_caller]
fn no_output_holds_a_secret(project: &Project) {
    let printed = project
        .shell(&format!("GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=job.md staleproof {CHECK}"));
    holds_no_secret(&printed.exits(1).says("--show-values").text);
    holds_no_secret(
        &project.shell("cat job.md staleproof-out/*.* staleproof-out/findings/*").exits(0).text,
    );
}

#[test]
fn a_draft_holds_no_value_and_its_writes_still_change_every_column() {
    let project = Project::with_database(MEMBERS);
    let query = "SELECT * FROM members; SELECT * FROM tokens; SELECT * FROM uses";
    holds_no_secret(
        &project
            .run(&format!("init --db app.db -- sqlite3 -readonly app.db '{query}'"))
            .exits(0)
            .text,
    );
    let file = project.read("staleproof.toml");
    holds_no_secret(&file);

    let file: toml::Table = file.parse().unwrap();
    let mut writes = file["write"].as_array().unwrap().iter();
    let all = writes.find(|write| write["name"].as_str() == Some("change-all-at-once")).unwrap();
    let connection = rusqlite::Connection::open(project.path("app.db")).unwrap();
    staleproof_core::workload::run_named(&connection, all["sql"].as_str().unwrap(), 1..2).unwrap();
    let changed = "SELECT group_concat(concat_ws(' ', pin, card, profile, left_at), '; ') FROM members WHERE id < 9000000";
    let rows: String = connection.query_row(changed, [], |row| row.get(0)).unwrap();
    assert_eq!(
        rows,
        r#"hush_c 8675310 {"hush@example.org":"hush_b ~text000001"} 2024-01-02 03:04:05.0000; hush_c 8675311 {"on":false}; hush_a 8675309 {} 2024-01-02 03:04:05.0000"#
    );
}

/// With a Python command that has the members' connection as `db`.
fn reader(script: &str, database: &str) -> Project {
    let project = Project::with_database(MEMBERS);
    project.write(
        "read.py",
        &format!("import json, sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n{script}"),
    );
    project.write("staleproof.toml", &format!(
        "[reader]\nrun = ['python3', 'read.py', '{{db}}']\n[database]\nfile = 'app.db'\nfrom = 'app.db'\n{database}\n\
         [[write]]\nname = 'raise'\nsql = 'UPDATE members SET card = card + 1'"
    ));
    project
}

#[test]
fn a_wrong_answer_and_its_sql_show_types_and_lengths_unless_values_are_asked_for() {
    let project = reader(
        r#"pin, card = db.execute("SELECT pin, card FROM members").fetchone()
print(db.execute("SELECT max(card) FROM members WHERE pin = ?", [pin]).fetchall()[0][0] + card)"#,
        "",
    );
    no_output_holds_a_secret(&project);
    project
        .run("replay staleproof-out/findings/torn-run.scenario")
        .says("got <number of 8 digits>")
        .says("WHERE pin = <text of 6 characters>");
    project
        .run("replay staleproof-out/findings/torn-run.scenario --show-values")
        .says("got `17350620`")
        .says("'hush_a'");
}

#[test]
fn an_error_and_an_invariants_row_lose_their_values() {
    let project = reader(
        r#"cards = dict(db.execute("SELECT card, pin FROM members").fetchall())
for card, pin in db.execute("SELECT card, pin FROM members").fetchall():
    if card not in cards:
        sys.exit(f"no card for {pin} here")
print(len(cards), max(cards))"#,
        "",
    );
    no_output_holds_a_secret(&project);
    project
        .run("replay staleproof-out/findings/error-run.scenario")
        .exits(1)
        .says("no card for <text of 6 characters> here");

    let invariant = "invariant = 'SELECT pin, card FROM members WHERE card % 100 > 11'";
    no_output_holds_a_secret(&reader(
        r#"print(db.execute("SELECT card FROM members").fetchall())"#,
        invariant,
    ));
}

#[test]
fn a_trace_that_was_pinned_with_its_values_still_matches() {
    let project = reader(r#"print(db.execute("SELECT card FROM members").fetchone()[0])"#, "");
    project.write("staleproof-scenarios/a.scenario", "r1 open\nr1 run");
    project.run("pin --show-values").exits(0).says("8675309");
    project.run("run staleproof-scenarios").exits(0);
    project.shell("sqlite3 app.db 'UPDATE members SET card = card + 100'").exits(0);
    project.run("run staleproof-scenarios").exits(1).never_says("8675409");
}
