//! A program is given no path and no port, and still changes nothing outside the scratch folder.

mod support;

use std::net::TcpListener;
use support::{Project, fixture_path};

const SCHEMA: &str = "CREATE TABLE notes (body TEXT); INSERT INTO notes VALUES ('first')";
const CHECK: &str = "check --no-builtin --cases 0";

#[test]
fn every_change_to_a_file_shows_to_the_program_and_to_nobody_else() {
    let project = Project::with_database(SCHEMA);
    let files = "log deep/gone deep/kept whole/inner/file mode read linked";
    let make = format!(
        "mkdir -p data tree/deep tree/many tree/whole/inner; ln -s tree/deep link
         cp app.db data/second.db; mv app.db data; cd tree
         for file in {files}; do printf old > $file; done; cd many; seq -f a-long-name-%g 1200 | xargs touch"
    );
    project.shell(&make).exits(0);
    let script = fixture_path("file_changes.py");
    let reader = format!("[reader]\nrun = ['python3', {script:?}, 'data/app.db']");
    let rest = "[database]\nfile = 'app.db'\nfrom = 'data/app.db'\n[[write]]\nname = 'add'\nsql = 'INSERT INTO notes VALUES (:text)'";
    project.write("staleproof.toml", &format!("{reader}\n{rest}"));
    let before = project.fingerprint();
    project.replay("w1 open; w1 write add; r1 open; r1 run").exits(0).says("state 1");
    assert_eq!(project.fingerprint(), before);
    // The script's own checks hold on a real file system too.
    project.shell(&format!("python3 {script:?} data/app.db")).exits(0).says("first");
}

/// The command finds its database through a variable, and makes it if it is missing.
fn counter(update: &str) -> Project {
    let project = Project::new();
    let script = format!(
        r#"set -e; mkdir -p "$XDG_DATA_HOME/counter"; echo "$1" >> history
        sql() {{ sqlite3 -cmd '.timeout 5000' "$XDG_DATA_HOME/counter/counts.db" "$1"; }}
        case $1 in
            show) sql 'SELECT n FROM counts';;
            make) sql 'CREATE TABLE counts AS SELECT 0 AS n';;
            add) sql "UPDATE counts SET n = {update} + 1";;
        esac"#
    );
    project.write("counter.sh", &script);
    project.shell("XDG_DATA_HOME=$PWD/share sh counter.sh make").exits(0);
    project
}

#[test]
fn a_commands_database_is_found_and_its_own_write_is_raced() {
    for (update, status) in [("$(sql 'SELECT n FROM counts')", 1), ("n", 0)] {
        let project = counter(update);
        let before = project.fingerprint();
        let run = |words| project.shell(&format!("XDG_DATA_HOME=$PWD/share staleproof {words}"));
        run("init --write 'sh counter.sh add' -- sh counter.sh show")
            .exits(0)
            .says("database is share/counter/counts.db");
        assert!(!project.read("staleproof.toml").contains("sql ="));
        let checked = run("check --no-builtin --cases 0 --fail-fast").exits(status);
        checked.says(if status == 1 { "Lost update" } else { "raced" });
        assert_eq!(project.fingerprint(), before);
    }
}

#[test]
fn a_draft_that_cannot_work_says_why_and_writes_nothing() {
    let project = counter("n");
    let init = |words| project.shell(&format!("XDG_DATA_HOME=$PWD/share staleproof init {words}"));
    init("--write 'sh counter.sh make' -- sh counter.sh show").exits(3).says("already exists");
    init("--write \"sh 'x\" -- sh counter.sh show").exits(2).says("not closed");
    init("-- sh counter.sh nothing").exits(2).says("opened no SQLite database");
    init("--db other.db -- sh counter.sh show").exits(2).says("it opened share/counter/counts.db");
    assert!(!project.path("staleproof.toml").exists());
}

#[test]
fn a_command_that_migrates_as_it_starts_has_no_side_effect() {
    let project = Project::with_database(SCHEMA);
    let sql = "CREATE TABLE IF NOT EXISTS tags (name); SELECT * FROM notes";
    project.run(&format!("init -- sqlite3 -cmd '.timeout 5000' app.db '{sql}'")).exits(0);
    project.replay("r1 open; r1 run").exits(0);
}

fn notes() -> Project {
    let project = Project::with_database(SCHEMA);
    project.write("notes.py", include_str!("fixtures/notes.py"));
    project
}

fn serve(project: &Project, words: &str, more: &str) {
    let words: Vec<_> = ["python3", "notes.py"].into_iter().chain(words.split(' ')).collect();
    let rest =
        "[database]\nfile = 'app.db'\nfrom = 'app.db'\n[[write]]\nname = 'add'\nhttp = '/{text}'";
    project.write(
        "staleproof.toml",
        &format!("[reader]\nserve = {words:?}\nhttp = ['/']\n{more}\n{rest}"),
    );
}

#[test]
fn the_real_server_may_hold_the_port_and_is_sent_nothing() {
    let (project, real) = (notes(), TcpListener::bind("127.0.0.1:0").unwrap());
    serve(&project, &real.local_addr().unwrap().port().to_string(), "");
    project.replay("r1 open; r1 write add; r1 query 1").exits(0).says("state 1");
    real.set_nonblocking(true).unwrap();
    assert!(real.accept().is_err());
    project.run("check --no-trace").exits(2).says("private files and ports");
}

/// The listener has an address that is not loopback, in a network namespace of the test's own.
#[test]
fn another_machine_is_refused_and_named_unless_the_network_is_allowed() {
    let project = notes();
    project.write("given.scenario", "r1 open\nr1 write add");
    project.write("inside.py", include_str!("fixtures/other_machine.py"));
    let run = || {
        project
            .shell("unshare --map-root-user --net python3 inside.py staleproof run given.scenario")
    };
    serve(&project, "8000 tell 192.0.2.1", "");
    run()
        .exits(0)
        .says("refused a connection to 192.0.2.1:2525, 192.0.2.1:2526")
        .says("reached: []");
    serve(&project, "8000 tell 192.0.2.1", "network = true");
    run().exits(0).never_says("refused").says("reached: ['tcp', 'udp']");
}

#[test]
fn a_header_is_sent_and_its_secret_is_kept_apart() {
    let project = notes();
    project.write("key", "hunter2hunter2");
    let init = |key: &str| {
        project.run(&format!(
            "init --http / --header 'Authorization: Bearer {key}' -- python3 notes.py 8000"
        ))
    };
    init("mistaken")
        .exits(2)
        .says("\"/\" has status 401")
        .says("log: no such key")
        .never_says("mistaken");
    init("hunter2hunter2").exits(0).never_says("hunter2");
    assert!(project.read("staleproof.toml").contains("Bearer {env:STALEPROOF_AUTHORIZATION}"));
    project
        .shell("git init -q; git add -A; git grep -l hunter2; stat -c %a .staleproof/secrets.toml")
        .says("key\n600");
    project.replay("w1 open; w1 commit put b; r1 open; r1 query 1").exits(0);
    project
        .shell("rm -r .staleproof; staleproof check")
        .exits(2)
        .says("set the variable STALEPROOF_AUTHORIZATION");
}

#[test]
fn a_cache_that_expires_gets_its_time_proposed_and_one_that_does_not_is_a_finding() {
    let project = notes();
    project
        .run("init --http / -- python3 notes.py 8000 cache 2")
        .exits(0)
        .says("right again 2s later");
    assert!(project.read("staleproof.toml").contains("stale_for = \"2s\""));

    project
        .shell("rm staleproof.toml; staleproof init --http / -- python3 notes.py 8000 cache inf")
        .exits(0);
    project.run(&format!("{CHECK} --fail-fast")).exits(1).says("stale read");
}
