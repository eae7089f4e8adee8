//! MemPalace, unmodified, through the example backend.

mod support;

use std::fs;
use support::{Project, repository};

fn release(version: &str) -> Project {
    let project = Project::example("mempalace");
    project.edit("staleproof.toml", "mempalace-3.11.0", &format!("mempalace-{version}"));
    project
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn with_no_simulated_fault_the_latest_release_is_stale_torn_and_fails() {
    let project = release("3.11.0");
    project.edit("staleproof.toml", "[\"kill\", \"sidecars\", \"frozen-stat\"]", "[]");
    project.run("check --no-builtin --cases 100").exits(1);
    for kind in ["stale", "torn", "error"] {
        assert!(
            project.found().iter().any(|found| found.starts_with(kind)),
            "{kind}: {:?}",
            project.found()
        );
    }
    project.replay_findings();
    let causes = project.causes();
    let located = |title: &str| {
        let cause = causes.iter().find(|cause| cause["title"].as_str().unwrap().contains(title));
        project.line_of(cause.unwrap_or_else(|| panic!("{title}: {causes:#?}")))
    };
    assert!(causes.len() <= 6, "{causes:#?}");
    assert!(located("between two looks at the files").contains("-wal"));
    assert!(located("between two looks at the sidecars").contains("os.path.isfile"));
    assert!(located("Two statements").contains("cur.execute"));
}

/// The page lists, under each defect, the releases that have it and its scenario.
#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_documented_defect_fails_on_the_releases_listed() {
    let page = fs::read_to_string(repository("docs/mempalace.md")).unwrap();
    let defects: Vec<_> = page.split("\n### ").skip(1).collect();
    assert!(defects.len() >= 6);
    for version in ["3.7.1", "3.8.0", "3.9.0", "3.10.0", "3.11.0"] {
        let project = release(version);
        let lists_it = |defect: &&&str| {
            defect.lines().any(|line| line.starts_with("Releases:") && line.contains(version))
        };
        for defect in defects.iter().filter(lists_it) {
            project.write(
                "a.scenario",
                defect.split("```").nth(1).unwrap().trim_start_matches("scenario"),
            );
            assert!(
                !project.run("replay a.scenario").exits(1).text.contains("never reached"),
                "{defect}"
            );
        }
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn a_thread_finds_the_shared_handle_closed() {
    let project = release("3.11.0");
    project.edit("staleproof.toml", "[\"kill\", \"sidecars\", \"frozen-stat\"]", "[]");
    project.edit(
        "staleproof.toml",
        "\"get\", \"scan\", \"nearest\"]",
        "\"nearest\"]\nconcurrent = true",
    );
    project.run("check --no-builtin --cases 0").exits(1).says("BackendClosedError");
}
