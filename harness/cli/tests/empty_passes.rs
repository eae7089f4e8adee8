//! Faulty programs that a careless check would pass, and passes that would claim too much.

mod support;

use support::Project;

const CHECK: &str = "check --no-builtin --cases 0 --fail-fast";
const LIST: &str = "['sqlite3', '-readonly', '{db}', 'SELECT * FROM parts']";
const TABLES: &str = "CREATE TABLE parts (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO parts VALUES (1, 'bolt'); \
    CREATE TABLE specs (part INT, json TEXT); INSERT INTO specs VALUES (1, '{}')";
const ADD: (&str, &str) = ("add", "sql = 'INSERT INTO parts (name) VALUES (:text)'");

fn project(run: &str, database: &str, writes: &[(&str, &str)]) -> Project {
    let project = Project::new();
    let writes: String =
        writes.iter().map(|(name, how)| format!("[[write]]\nname = '{name}'\n{how}\n")).collect();
    let text = format!(
        "[reader]\nrun = {run}\n[database]\nfile = 'app.db'\nsetup = {TABLES:?}\n{database}\n{writes}"
    );
    project.write("staleproof.toml", &text);
    project
}

fn python(script: &str, writes: &[(&str, &str)]) -> Project {
    let project = project("['python3', 'read.py', '{db}']", "", writes);
    project.write(
        "read.py",
        &format!("import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n{script}"),
    );
    project
}

#[test]
fn the_word_busy_in_a_traceback_excuses_nothing() {
    let script = r#"busy = db.execute("SELECT count(*) FROM parts").fetchone()
assert busy == db.execute("SELECT count(id) FROM parts").fetchone() or "database is locked" in busy
print(busy)"#;
    let project = python(script, &[ADD]);
    project.run(CHECK).exits(1);
    assert_eq!(project.found(), ["error -"]);
}

#[test]
fn a_listing_in_pages_is_caught_whichever_write_comes_first() {
    let script = r#"start = 0
while page := db.execute("SELECT * FROM parts LIMIT 50 OFFSET ?", [start]).fetchall():
    print(page)
    start += 50
    if len(page) < 50:
        break"#;
    for name in ["a-rename", "z-rename"] {
        let rename = (name, "sql = 'UPDATE parts SET name = :text'");
        for writes in [[ADD, rename], [rename, ADD]] {
            python(script, &writes).run(CHECK).exits(1).says(&format!("write {name}"));
        }
    }
}

#[test]
fn writes_that_need_or_thwart_each_other_work_in_any_order() {
    let writes = [
        ("a", "sql = 'INSERT INTO second VALUES (:n); INSERT INTO parts (name) VALUES (:text)'"),
        ("b", "sql = 'CREATE TABLE second AS SELECT * FROM first'"),
        ("c", "sql = 'CREATE TABLE first (n); DROP TABLE specs'"),
        ("d", "sql = 'INSERT INTO specs VALUES (:n, NULL)'"),
    ];
    project(LIST, "", &writes).run(CHECK).exits(0).says("4 writes");
}

#[test]
fn an_invariant_that_cannot_run_is_a_finding() {
    let invariant = "invariant = \"SELECT part FROM specs WHERE json ->> 'mass' < 0\"";
    let project =
        project(LIST, invariant, &[ADD, ("spoil", "sql = \"UPDATE specs SET json = '{'\"")]);
    project.run(CHECK).exits(1).says("failed: malformed JSON");
    assert_eq!(project.found(), ["invariant -"]);
}

#[test]
fn a_write_that_damages_the_file_is_a_finding_wherever_the_damage_lies() {
    let overwrite = |page: u8| {
        format!("yes | dd of=\"$1\" bs=4096 seek={page} count=1 iflag=fullblock conv=notrunc")
    };
    for damage in [overwrite(0), overwrite(1), overwrite(2), "rm \"$1\"".into()] {
        let project = project(LIST, "", &[("damage", "run = ['sh', 'write.sh', '{db}']")]);
        let commit = "INSERT INTO parts (name) VALUES ('nut'); PRAGMA wal_checkpoint(TRUNCATE)";
        project.write("write.sh", &format!("sqlite3 \"$1\" \"{commit}\"\n{damage}"));
        project.run(CHECK).exits(1).says("corrupt database");
        assert_eq!(project.found(), ["corrupt -"]);
        project.replay_findings();
    }
}

#[test]
fn a_drafted_mask_leaves_the_data_beside_a_time_to_be_judged() {
    let project = Project::with_database(TABLES);
    let query = "SELECT strftime('%Y-%m-%d %H:%M:%f') || ';' || count(*) || ';' FROM parts";
    project.write("report.sh", &format!(
        "sqlite3 -readonly -newline '' \"$1\" \"{query}\" && sqlite3 -readonly \"$1\" 'SELECT max(id) FROM parts'"
    ));
    project.run("init --db app.db -- sh report.sh app.db").exits(0).says("varies by itself");
    project.run(CHECK).exits(1).says("torn read");
}

#[test]
fn a_reader_that_waits_for_ever_behind_an_open_transaction_does_not_pass() {
    let project = Project::class("verdicts.py", "Queuer", "faults = []");
    project.edit("staleproof.toml", "reads =", "timeout = '2s'\nreads =");
    project.run(CHECK).exits(3).says("an essential ended with no verdict").says("spill");
}

#[test]
fn a_write_that_only_makes_the_read_fail_is_no_change() {
    project(LIST, "", &[("drop", "sql = 'DROP TABLE parts'")])
        .run(CHECK)
        .exits(3)
        .says("does not vary with the writes");
}

#[test]
fn a_write_that_changes_nothing_is_not_counted_and_one_that_goes_elsewhere_is_no_pass() {
    let idle = ("idle", "sql = 'DELETE FROM parts WHERE id < 0'");
    project(LIST, "", &[ADD, idle])
        .run(CHECK)
        .exits(0)
        .says("against 1 write,")
        .says("the write idle never changed");
    let astray =
        ("astray", "run = ['sqlite3', '{tmp}/other.db', 'CREATE TABLE IF NOT EXISTS t (x)']");
    project(LIST, "", &[ADD, astray]).run(CHECK).exits(3).says("\"astray\" never reaches the copy");
}

#[test]
fn a_read_that_is_locked_out_is_excused_in_any_words() {
    let script = r#"
import sqlite3, sys
try:
    print(sqlite3.connect(sys.argv[1]).execute("SELECT * FROM notes").fetchall())
except sqlite3.OperationalError:
    sys.exit("something went wrong")"#;
    let project = Project::command("run = ['python3', 'read.py', '{db}']");
    project.write("read.py", script);
    project.edit("staleproof.toml", "[database]", "[database]\njournal = 'rollback'");
    let steps = "w1 open; r1 open; w1 spill put b; r1 run";
    project.replay(steps).exits(0).says("something went wrong");
}
