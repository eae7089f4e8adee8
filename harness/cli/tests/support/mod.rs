//! Drives the real binary in a scratch folder.
#![allow(dead_code, reason = "each test file uses a part")]

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const BINARY: &str = env!("CARGO_BIN_EXE_staleproof");
pub const USUAL_FAULTS: &str = r#""kill", "sidecars", "frozen-stat""#;
pub const DATABASE: &str = r#"
[database]
file = "app.db"
setup = "CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT NOT NULL);"
put = "INSERT INTO notes VALUES (:id, :text) ON CONFLICT (id) DO UPDATE SET body = :text"
delete = "DELETE FROM notes WHERE id = :id"
"#;

pub const FLAVOURS: [&str; 4] = ["threads", "tasks", "sync", "async"];
/// Each of the club's flaws with the write that shows it, the start of its title, and words of its fix.
pub const CLUB_FLAWS: [(&str, &str, &str, &str); 9] = [
    ("lost-update", "like", "Lost update", "BEGIN IMMEDIATE before the read"),
    ("check-then-insert", "join", "Check then insert", "BEGIN IMMEDIATE before the check"),
    ("double-claim", "claim", "Double claim", "BEGIN IMMEDIATE before the read"),
    ("deferred-upgrade", "like", "Deferred upgrade", "with BEGIN IMMEDIATE"),
    ("no-timeout", "like", "No timeout", "busy_timeout"),
    ("slow-work", "tidy", "Write lock held too long", "before BEGIN"),
    ("forgotten-commit", "post", "Write lock held after the reply", "COMMIT before replying"),
    ("missing-rollback", "post", "Missing rollback", "ROLLBACK"),
    ("shared-connection", "post", "Shared connection", "one lock from BEGIN to COMMIT"),
];

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn fixture_path(name: &str) -> PathBuf {
    repository("harness/cli/tests/fixtures").join(name)
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let came_true = (0..2400).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        condition()
    });
    assert!(came_true);
}

/// How many processes have `mark` in their environment.
pub fn processes_marked(mark: &str) -> usize {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let environments = entries.flat_map(|entry| fs::read(entry.path().join("environ")));
    environments.filter(|bytes| String::from_utf8_lossy(bytes).contains(mark)).count()
}

pub struct Project(tempfile::TempDir);

pub struct Outcome {
    pub status: i32,
    /// stdout, then stderr.
    pub text: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.text.contains(words), "{words:?} is in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text.contains(words), "{words:?} is not in:\n{}", self.text);
        self
    }
}

pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().expect("ci/test installs the tools");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
    Outcome { status: output.status.code().unwrap_or(-1), text }
}

impl Project {
    pub fn new() -> Self {
        Project(tempfile::tempdir().unwrap())
    }

    /// With one of the readers in fixtures/readers.py.
    pub fn python(habits: &str, faults: &str) -> Self {
        let project = Project::new();
        project.write("readers.py", include_str!("../fixtures/readers.py"));
        project.choose(habits, faults);
        project
    }

    pub fn choose(&self, habits: &str, faults: &str) {
        let python = repository("target/tools/venv/bin/python");
        let words: Vec<_> =
            [python.to_str().unwrap(), "readers.py"].into_iter().chain(habits.split(' ')).collect();
        let reader =
            format!("[reader]\ncommand = {words:?}\nreads = [\"count\", \"get\", \"scan\"]\n");
        self.write(
            "staleproof.toml",
            &format!("{reader}{DATABASE}[contract]\ncheckpoints = false\nfaults = [{faults}]\n"),
        );
    }

    /// With a class of one of the fixtures, which offers `scan`. `contract` is the body of that table.
    pub fn class(fixture: &str, words: &str, contract: &str) -> Self {
        let project = Project::new();
        let (python, script) = (repository("target/tools/venv/bin/python"), fixture_path(fixture));
        let words: Vec<_> = [python.to_str().unwrap(), script.to_str().unwrap()]
            .into_iter()
            .chain(words.split(' '))
            .collect();
        let reader = format!("[reader]\ncommand = {words:?}\nreads = [\"scan\"]\n");
        project.write("staleproof.toml", &format!("{reader}{DATABASE}[contract]\n{contract}\n"));
        project
    }

    /// The same with fixtures/background.cjs.
    pub fn node(words: &str, contract: &str) -> Self {
        let (project, script) = (Project::new(), fixture_path("background.cjs"));
        let words = words.to_lowercase();
        let words: Vec<_> =
            ["node", script.to_str().unwrap()].into_iter().chain(words.split(' ')).collect();
        let modules = repository("target/tools/node_modules");
        project.write("staleproof.toml", &format!("[reader]\ncommand = {words:?}\nreads = ['scan']\nenv.NODE_PATH = {modules:?}\n{DATABASE}[contract]\n{contract}\n"));
        project
    }

    /// With one of the servers of fixtures/club.sh.
    pub fn club(flavour: &str, flaw: &str, writes: &str) -> Self {
        let project = Project::new();
        let script = fixture_path("club.sh");
        project
            .shell(&format!("'{}' {flavour} {flaw} {writes} >staleproof.toml", script.display()))
            .exits(0);
        project
    }

    /// `settings` are the variables that bank.sh takes.
    pub fn bank(settings: &str, arguments: &str) -> Self {
        let project = Project::new();
        let script = fixture_path("bank.sh");
        project
            .shell(&format!("{settings} '{}' {arguments} >staleproof.toml", script.display()))
            .exits(0);
        project
    }

    /// Replays steps that are separated by semicolons.
    pub fn replay(&self, steps: &str) -> Outcome {
        self.write("given.scenario", &steps.replace("; ", "\n"));
        self.run("replay given.scenario")
    }

    /// With a command reader; `reader` is the body of its table.
    pub fn command(reader: &str) -> Self {
        let project = Project::new();
        project.write("staleproof.toml", &format!("[reader]\n{reader}\n{DATABASE}"));
        project
    }

    /// With `app.db`, in WAL mode, as this SQL leaves it.
    pub fn with_database(sql: &str) -> Self {
        let project = Project::new();
        project.write("schema.sql", &format!("PRAGMA journal_mode = WAL; {sql}"));
        project.shell("sqlite3 app.db '.read schema.sql'; rm schema.sql").exits(0);
        project
    }

    /// With a copy of a folder under examples/.
    pub fn example(name: &str) -> Self {
        let project = Project::new();
        for entry in fs::read_dir(repository("examples").join(name)).unwrap().map(Result::unwrap) {
            if let Ok(text) = fs::read_to_string(entry.path()) {
                project.write(
                    entry.file_name().to_str().unwrap(),
                    &text.replace("../../", repository("").to_str().unwrap()),
                );
            }
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{old:?} is not in {name}");
        self.write(name, &self.read(name).replace(old, new));
    }

    /// Any program, with `staleproof` and the tests' Python on its PATH, and no sign of CI.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!(
            "{}:{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            repository("target/tools/venv/bin").display(),
            std::env::var("PATH").unwrap()
        );
        command
            .current_dir(self.0.path())
            .env("PATH", path)
            .env_remove("CI")
            .env_remove("GITHUB_ACTIONS");
        command
    }

    pub fn shell(&self, script: &str) -> Outcome {
        finish(self.program("bash").args(["-ec", script]))
    }

    /// `arguments` are split by a shell.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.shell(&format!("staleproof {arguments}"))
    }

    /// The name, mode, time and contents of every file, apart from staleproof's own.
    pub fn fingerprint(&self) -> String {
        let script = r"find . -mindepth 1 \( -name '*staleproof*' -o -name given.scenario \) -prune \
            -o -printf '%p %m %T@\n' -type f -exec sha256sum {} + | sort | sha256sum";
        self.shell(script).exits(0).text
    }

    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.read("staleproof-out/summary.json")).unwrap()
    }

    pub fn findings(&self) -> Vec<Value> {
        self.summary()["findings"].as_array().unwrap().clone()
    }

    pub fn causes(&self) -> Vec<Value> {
        self.summary()["causes"].as_array().unwrap().clone()
    }

    /// The text of a cause's innermost line.
    pub fn line_of(&self, cause: &Value) -> String {
        let place = &cause["locations"][0];
        let source = self.read(place["file"].as_str().unwrap_or_else(|| panic!("{cause:#}")));
        source.lines().nth(place["line"].as_u64().unwrap() as usize - 1).unwrap().trim().into()
    }

    /// Each finding as "kind read".
    pub fn found(&self) -> Vec<String> {
        let name = |finding: Value| {
            format!(
                "{} {}",
                finding["kind"].as_str().unwrap(),
                finding["read"].as_str().unwrap_or("-")
            )
        };
        self.findings().into_iter().map(name).collect()
    }

    /// Checks that every finding is short and fails again.
    pub fn replay_findings(&self) {
        for finding in self.findings() {
            assert!(finding["steps"].as_u64().unwrap() <= 12, "{finding}");
            self.run(&format!("replay staleproof-out/{}", finding["scenario"].as_str().unwrap()))
                .exits(1);
        }
    }
}
