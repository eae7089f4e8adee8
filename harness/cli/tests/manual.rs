//! The commands, samples and links in the README and the manual.

mod support;

use staleproof_backends::{CONTROLS, PLANTED};
use staleproof_core::backend::load;
use std::fs;
use std::path::PathBuf;
use support::{Project, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let manual = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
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

/// A page's `sh test` blocks run in order in one empty folder, and its sample output must appear.
#[test]
fn commands_exit_as_the_pages_say() {
    let mut commands = 0;
    for (path, page) in pages() {
        let (project, mut printed) = (Project::new(), String::new());
        for line in blocks(&page, "sh test").into_iter().flat_map(str::lines) {
            printed += &project.shell(line).exits(i32::from(line.ends_with("# exits 1"))).text;
            commands += 1;
        }
        if path.ends_with("README.md") {
            assert!(printed.contains(blocks(&page, "text")[0]), "{printed}");
        }
    }
    assert!(commands > 10);
}

#[test]
fn samples_parse_and_links_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([^)#]+)").unwrap();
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
            assert!(path.with_file_name(&target[1]).exists(), "{}: {}", path.display(), &target[1]);
        }
    }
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
