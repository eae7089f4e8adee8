//! The user's own databases are never changed, whatever their program does.

mod support;

use support::Project;

const SCHEMA: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT); INSERT INTO orders (item) VALUES ('tea')";
const QUERY: &str = "run = ['sqlite3', '-readonly', '{db}', 'SELECT * FROM orders']";
const ADD: &str = "[[write]]\nname = 'add'\nsql = 'INSERT INTO orders (item) VALUES (:text)'";
const CHECK: &str = "check --no-builtin --cases 0";

/// With a database in the folder `data`. `start` is the rest of the table `[database]`.
fn project(journal: &str, reader: &str, start: &str) -> Project {
    let project = Project::new();
    let make =
        format!("mkdir data; sqlite3 data/shop.db \"PRAGMA journal_mode = {journal}; {SCHEMA}\"");
    project.shell(&make).exits(0);
    let text = format!("[reader]\n{reader}\n[database]\nfile = 'shop.db'\n{start}\n{ADD}\n");
    project.write("staleproof.toml", &text);
    project
}

fn with_write(journal: &str, start: &str, script: &str) -> Project {
    let write = "[[write]]\nname = 'mine'\nrun = ['sh', 'write.sh', '{db}']";
    let project = project(journal, QUERY, &format!("{start}\n{write}"));
    project.write("write.sh", script);
    project
}

/// The name and digest of each file in `data`.
fn data(project: &Project) -> String {
    project.shell("sha256sum data/*").exits(0).text
}

#[track_caller]
fn is_refused(project: &Project, arguments: &str, culprit: &str) {
    let before = data(project);
    project.run(arguments).exits(2).says("data/shop.db").says(culprit);
    assert_eq!(data(project), before);
}

#[test]
fn a_write_that_opens_the_original_is_stopped_however_it_writes() {
    let mapping = "import mmap; file = open('data/shop.db', 'r+b'); mmap.mmap(file.fileno(), 0)[:4] = b'junk'";
    for script in [
        "sqlite3 data/shop.db 'DELETE FROM orders'",
        "cd data; rm shop.db",
        "mv data elsewhere",
        "echo junk > junk; mv junk data/shop.db",
        "echo junk >> data/shop.db",
        "cp \"$1\" data/shop.db",
        "truncate -s 0 data/shop.db",
        "ln data/shop.db twin.db; sqlite3 twin.db 'DELETE FROM orders'",
        "ln -sf data/shop.db link.db; sqlite3 link.db 'DELETE FROM orders'",
        &format!("python3 -c \"{mapping}\""),
    ] {
        for journal in ["WAL", "DELETE"] {
            is_refused(&with_write(journal, "from = 'data/shop.db'", script), CHECK, "sh write.sh");
        }
    }
}

#[test]
fn a_database_that_the_backend_file_never_names_is_guarded_too() {
    let setup = format!("setup = {SCHEMA:?}");
    let script = "sqlite3 data/shop.db 'DELETE FROM orders'";
    is_refused(&with_write("DELETE", &setup, script), CHECK, "sh write.sh");

    let project = with_write("WAL", &setup, script);
    project.run(CHECK).exits(2).says("data/shop.db");
    project.shell("sqlite3 data/shop.db 'SELECT item FROM orders'").says("tea");
}

#[test]
fn another_database_may_be_read_and_a_new_one_written() {
    let script = r#"set -e
        item=$(sqlite3 -cmd '.timeout 5000' -readonly data/shop.db 'SELECT item FROM orders')
        own=$(mktemp); sqlite3 "$own" 'CREATE TABLE t (x); INSERT INTO t VALUES (1)'; rm "$own"
        sqlite3 -cmd '.timeout 5000' "$1" "INSERT INTO orders (item) VALUES ('$item')""#;
    let project = with_write("WAL", &format!("setup = {SCHEMA:?}"), script);
    project.replay("w1 write mine; r1 open; r1 run").exits(0).says("2 lines");
}

#[test]
fn create_build_and_init_are_guarded_like_a_write() {
    let purge = "['sqlite3', 'data/shop.db', 'DELETE FROM orders -- and not from {db}']";
    let from = "from = 'data/shop.db'";
    is_refused(&project("WAL", QUERY, &format!("{from}\ncreate = {purge}")), CHECK, "DELETE FROM");
    is_refused(&project("WAL", &format!("{QUERY}\nbuild = {purge}"), from), CHECK, "DELETE FROM");

    let project = project("WAL", QUERY, from);
    project.write("report.sh", "sqlite3 data/shop.db 'DELETE FROM orders RETURNING item'");
    project.shell("rm staleproof.toml").exits(0);
    is_refused(&project, "init --db data/shop.db -- sh report.sh {db}", "sh report.sh");
}

#[test]
fn our_own_sql_follows_no_link_that_the_users_code_has_left() {
    let link = r#"ln -sf "$PWD/data/shop.db" "$1""#;
    let start = "create = ['sh', 'write.sh', '{db}']\nsetup = 'DELETE FROM orders'";
    is_refused(&with_write("WAL", start, link), CHECK, "`create` made shop.db a link");
    let start = format!("setup = {SCHEMA:?}");
    is_refused(&with_write("WAL", &start, link), CHECK, "made shop.db a link");
}

#[test]
fn without_tracing_no_program_runs_beside_a_database_that_it_could_change() {
    let script = "sqlite3 data/shop.db 'DELETE FROM orders'";
    for start in ["from = 'data/shop.db'".into(), format!("setup = {SCHEMA:?}")] {
        is_refused(&with_write("WAL", &start, script), "check --no-trace", "no tracing");
    }
}

#[test]
fn only_their_owner_may_enter_the_scratch_folders() {
    let script = r#"stat -c 'mode %a' "$STALEPROOF_OWNER" >&2; exit 1"#;
    let project = with_write("WAL", "from = 'data/shop.db'", script);
    project.run(CHECK).exits(3).says("mode 700");
}
