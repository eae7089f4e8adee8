//! `init` writes a backend that passes at once.

mod support;

use support::{Project, repository};

#[test]
fn python() {
    let project = Project::new();
    project.run("init python").exits(0);
    project.run("check --cases 100").exits(0);
    project.run("init python").exits(2).says("exists already");
}

#[test]
fn node() {
    let project = Project::new();
    project.run("init node").exits(0);
    // The binding takes minutes to compile, and ci/install-tools has done that once.
    let modules = repository("target/tools/node_modules");
    project.shell(&format!("cp -R {} staleproof-reader/", modules.display())).exits(0);
    project.run("check --cases 100").exits(0).says("commit-inside-read");
}

#[test]
fn rust() {
    let project = Project::new();
    project.run("init rust").exits(0);
    let cache = repository("target/tools/rust-adapter");
    project
        .shell(&format!("mkdir -p {0}; ln -s {0} staleproof-reader/target", cache.display()))
        .exits(0);
    project.run("check --cases 100").exits(0).says("commit-inside-read");
}
