//! Servers as they come, from `init` to a verdict, on the application in fixtures/library.py.

mod support;

use support::{Outcome, Project};

const BOOKS: &str =
    "CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO books VALUES (1, 'Emma')";
const CHECK: &str = "check --no-builtin --cases 0 --fail-fast";

fn library() -> Project {
    let project = Project::with_database(BOOKS);
    project.write("library.py", include_str!("fixtures/library.py"));
    project
}

fn init_http(project: &Project, requests: &str, habits: &str) -> Outcome {
    project.run(&format!(
        "init --db app.db {requests} -- python3 library.py http app.db {{port}} {habits}"
    ))
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_request_counter_on_ipv6_is_ignored_and_passes() {
    let project = library();
    init_http(&project, "--http /books", "counts v6").exits(0).says("varies by itself: /served");
    project.run(CHECK).exits(0);
    project.edit("staleproof.toml", "ignore = [\"/served\"]", "");
    project.run(CHECK).exits(3).says("ignore = [\"/served\"]").never_says("torn");
}

#[test]
fn a_rate_limit_is_no_torn_read() {
    let project = library();
    init_http(&project, "--http /books", "limited").exits(0);
    project.run(CHECK).exits(3).says("GET /books got status 429");
}

#[test]
fn a_busy_error_inside_an_answer_is_judged_as_that_error() {
    let project = library();
    init_http(&project, "--http /books", "reports-busy").exits(0);
    project.edit(
        "staleproof.toml",
        "[database]",
        "[contract]\nfaults = ['exclusive-lock']\n[database]",
    );
    project
        .replay("r1 open; w1 open exclusive; r1 query 1")
        .exits(0)
        .says("error busy: the answer says that the database is locked");
}

#[test]
fn a_request_behind_a_login_is_left_out_with_its_status() {
    let project = library();
    init_http(&project, "--http /books --http '/admin?token=s3cretT0ken' --http /old", "")
        .exits(0)
        .says("left out \"/admin?token=...\": no drafted write changes its answer, which has status 401")
        .says("redirection with status 302");
    init_http(&library(), "--http /admin", "").exits(2).says("status 401");
}

#[test]
fn each_request_is_paused_though_another_has_the_same_trace() {
    let project = library();
    project.write("library.py", &project.read("library.py").replace(
        "    if route == \"/shelf\":",
        "    if route == \"/first\":\n        return 200, shelf()[0]\n    if route == \"/shelf\":",
    ));
    init_http(&project, "--http /first --http /shelf", "").exits(0);
    project.run(CHECK).exits(1);
    assert_eq!(project.found(), ["torn GET /shelf"]);
}

#[test]
fn a_secret_in_a_query_string_reaches_no_output_and_a_scenario_may_still_spell_it_out() {
    let project = library();
    init_http(&project, "--http '/shelf?sort=title&key=s3cretT0ken'", "").exits(0);
    project
        .shell(&format!("GITHUB_ACTIONS=true staleproof {CHECK} --show-values"))
        .exits(1)
        .says("GET /shelf?sort=title&key=...")
        .says("findings/torn-GETshelf.scenario")
        .never_says("s3cret");
    project.shell("grep -r s3cret staleproof-out").exits(1);
    project.replay_findings();

    let saved = project.read("staleproof-out/findings/torn-GETshelf.scenario");
    project.write("known/a.scenario", &saved.replace("key=...", "key=s3cretT0ken"));
    project.run("adopt known/a.scenario --accept later").exits(0);
    project.run("run staleproof-scenarios").exits(0).says("1 known finding");
}

#[test]
fn a_faulty_tool_in_camel_case_on_a_later_page_is_caught() {
    let project = library();
    project
        .run("init --db app.db --mcp -- python3 library.py mcp app.db immutable")
        .exits(0)
        .says("left out the write lend: it did not write")
        .says("left out find_book: arguments are needed");
    project.run(CHECK).exits(1);
    assert_eq!(project.found(), ["stale listNewBooks"]);
}

#[test]
fn an_mcp_server_with_no_initialize_passes() {
    let project = library();
    project
        .run("init --db app.db --mcp list_books -- python3 library.py mcp app.db stateless")
        .exits(0);
    project.run(CHECK).exits(0).says("list_books held");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_watchdog_does_not_hide_a_cache_that_never_expires() {
    let serve = "serve = ['gunicorn', '--no-control-socket', '--bind', '127.0.0.1:{port}', 'cached:application']";
    let project = Project::command(&format!("{serve}\nhttp = ['/']\nenv.DATABASE = '{{db}}'"));
    project.write(
        "cached.py",
        r#"import functools, os, sqlite3
@functools.cache
def rows():
    return sqlite3.connect(os.environ["DATABASE"]).execute("SELECT * FROM notes").fetchall()
def application(request, start):
    start("200 OK", [])
    return [repr(rows()).encode()]
"#,
    );
    project.run(CHECK).exits(1).never_says("stale_for");
    project.edit("staleproof.toml", "[database]", "[contract]\nstale_for = '10m'\n[database]");
    project.run(CHECK).exits(1).says("stale read");
}
