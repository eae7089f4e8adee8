//! Servers, named writes and invariants, on the application in fixtures/shop.py. Each fault is
//! caught, and the application passes without it.

mod support;

use support::{Project, fixture_path, repository};

const ORDER: &str = r#"sql = "INSERT INTO orders (note, total) VALUES (:text, :n); INSERT INTO items VALUES (last_insert_rowid(), :n)""#;
const HTTP: &str = "serve = [SHOP, 'http', '{db}', '{port}', HABIT]\nhttp = ['/report']";
const MCP: &str = "serve = [SHOP, 'mcp', '{db}', HABIT]\nmcp = [{ tool = 'report' }]";
const ADAPTER: &str = "command = [SHOP, 'adapter', '-', HABIT]\nqueries = ['report']";
const CHECK: &str = "check --no-builtin --cases 4 --fail-fast";

fn shop(reader: &str, write: &str, habit: &str) -> Project {
    let text = format!(
        "[reader]\n{reader}\n[database]\nfile = 'shop.db'\ncreate = [SHOP, 'migrate', '{{db}}']\n\
         invariant = 'SELECT id FROM orders WHERE id NOT IN (SELECT order_id FROM items)'\n\
         [[write]]\nname = 'order'\n{write}\n"
    );
    let program =
        format!("{:?}, {:?}", repository("target/tools/venv/bin/python"), fixture_path("shop.py"));
    let project = Project::new();
    project.write(
        "staleproof.toml",
        &text.replace("SHOP", &program).replace("HABIT", &format!("{habit:?}")),
    );
    project
}

#[track_caller]
fn tells_apart(reader: &str, write: &str, [faulty, correct]: [&str; 2], finding: &str) {
    let project = shop(reader, write, faulty);
    project.run(CHECK).exits(1);
    assert!(project.found().contains(&finding.into()), "{:?}", project.found());
    project.replay_findings();
    shop(reader, write, correct).run(CHECK).exits(0);
}

#[test]
fn a_write_to_two_tables_tears_a_report_of_two_statements() {
    tells_apart(HTTP, ORDER, ["two-statements", "threads"], "torn GET /report");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_server_that_forks_is_traced_whole() {
    let project = shop(&HTTP.replace("HABIT", "'forks', HABIT"), ORDER, "two-statements");
    project.run(CHECK).exits(1).says("paused before");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_command_that_commits_twice_breaks_the_invariant() {
    let write = "run = [SHOP, 'order', '{db}', '{n}', HABIT]";
    tells_apart(ADAPTER, write, ["two-commits", "plain"], "invariant -");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_write_through_the_reader_shows_a_cache_that_it_does_not_clear() {
    let habits = ["forgets-own-writes", "clears-on-write"];
    tells_apart(
        HTTP,
        r#"http = { path = "/order", body = '{"n": {n}}' }"#,
        habits,
        "stale GET /report",
    );
    tells_apart(MCP, "mcp = { tool = 'order', arguments = { n = '{n}' } }", habits, "stale report");
    tells_apart(ADAPTER, "call = true", habits, "stale report");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_change_of_schema_shows_remembered_columns() {
    let writes = format!(
        "{ORDER}\n[[write]]\nname = 'migrate'\nsql = 'ALTER TABLE orders ADD paid DEFAULT 0'"
    );
    tells_apart(ADAPTER, &writes, ["first-columns", "plain"], "torn report");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_cache_in_tmp_outlives_the_process() {
    let reader = "run = [SHOP, 'print', '{db}', HABIT]\nenv = { CACHE = '{tmp}' }";
    tells_apart(reader, ORDER, ["file-cache", "plain"], "stale -");
}

#[test]
fn what_varies_by_itself_is_named_and_can_be_ignored() {
    shop(MCP, ORDER, "timed").run(CHECK).exits(3).says(r#"ignore = ["/content/*/text/took"]"#);
    let project = shop(&format!("{MCP}\nignore = ['/took']"), ORDER, "timed");
    project.replay("r1 open; w1 write order; r1 query 1").exits(0);
}

#[test]
fn a_rejected_write_makes_no_state() {
    let project = shop(
        ADAPTER,
        &format!("{ORDER}\n[[write]]\nname = 'once'\nsql = 'CREATE TABLE t (x)'"),
        "plain",
    );
    project
        .replay("w1 write once; w1 write once; w1 write order")
        .exits(0)
        .says("skipped: table t already exists")
        .says("state 2")
        .never_says("state 3");
}

#[test]
fn large_tables_need_an_insertion_wherever_it_stands() {
    let update = "sql = 'UPDATE orders SET total = total + 1'";
    let check = |writes: &str| {
        let project = shop(ADAPTER, writes, "plain");
        project.run("check --no-builtin --cases 0").exits(0)
    };
    check("call = true").says("large tables were not tried");
    check(&format!("{update}\n[[write]]\nname = 'add'\n{ORDER}"))
        .never_says("large tables were not tried");
}

#[test]
fn mistakes_are_named() {
    for (reader, write, status, message) in [
        (format!("{MCP}\n[[login]]\nhttp = '/login'"), ORDER, 2, "[[login]] needs"),
        (HTTP.replace("/report", "report"), ORDER, 2, "begin with a slash"),
        (HTTP.replace("'http'", "'htp'"), ORDER, 3, "KeyError: 'htp'"),
        (MCP.replace("'report'", "'rport'"), ORDER, 3, "Unknown tool"),
        (format!("{MCP}\nignore = ['took']"), ORDER, 2, "`ignore` takes JSON pointers"),
        (ADAPTER.into(), "http = '/order'", 2, "needs a [reader] with `http`"),
        (ADAPTER.into(), "sql = 'INSERT INTO nowhere VALUES (:n)'", 2, "no such table: nowhere"),
        (ADAPTER.into(), "sql = 'PRAGMA user_version = 1'", 3, "does not vary with the writes"),
    ] {
        shop(&reader, write, "plain").run(CHECK).exits(status).says(message);
    }
}

#[test]
fn a_scenario_pauses_two_of_a_servers_writes_and_kills_it_and_starts_it_again() {
    let write = "http = { path = '/order', body = '{\"n\": {n}}' }";
    let project = shop(HTTP, write, "threads");
    let both = "r1 open; r1 write order until open db #1; r1 write order until open db #1";
    let trace = |steps: &str| {
        project.write("two.scenario", &format!("{both}; {steps}").replace("; ", "\n"));
        project.run("replay two.scenario").exits(0)
    };
    // The totals are the numbers of the writes, and the report lists the newest order first.
    trace(r#"r1 resume; r1 resume; r1 query 1 => text "/orders/0/0 2, /orders/0/1 \"new\", /orders/0/2 2, /orders/1/0 1, /orders/1/1 \"new\", /orders/1/2 1, /prices 3""#)
        .says("3  r1  write order ...")
        .never_says("never reached");
    trace(r#"r1 resume second; r1 kill; r1 query 1; r1 open; r1 query 1 => text "/orders/0/0 1, /orders/0/1 \"new\", /orders/0/2 2, /prices 2""#)
        .says("skipped: r1 is not open");
}
