//! Processes and machines that are hard on a tracer, and what a run leaves behind.

mod support;

use support::{Project, fixture_path, processes_marked, wait_until};

const RACE: &str = "r1 open; r1 run until read db #2; w1 open; w1 commit put b; r1 resume";

/// With a reader that starts as fixtures/tracee.c.
fn through_tracee(habit: &str, flags: &str) -> Project {
    let project = Project::command(&format!(
        r#"run = ["./tracee", "{habit}", "sqlite3", "-readonly", "{{db}}", "SELECT * FROM notes"]"#
    ));
    project
        .shell(&format!("cc -pthread {flags} -o tracee {}", fixture_path("tracee.c").display()))
        .exits(0);
    project
}

#[test]
fn a_group_stop_an_exec_from_a_thread_and_a_sanitizer_are_followed() {
    for (habit, flags) in
        [("group-stop", ""), ("thread-exec", ""), ("outlive", "-fsanitize=address")]
    {
        through_tracee(habit, flags).replay(RACE).exits(0).says("paused before read app.db #2");
    }
}

#[test]
fn a_machine_that_allows_only_part_of_tracing_is_inconclusive() {
    let project = through_tracee("nothing", "");
    for call in ["readv", "writev"] {
        project
            .shell(&format!("./tracee deny-{call} staleproof check"))
            .exits(3)
            .says(&format!("process_vm_{call}"));
    }
    project
        .shell("./tracee deny-ptrace staleproof fuzz --seed 1 --cases 5")
        .exits(0)
        .says("no tracing here");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_is_refused_by_name() {
    let project = Project::command(r#"run = ["./old", "{db}"]"#);
    project.write("old.s", ".globl _start\n_start: mov $1, %eax\nxor %ebx, %ebx\nint $0x80\n");
    project.shell("cc -m32 -nostdlib -static -o old old.s").exits(0);
    project.run("check").exits(3).says("old is a 32-bit program");
}

#[test]
fn a_blocking_lock_resumes_its_paused_holder() {
    for call in ["flock", "lockf"] {
        Project::class("verdicts.py", &format!("Locker {call}"), "")
            .replay("r1 open; r2 open; r1 scan until read db #1; r2 scan")
            .exits(0)
            .says("waits for a lock");
    }
}

#[test]
fn an_untraced_run_leaves_no_daemon() {
    let mark = format!("daemon-{}", std::process::id());
    Project::class("verdicts.py", "Daemon", "")
        .shell(&format!("MARK={mark} staleproof run --no-trace"))
        .exits(0);
    wait_until(|| processes_marked(&mark) == 0);
}

#[test]
fn the_next_run_removes_what_a_killed_one_left() {
    let project = Project::command(
        r#"run = ["sh", "-c", "echo $0 > seen.new; mv seen.new seen; sleep 600", "{db}"]
timeout = "10m""#,
    );
    let mut killed = project.program(support::BINARY).arg("check").spawn().unwrap();
    wait_until(|| project.path("seen").exists());
    let database = std::path::PathBuf::from(project.read("seen").trim_end());
    project.run("run --backend store --out other").exits(0);
    assert!(database.exists(), "a folder in use stays");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    project.run("run --backend store --out other").exits(0);
    assert!(!database.ancestors().nth(3).unwrap().exists());
}
