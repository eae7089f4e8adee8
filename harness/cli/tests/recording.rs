//! `record` writes a backend that runs unedited, behind the site's login.

mod support;

use support::{Project, fixture_path, repository, wait_until};

const CHECK: &str = "check --no-builtin --cases 0 --fail-fast";

/// Neither the backend file nor any result holds the password.
fn keeps_the_password_private(project: &Project) {
    project.shell("grep -r sesame staleproof.toml staleproof-out").exits(1);
    assert!(project.read(".staleproof/secrets.toml").contains("sesame"));
}

/// The faults are left out, since they take minutes on a server and have tests of their own.
fn passes_its_races(project: &Project) {
    let file = project.read("staleproof.toml");
    project.write("staleproof.toml", &format!("{file}[contract]\nfaults = []"));
    project.run(CHECK).exits(0).says("raced");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_django_site_is_recorded_in_a_browser_and_its_lost_update_is_caught() {
    let project = Project::new();
    project.write("forum.py", include_str!("fixtures/forum.py"));
    let prepare = r#"python3 forum.py migrate
        DJANGO_SUPERUSER_PASSWORD='open sesame&1' python3 forum.py createsuperuser --noinput --username reader --email a@example.com
        sqlite3 db.sqlite3 'CREATE TABLE forum_post (id INTEGER PRIMARY KEY, title TEXT UNIQUE, likes INTEGER)'"#;
    project.shell(prepare).exits(0);
    let before = project.fingerprint();
    let (script, playwright) =
        (fixture_path("browse.cjs"), repository("target/tools/node_modules/playwright-core"));
    let browse = format!("node {script:?} {playwright:?} $(command -v chromium)");
    project
        .run(&format!("record --tests '{browse}' -- python3 forum.py runserver --noreload"))
        .exits(0)
        .never_says("warning")
        .says("kept as the writes: POST /posts/new/, POST /posts/ID/like/");
    project.run(CHECK).exits(1).says("Lost update").says("post.save()");
    keeps_the_password_private(&project);
    assert_eq!(project.fingerprint(), before);

    project.edit("forum.py", "post.likes += 1", "post.likes = models.F('likes') + 1");
    passes_its_races(&project);
}

fn counters() -> Project {
    let project = Project::new();
    project.write("counters.cjs", include_str!("fixtures/counters.cjs"));
    project.shell(&format!("ln -s {:?} .", repository("target/tools/node_modules"))).exits(0);
    project
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn an_express_site_is_recorded_from_its_tests_and_its_lost_update_is_caught() {
    let project = counters();
    let tests = fixture_path("counters_client.py");
    project
        .run(&format!("record --tests 'python3 {tests:?}' -- node counters.cjs"))
        .exits(0)
        .says("left out GET /site.css: static files")
        .says("left out POST /logout")
        .says("left out GET /version: no write changes")
        .says("kept as the writes: POST /counters, POST /counters/ID/hit, DELETE /counters/ID");
    project.run(CHECK).exits(1).says("Lost update").says("counter.hits + 1");
    keeps_the_password_private(&project);
    assert!(!project.path("var").exists());

    project.edit(
        "counters.cjs",
        "hits = ? WHERE id = ?\").run(counter.hits + 1,",
        "hits = hits + 1 WHERE id = ?\").run(",
    );
    passes_its_races(&project);
    project
        .shell("STALEPROOF_PASSWORD=mistaken staleproof check")
        .exits(3)
        .says("POST /login, got status 401");
}

#[test]
fn ctrl_c_ends_a_recording_and_one_with_no_request_writes_nothing() {
    let project = counters();
    let script = "exec staleproof record -- node counters.cjs > printed 2>&1";
    let mut child = project.program("sh").args(["-c", script]).spawn().unwrap();
    wait_until(|| project.path("printed").exists() && project.read("printed").contains("http://"));
    project.shell(&format!("kill -INT {}", child.id())).exits(0);
    assert_eq!(child.wait().unwrap().code(), Some(3));
    assert!(project.read("printed").contains("no request was recorded"));
    assert!(!project.path("staleproof.toml").exists());
}

#[test]
fn a_token_in_a_path_and_a_password_that_is_a_number_stay_out_of_the_backend_file() {
    let project = Project::with_database("CREATE TABLE calls (id INTEGER PRIMARY KEY)");
    let server = r#"
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
class Hooks(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.endswith("6eU") else 403)
        self.end_headers()
        self.wfile.write(b"%d" % db.execute("SELECT count(*) FROM calls").fetchone())
    def do_POST(self):
        if self.rfile.read(int(self.headers["Content-Length"])).endswith(b"771}"):
            db.execute("INSERT INTO calls DEFAULT VALUES")
        self.do_GET()
db = sqlite3.connect("app.db", isolation_level=None)
HTTPServer(("127.0.0.1", 8000), Hooks).serve_forever()"#;
    project.write("hooks.py", server);
    let curl = "curl -s --noproxy '*' $STALEPROOF_URL/hooks/q3ZkT9xWm2LbV7cRj5NfY8sHd4GpA6eU";
    project.write("tests.sh", &format!("{curl} --json '{{\"password\": 48202771}}'; {curl}"));
    project
        .run("record --tests 'sh tests.sh' -- python3 hooks.py")
        .exits(0)
        .says("kept as the writes: POST /hooks/ID")
        .never_says("q3ZkT9");
    project.shell("grep -e q3ZkT9 -e 48202771 staleproof.toml").exits(1);
}
