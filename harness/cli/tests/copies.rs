//! Copies of a started process change how long a run takes, and nothing else.

mod support;

use support::{FLAVOURS, Project, USUAL_FAULTS, fixture_path};

const CHECK: &str = "check --no-builtin --cases 0 --fail-fast --verbose";

fn likes(habit: &str, flaw: &str) -> Project {
    let (project, script) = (Project::new(), fixture_path("startup.py"));
    let backend = format!(
        "[reader]
         serve = ['python3', {script:?}, '{{db}}', '{{port}}', '{habit}']
         http = ['/']
         concurrent = true
         env.FLAW = '{flaw}'
         [database]
         file = 'likes.db'
         journal = 'rollback'
         setup = 'CREATE TABLE likes AS SELECT 0 count; CREATE TABLE tokens (id UNIQUE); CREATE TABLE owners (pid)'
         [contract]
         faults = ['crash']
         [[write]]
         name = 'like'
         http = {{ method = 'POST', path = '/' }}"
    );
    project.write("staleproof.toml", &backend);
    project
}

/// `words` are those of `--verbose` about its starts.
#[track_caller]
fn gets_true_verdicts(habit: &str, words: &str) {
    likes(habit, "lost-update").run(CHECK).exits(1).says("Lost update");
    likes(habit, "none").run(CHECK).exits(0).says(words);
}

#[test]
fn a_server_whose_thread_ends_is_rewound_and_starts_cold_only_a_few_times() {
    let project = likes("thread", "none");
    let text = project.run(CHECK).exits(0).never_says("no copy").never_says("start cold").text;
    let counts = regex::Regex::new(r"(\d+) cold starts, (\d+) from a copy").unwrap();
    let [cold, copied] =
        counts.captures(&text).unwrap().extract().1.map(|it| it.parse::<u32>().unwrap());
    assert!(copied > 4 * cold, "{text}");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_random_id_from_a_seed_makes_every_start_cold() {
    gets_true_verdicts("random", "such as a random id");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_child_a_timer_and_shared_memory_each_make_a_start_cold() {
    gets_true_verdicts("child", "no copy where it has a pipe to a child process");
    gets_true_verdicts("timer", "no copy where it has set a kernel timer");
    gets_true_verdicts("mapping", "no copy where it has memory that it shares");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_failure_that_only_a_copy_shows_makes_the_whole_run_start_again_cold() {
    gets_true_verdicts("pid", "no cold start confirmed");
}

#[test]
fn what_a_command_printed_before_its_snapshot_is_part_of_every_answer() {
    let project = Project::command("run = ['python3', 'list.py', '{db}']");
    let script = "import sqlite3, sys\nprint('notes:', flush=True)\n\
        print(sqlite3.connect(sys.argv[1]).execute('SELECT id FROM notes').fetchall())";
    project.write("list.py", script);
    project.write("twice.scenario", &"r1 open\nr1 run => text \"notes:\\n[('a',)]\"\n".repeat(2));
    project.run("run twice.scenario --verbose").exits(0).never_says(" 0 from a copy");
}

#[test]
fn what_the_shell_has_left_open_is_kept_from_a_process_that_is_rewound() {
    let project = Project::command("run = ['python3', 'list.py', '{db}']");
    let script = "import os, sqlite3, sys\nif os.path.exists('/dev/fd/7'): os.write(7, b'x')\n\
        print(sqlite3.connect(sys.argv[1]).execute('SELECT * FROM notes').fetchall())";
    project.write("list.py", script);
    project.shell("staleproof fuzz --cases 3 --seed 1 7>log").exits(0);
    assert_eq!(project.read("log"), "x", "only the set-up check's cold start has it");
}

#[track_caller]
fn has_same_findings_cold(name: &str, project: &Project) {
    let findings = |options: &str| {
        project.run(&format!("{CHECK} {options}")).exits(1);
        let titles = project.causes().iter().map(|cause| cause["title"].clone()).collect();
        (project.found(), serde_json::Value::Array(titles))
    };
    assert_eq!(findings(""), findings("--cold"), "{name}");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_of_a_write_has_the_same_findings_with_and_without_copies() {
    for flavour in FLAVOURS {
        for (flaw, write, ..) in support::CLUB_FLAWS {
            has_same_findings_cold(
                &format!("{flavour} {flaw}"),
                &Project::club(flavour, flaw, write),
            );
        }
    }
    has_same_findings_cold("go", &Project::club("go", "lost-update", "like"));
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_flaw_of_a_crash_or_a_read_has_the_same_findings_with_and_without_copies() {
    for (settings, arguments) in [
        ("", "run version-read-early"),
        ("OLD=1", "run version-written-late"),
        ("INSTANCES=2", "serve wal-switch"),
        ("OLD=1", "serve split-migration"),
        ("", "serve split-write pay"),
        ("", "serve early-reply pay"),
        ("", "serve row-before-file scan"),
        ("", "serve no-journal pay"),
        ("", "serve split-recovery pay_in_steps"),
    ] {
        has_same_findings_cold(arguments, &Project::bank(settings, arguments));
    }
    for (habits, faults) in [
        ("immutable", ""),
        ("mtime-cache relative", ""),
        ("fingerprint-cache thread", USUAL_FAULTS),
        ("endless-cache", ""),
        ("immutable-without-shm", USUAL_FAULTS),
        ("copies", ""),
        ("two-statements", ""),
        ("plain", "'replace'"),
        ("leaks-transaction", ""),
        ("drops-locks", "'old-writer'"),
        ("unescaped", "'odd-paths'"),
        ("litters", ""),
    ] {
        has_same_findings_cold(habits, &Project::python(habits, faults));
    }
    for (words, contract, keys) in [
        ("Expiring 6", "stale_for = '5s'", ""),
        ("Refreshing 5 main-file", "stale_for = '5s'", ""),
        ("Watching watches-file", "", ""),
        ("Filling", "", "concurrent = true"),
    ] {
        for project in
            [Project::class("background.py", words, contract), Project::node(words, contract)]
        {
            project.edit("staleproof.toml", "[reader]", &format!("[reader]\n{keys}"));
            has_same_findings_cold(words, &project);
        }
    }
}
