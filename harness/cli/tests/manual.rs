//! The commands, samples and links in the README and the manual.

mod support;

use staleproof_backends::{CONTROLS, PLANTED};
use staleproof_core::backend::load;
use std::fs;
use std::path::{Path, PathBuf};
use support::{Project, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["docs", "docs/programs", "docs/bugs"].map(repository);
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let manual = entries.map(|entry| entry.unwrap().path());
    let paths = manual
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([repository("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, tag: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(tag)?.strip_prefix('\n'))
        .collect()
}

/// A line of dots stands for lines that the page leaves out.
#[track_caller]
fn assert_printed(excerpt: &str, printed: &str) {
    for part in excerpt.split("  ...\n") {
        assert!(printed.contains(part), "{part}is not in:\n{printed}");
    }
}

/// A page's blocks are used in order in one empty folder. One whose tag ends in `file=NAME` is saved,
/// each line of one tagged `sh test` is run, and one tagged `text output` must have been printed.
/// Returns all that was printed.
fn follow(page: &str) -> String {
    let (project, mut printed) = (Project::new(), String::new());
    for block in page.split("```").skip(1).step_by(2) {
        let (tag, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = tag.split_once(" file=") {
            project.write(name, body);
        } else if tag == "sh test" {
            for line in body.lines() {
                printed += &project.shell(line).exits(i32::from(line.ends_with("# exits 1"))).text;
            }
        } else if tag == "text output" {
            assert_printed(body, &printed);
        }
    }
    printed
}

fn is_about_a_server(path: &Path) -> bool {
    ["tutorial.md", "servers.md", "mcp.md"].iter().any(|name| path.ends_with(name))
}

#[test]
fn commands_exit_as_the_pages_say() {
    let pages = pages().into_iter().filter(|(path, _)| !is_about_a_server(path));
    assert!(pages.filter(|(_, page)| !follow(page).is_empty()).count() >= 3);
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn the_pages_about_servers_can_be_followed_and_the_readme_shows_the_tutorials_finding() {
    let printed: String = pages()
        .iter()
        .filter(|(path, _)| is_about_a_server(path))
        .map(|(_, it)| follow(it))
        .collect();
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    assert_printed(blocks(&readme, "text")[0], &printed);
}

/// What the pages leave out of each Go example.
const GO_PROGRAM: &str = r#"package main
import ("database/sql"; "fmt"; _ "github.com/mattn/go-sqlite3")
var _ = fmt.Println
func check(err error) { if err != nil { panic(err) } }
func must[T any](value T, err error) T { check(err); return value }
func main() {
BODY}"#;

/// Each page on a class of bug has a backend file, and its example as a diff in each language.
fn finds_each_bug_and_passes_its_fix(language: &str) {
    let modules = repository("target/tools/node_modules");
    let (file, command, start) = match language {
        "python" => ("example.py", r#"["python3", "example.py"]"#, "import sqlite3\nBODY"),
        "js" => (
            "example.cjs",
            r#"["node", "example.cjs"]"#,
            "const Database = require('better-sqlite3');\nBODY",
        ),
        _ => ("example.go", r#"["./example"]"#, GO_PROGRAM),
    };
    let pages: Vec<_> =
        pages().into_iter().filter(|(path, _)| path.parent().unwrap().ends_with("bugs")).collect();
    assert_eq!(pages.len(), 6);
    for (path, page) in pages {
        for (left_out, status) in [('+', 1), ('-', 0)] {
            let (project, diff) = (Project::new(), blocks(&page, &format!("diff {language}"))[0]);
            let lines = diff.lines().filter(|line| !line.starts_with(left_out));
            let body: String =
                lines.map(|line| format!("{}\n", line.get(1..).unwrap_or(""))).collect();
            project.write(file, &start.replace("BODY", &body));
            project.write("staleproof.toml", blocks(&page, "toml")[0]);
            project.edit("staleproof.toml", r#"["python3", "example.py"]"#, command);
            if language == "go" {
                let build =
                    "GO111MODULE=off GOPATH=/usr/share/gocode go build -tags libsqlite3 example.go";
                project.shell(build).exits(0);
            }
            let check = format!(
                "NODE_PATH={modules:?} staleproof check --no-builtin --cases 0 --fail-fast"
            );
            let outcome = project.shell(&check).exits(status);
            if status == 1 {
                let name = path.file_name().unwrap().display();
                let outcome = outcome.says(&format!("Manual: docs/bugs/{name}"));
                if language == "python" {
                    outcome.says(blocks(&page, "text")[0]);
                }
            }
        }
    }
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_bug_of_the_manual_is_found_in_python() {
    finds_each_bug_and_passes_its_fix("python");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_bug_of_the_manual_is_found_in_node() {
    finds_each_bug_and_passes_its_fix("js");
}

#[test]
#[ignore = "slow: ci/test-slow runs it"]
fn each_bug_of_the_manual_is_found_in_go() {
    finds_each_bug_and_passes_its_fix("go");
}

#[test]
fn samples_parse_and_links_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap();
    for (path, page) in pages() {
        for sample in blocks(&page, "scenario") {
            staleproof_backends::parse(sample, &path.to_string_lossy()).unwrap();
        }
        for sample in blocks(&page, "toml") {
            let project = Project::new();
            project.write("sample.toml", sample);
            project.write(".staleproof/secrets.toml", "SHOP_PASSWORD = 'open sesame'");
            load(&project.path("sample.toml")).unwrap();
        }
        for target in link.captures_iter(&page) {
            let file =
                if target[1].is_empty() { path.clone() } else { path.with_file_name(&target[1]) };
            let is_there = file.exists()
                && (target[2].is_empty() || anchors(&file).contains(&target[2].into()));
            assert!(is_there, "{}: {}", path.display(), &target[0]);
        }
    }
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(anchor)
        .collect()
}

#[test]
fn every_planted_fault_and_control_is_listed() {
    let page = fs::read_to_string(repository("docs/planted.md")).unwrap();
    for planted in PLANTED.iter().chain(CONTROLS) {
        assert!(
            page.contains(&format!("| `{}` | {} |", planted.name, planted.about)),
            "{}",
            planted.name
        );
    }
}
