//! The results folder and the reports in it.

mod support;

use support::Project;

const FAILING: &str = "run --backend planted:always-immutable --fail-fast";

#[test]
fn the_summary_has_its_promised_keys() {
    let project = Project::new();
    project.run(FAILING).exits(1);
    let summary = project.summary();
    assert_eq!((&summary["format"], &summary["verdict"]), (&1.into(), &"fail".into()));
    assert!(summary["cases"].as_u64() < summary["steps"].as_u64());
    let finding = &summary["findings"][0];
    let promised = ["kind", "read", "steps", "scenario"].map(|key| finding[key].to_string());
    assert_eq!(promised, ["\"stale\"", "\"count\"", "4", "\"findings/stale-count.scenario\""]);
}

/// The attributes that junit-10.xsd allows on each element.
#[test]
fn junit_has_times_and_keeps_to_jenkinss_schema() {
    let project = Project::new();
    project.run(FAILING).exits(1);
    let list = "import xml.etree.ElementTree as x; print(*sorted({' '.join([e.tag, *sorted(e.attrib)]) for e in x.parse('staleproof-out/junit.xml').iter()}), sep=';')";
    assert_eq!(
        project.shell(&format!("python3 -c \"{list}\"")).text,
        "failure message;skipped message;testcase classname name time;\
         testsuite errors failures name skipped tests time;testsuites errors failures name tests time\n"
    );
    let totals = regex::Regex::new(r#"failures="1" errors="0" time="\d+\.\d{3}""#).unwrap();
    assert!(totals.is_match(&project.read("staleproof-out/junit.xml")));
}

#[test]
fn a_readers_words_stay_text_everywhere() {
    let project = Project::python("hostile", "");
    let outcome = project
        .shell("GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=job.md staleproof run --fail-fast")
        .exits(1);
    assert!(!outcome.text.contains(['\x1b', '\0', '\r']));
    let commands: Vec<_> =
        outcome.text.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert!(
        matches!(commands[..], [only] if only.starts_with("::error ") && only.contains("%250A")),
        "{commands:?}"
    );
    assert!(
        project
            .read("job.md")
            .lines()
            .filter(|line| line.contains("<script>"))
            .all(|line| line.starts_with("    "))
    );
    let parse = "import xml.dom.minidom as x; print(x.parse('staleproof-out/junit.xml').getElementsByTagName('failure')[0].getAttribute('message'))";
    project
        .shell(&format!("python3 -c \"{parse}\""))
        .exits(0)
        .says("<script>alert(1)</script> ]]>");

    // Only root has to do without Chromium's sandbox.
    let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    let page = project.shell(&format!(
        "chromium --headless {sandbox} --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
         --disable-sync --user-data-dir=profile --dump-dom \"file://$PWD/staleproof-out/report.html\" 2>/dev/null"
    ));
    let page = page
        .exits(0)
        .says("&lt;script&gt;alert(1)")
        .says("<th>r1</th><th>w1</th>")
        .says("class=\"flawed\"")
        .says("Situations");
    assert!(!["<script", "src=", "href=\"http"].iter().any(|part| page.text.contains(part)));
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let project = Project::new();
    let on_terminal = "python3 -c 'import pty; pty.spawn([\"staleproof\", \"run\"])'";
    project.shell(&format!("env -u NO_COLOR TERM=xterm {on_terminal}")).says("\x1b[32m");
    assert!(
        !project
            .shell(&format!("NO_COLOR=1 TERM=xterm {on_terminal}"))
            .says("pass:")
            .text
            .contains("\x1b[32m")
    );
}

#[test]
fn files_that_are_not_ours_are_never_touched() {
    let project = Project::new();
    project.write("staleproof-out/findings/stale-count.scenario", "mine");
    project.run(&format!("{FAILING} --keep-files")).exits(1).says("stale-count-2.scenario");
    project.shell("sqlite3 -readonly staleproof-out/findings/stale-count-2.files/app.db 'SELECT count(*) FROM notes'").says("2");
    project.run("run staleproof-out/findings/stale-count-2.scenario").exits(0);
    assert!(project.path("staleproof-out/findings/stale-count-2.scenario").exists());
    project
        .shell(
            "echo ../precious >> staleproof-out/.staleproof-files; touch precious; staleproof run",
        )
        .exits(0);
    assert_eq!(
        project
            .shell("ls staleproof-out/findings; cat staleproof-out/findings/*; ls precious")
            .text,
        "stale-count.scenario\nmineprecious\n"
    );

    project.write("site/report.html", "mine");
    project.run("run --out site").exits(2).says("was not written by staleproof");
}

#[test]
fn an_out_folder_that_cannot_be_written_is_a_clear_error() {
    let project = Project::new();
    project.write("file", "");
    project.run("run --out file/out").exits(2).says("cannot create the results folder file/out");
    // A limit on file size fails a write just as a full disk does.
    project
        .shell("trap '' XFSZ; ulimit -f 1; staleproof run")
        .exits(2)
        .says("cannot write staleproof-out/");
}

#[test]
fn bad_usage_exits_with_2() {
    let project = Project::new();
    project.write("big.scenario", &"#".repeat(2 << 20));
    project.write("typo.scenario", "r1 opne");
    for (arguments, words) in [
        ("check --backend planted:always-imutable", "did you mean `always-immutable`?"),
        ("check --backend nothing.toml", "there is no backend file"),
        ("check --shard 4/3", "K from 1 to N"),
        ("check --time soon", "--time"),
        ("run big.scenario", "limit of 1 MiB"),
        ("replay typo.scenario", "typo.scenario:1:4"),
    ] {
        project.run(arguments).exits(2).says(words);
    }
}

#[test]
fn planted_lists_a_name_on_each_line_and_completions_know_the_commands() {
    let listed = Project::new().run("planted").exits(0).text;
    assert!(listed.starts_with("always-immutable ") && listed.lines().count() >= 24);
    Project::new().run("completions bash").exits(0).says("--preemptions");
}

#[test]
fn two_runs_never_share_a_results_folder() {
    let project = Project::new();
    let mut long = project.program(support::BINARY);
    let mut long =
        long.args(["fuzz", "--backend", "store", "--time", "10m", "--jobs", "1"]).spawn().unwrap();
    support::wait_until(|| project.path("staleproof-out/summary.json").exists());
    let second = project.run("check --backend store --cases 0");
    long.kill().and_then(|()| long.wait()).unwrap();
    second.exits(2).says("another run is writing its results to staleproof-out");
    project.run("check --backend store --cases 0").exits(0);
}
