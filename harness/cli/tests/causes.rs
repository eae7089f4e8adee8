//! One bug is one cause, at a line of the reader's source, in every output.

mod support;

use serde_json::Value;
use support::{DATABASE, Project, fixture_path, repository};

const CHECK: &str = "check --no-builtin --cases 0";

fn two_bugs(fixed: &str) -> Project {
    let project = Project::new();
    project.write("my café/app.py", include_str!("fixtures/two_bugs.py"));
    project.write("staleproof.toml", &format!("[reader]\ncommand = ['python3', 'my café/app.py', '{fixed}']\nreads = ['count', 'scan']\n{DATABASE}[contract]\nfaults = []"));
    project
}

fn titles(project: &Project) -> Vec<String> {
    project.causes().iter().map(|cause| cause["title"].as_str().unwrap().into()).collect()
}

const CACHE: &str =
    "Likely a cache that is used with no look at the database: count missed a commit";
const TORN: &str = "Two statements outside one transaction: scan mixed two states";

#[test]
fn an_immutable_template_has_one_cause_at_its_connect_and_a_pass_is_brief() {
    let project = Project::new();
    project.run("init python").exits(0);
    assert!(project.run("check --cases 20").exits(0).text.lines().count() <= 5);
    project.edit("reader.py", "mode=ro", "immutable=1");
    let text = project.run("check --cases 20").exits(1).never_says("situations").text;
    assert!(
        text.starts_with("1 cause ") && text.lines().last().unwrap().starts_with("Replay: "),
        "{text}"
    );
    let cause = &project.causes()[0];
    assert!(project.line_of(cause).contains("immutable=1"));
    assert!(project.findings().len() > 3);
    assert_eq!(cause["findings"].as_array().unwrap().len(), project.findings().len());
}

#[test]
fn two_bugs_are_two_causes_and_fixing_either_leaves_the_other() {
    for (fixed, left) in [("", &[CACHE, TORN][..]), ("count", &[TORN]), ("scan", &[CACHE])] {
        let project = two_bugs(fixed);
        project.run(CHECK).exits(1);
        assert_eq!(titles(&project), left);
    }
}

#[test]
fn a_transaction_that_never_ends_is_one_cause_whichever_read_comes_first() {
    let project = two_bugs("count");
    project.edit(
        "my café/app.py",
        "self.total = None",
        "self.total = None; self.db.execute('BEGIN')",
    );
    project.edit("my café/app.py", "self.db.rollback()", "pass");
    project.run(CHECK).exits(1).says("1 cause").says("left unfinished");
    assert!(
        ["stale count", "stale scan"].iter().all(|it| project.found().contains(&it.to_string()))
    );
}

#[test]
fn an_adopted_race_says_once_that_a_fix_has_closed_its_window() {
    let project = two_bugs("count");
    project.run(&format!("{CHECK} --fail-fast")).exits(1);
    project.run("adopt --cause 1").exits(0);
    project.edit("staleproof.toml", "'count']\n", "'count', 'scan']\n");
    for command in ["run staleproof-scenarios", "replay staleproof-scenarios/torn-scan.scenario"] {
        let text = project.run(command).exits(0).says("usual after a fix").text;
        assert!(
            text.lines().all(|line| !line.contains("note") || !line.contains("skipped")),
            "{text}"
        );
    }
}

#[test]
fn an_accepted_cause_stays_known_when_its_lines_move_and_covers_new_symptoms() {
    let project = two_bugs("");
    project.run(CHECK).exits(1);
    project.run("adopt --cause 3").exits(2).says("holds 2 causes");
    project.run("adopt --cause 1 --accept 'a fix is planned'").exits(0);
    project.write("my café/app.py", &format!("\n\n\n{}", project.read("my café/app.py")));
    project.run(CHECK).exits(1).says("a fix is planned");
    assert_eq!(titles(&project), [TORN]);

    let project = Project::python("immutable", "");
    project.run("check --fail-fast").exits(1);
    assert_eq!(project.findings().len(), 1);
    project.run("adopt --cause 1 --accept 'read-only media'").exits(0);
    project.run(&format!("{CHECK} --fail-fast")).exits(0);
    project.shell("sed -i 's/ whole-cause//' staleproof-scenarios/*").exits(0);
    project.run(&format!("{CHECK} --fail-fast")).exits(1);
}

#[test]
fn a_torn_read_in_python_is_shown_at_its_second_statement_in_every_output() {
    let project = two_bugs("count");
    let printed = project.shell(&format!("GITHUB_ACTIONS=true staleproof {CHECK}")).exits(1);
    let cause = &project.causes()[0];
    assert!(project.line_of(cause).ends_with("# the second statement"));
    let line = &cause["locations"][0]["line"];
    printed
        .says(&format!("::error file=my café/app.py,line={line},title=Two statements outside one transaction%3A scan"))
        .says("SQL before the window: SELECT id FROM notes\n  SQL after it:          SELECT id, body FROM notes");
    project
        .run("replay staleproof-out/findings/torn-scan.scenario")
        .exits(1)
        .says(&format!("app.py:{line}, in scan"));

    let sarif: Value =
        serde_json::from_str(&project.read("staleproof-out/staleproof.sarif")).unwrap();
    let (run, place) =
        (&sarif["runs"][0], &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]);
    assert_eq!(run["results"][0]["ruleId"], run["tool"]["driver"]["rules"][0]["id"]);
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"my%20caf%C3%A9/app.py".into(), line)
    );

    let seen = project
        .shell(&format!(
            "NODE_PATH={} node {} staleproof-out/report.html \"$(command -v chromium)\"",
            repository("target/tools/node_modules").display(),
            fixture_path("page.cjs").display()
        ))
        .exits(0)
        .text;
    assert_eq!(seen.lines().count(), 4, "{seen}");
    for view in seen.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert!(
            view["overflows"] == false
                && view["legible"] == true
                && view["windowStandsOut"] == true
                && view["requests"] == 1,
            "{view}"
        );
        assert!(
            view["dark"] == (view["colorScheme"] == "dark") && view["firstHeading"] == TORN,
            "{view}"
        );
        assert!(view["markedLine"].as_str().unwrap().ends_with("# the second statement"), "{view}");
    }
}

#[test]
fn a_torn_read_in_node_is_shown_at_its_second_statement() {
    let project = Project::new();
    project
        .shell(&format!(
            "ln -s {} .; staleproof init node",
            repository("target/tools/node_modules").display()
        ))
        .exits(0);
    let second = r#"const texts = new Map(db.prepare(ROWS).raw().all());"#;
    let torn = format!(
        "{{ const ids = db.prepare('SELECT id FROM notes').pluck().all();\n{second}\nreturn ids.filter((id) => texts.has(id)).map((id) => ({{ id, text: texts.get(id) }})); }}"
    );
    project.edit("staleproof-reader/reader.mjs", "return db.prepare(ROWS).all();", &torn);
    project.run(CHECK).exits(1).says("SQL before the window: SELECT id FROM notes");
    assert_eq!(
        (titles(&project), project.line_of(&project.causes()[0])),
        (vec![TORN.into()], second.into())
    );
}

#[test]
fn a_go_program_is_located_and_a_shell_script_is_explained_without_a_line() {
    let project = Project::command(
        "build = ['go', 'build', '-o', 'dump', 'dump.go']\nrun = ['./dump', '{db}', '{out}']\nanswer = 'database'",
    );
    project.write("dump.go", "package main\nimport \"os\"\nfunc main() {\nbytes, _ := os.ReadFile(os.Args[1])\nos.WriteFile(os.Args[2], bytes, 0o600)\n}\n");
    project.run(&format!("{CHECK} --fail-fast")).exits(1).says("dump.go:4, in main.main");

    let project = Project::command("run = ['cp', '{db}', '{out}']\nanswer = 'database'");
    project
        .run(&format!("{CHECK} --fail-fast"))
        .exits(1)
        .says("Pages read with no lock")
        .says("Fix: ");
    assert_eq!(project.causes()[0]["locations"], serde_json::json!([]));
}

#[test]
fn a_copy_is_located_and_the_readers_own_sitecustomize_still_loads() {
    let project = Project::command(
        "run = ['python3', 'dump.py', '{db}', '{out}']\nanswer = 'database'\nenv.PYTHONPATH = 'site'",
    );
    project.write(
        "site/sitecustomize.py",
        "import builtins, shutil\nbuiltins.duplicate = shutil.copyfile",
    );
    project.write("dump.py", "import sys\nduplicate(*sys.argv[1:])");
    project
        .replay("w1 open; w1 commit put b; r1 open; r1 run")
        .exits(1)
        .says("dump.py:2, in <module>");
}

#[test]
fn an_accepted_cause_covers_no_other() {
    let project = Project::class("background.py", "Plain swallows", "faults = ['io-errors']");
    project.run(CHECK).exits(1).says("a failed operation that was swallowed");
    (1..=project.causes().len()).for_each(|cause| {
        drop(project.run(&format!("adopt --cause {cause} --accept later")).exits(0))
    });
    project.run(CHECK).exits(0);
    project.edit("staleproof.toml", "\"Plain\", \"swallows\"", "\"Expiring\", \"5\"");
    project.run(&format!("{CHECK} --fail-fast")).exits(1).says("a cache");
}

/// A command that counts the notes and then lists them.
#[track_caller]
fn is_shown_at_its_second_statement(project: &Project) {
    project.run(&format!("{CHECK} --fail-fast")).exits(1).says("Two statements");
    let line = project.line_of(&project.causes()[0]);
    assert!(line.contains("SELECT id FROM notes"), "{line}");
}

#[test]
fn a_statement_that_a_library_runs_on_its_own_thread_is_shown_at_its_caller() {
    let project = Project::command("run = ['python3', 'list.py', '{db}']");
    project.write(
        "list.py",
        r#"import aiosqlite, asyncio, sys
async def main():
    async with aiosqlite.connect(sys.argv[1]) as db:
        print(await db.execute_fetchall("SELECT count(*) FROM notes"))
        rows = await db.execute("SELECT id FROM notes")
        print(await rows.fetchall())
asyncio.run(main())
"#,
    );
    is_shown_at_its_second_statement(&project);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn an_addon_is_known_by_its_contents_and_not_its_name() {
    let modules = repository("target/tools/node_modules");
    let project = Project::command(&format!(
        "run = ['node', 'list.cjs', '{{db}}']\nenv.NODE_PATH = {modules:?}"
    ));
    project.write(
        "list.cjs",
        r#"const db = new (require("libsql"))(process.argv[2]);
db.exec("PRAGMA busy_timeout = 5000");
console.log(db.prepare("SELECT count(*) FROM notes").all());
console.log(db.prepare("SELECT id FROM notes").all());
"#,
    );
    is_shown_at_its_second_statement(&project);
}

#[test]
fn an_installed_program_is_shown_at_its_own_line_and_not_at_its_frameworks() {
    let packages = "env/lib/python3/site-packages";
    let project = Project::command(&format!(
        "run = ['python3', 'env/bin/list-notes', '{{db}}']\nenv.PYTHONPATH = '{packages}'"
    ));
    project.write("env/bin/list-notes", "from notes.cli import main\nmain()\n");
    // As bottle does, it installs its one module as a script too.
    project.write("env/bin/framework.py", "def call(handler):\n    handler()\n");
    project.write(
        &format!("{packages}/mapper.py"),
        "def show(db, sql):\n    print(db.execute(sql).fetchall())\n",
    );
    project.write(
        &format!("{packages}/notes/cli.py"),
        r#"import framework, mapper, sqlite3, sys
def handler():
    db = sqlite3.connect(sys.argv[1])
    mapper.show(db, "SELECT count(*) FROM notes")
    mapper.show(db, "SELECT id FROM notes")
def main():
    framework.call(handler)
"#,
    );
    is_shown_at_its_second_statement(&project);
}

fn adapter(methods: &str, reads: &str) -> Project {
    let (project, package) = (Project::new(), repository("harness/python"));
    let start = "import sqlite3, staleproof
class Reader:
    rows = None
    def __init__(self, path):
        self.db = sqlite3.connect(path)
    def close(self):
        self.db.close()
    def all(self, sql):
        return self.db.execute(sql).fetchall()";
    project.write("reader.py", &format!("{start}{methods}\nstaleproof.serve(Reader)\n"));
    let reader = format!("command = ['python3', 'reader.py']\nenv.PYTHONPATH = {package:?}");
    project.write(
        "staleproof.toml",
        &format!("[reader]\n{reader}\n{reads}\n{DATABASE}[contract]\nfaults = []"),
    );
    project
}

#[test]
fn a_torn_answer_is_shown_as_json_beside_the_allowed_ones_at_the_line_that_calls_a_helper() {
    let methods = "
    def totals(self):
        first = self.all('SELECT count(*) FROM notes')
        return {'first': first, 'second': self.all('SELECT count(id) FROM notes')}";
    let project = adapter(methods, "queries = ['totals']");
    project
        .replay("r1 open; r1 query totals; w1 open; r1 query totals until lock shm #2; w1 commit put b; r1 resume")
        .exits(1)
        .says(r#"It returned:   {"first": [[1]], "second": [[2]]}"#)
        .says(r#"State 0 gives: {"first": [[1]], "second": [[1]]}"#)
        .says(r#"State 1 gives: {"first": [[2]], "second": [[2]]}"#)
        .says("\n\n  reader.py:12, in totals")
        .says("Manual: docs/bugs/torn-reads.md");
}

#[test]
fn a_cache_that_reads_its_version_after_its_rows_is_one_cause() {
    let methods = "
    def scan(self):
        if self.rows is None or self.all('PRAGMA data_version') != self.version:
            self.rows = self.db.execute('SELECT id, body FROM notes').fetchall()
            self.version = self.all('PRAGMA data_version')
        return self.rows
    def count(self):
        return len(self.scan())
    def get(self, ids):
        wanted = set(ids)
        return [row for row in self.scan() if row[0] in wanted]";
    let project = adapter(methods, "reads = ['count', 'get', 'scan']");
    project.run("check --cases 100").exits(1).says("1 cause").says("took old rows for new");
    assert!(project.findings().len() > 1);
}
