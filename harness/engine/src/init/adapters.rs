//! The adapter for each language: a short one where our package is installed, else a whole one.

use super::Language;
use std::path::Path;
use std::process::{Command, Stdio};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../templates/", $name))
    };
}

pub const DATABASE: &str = template!("database.toml");
const PYTHONS: [&str; 3] = ["python3", ".venv/bin/python3", "venv/bin/python3"];
/// The short adapters do without this read.
const GET: &str = "\"get\", ";
const NODE_ADAPTER: &str = "staleproof-reader/reader.mjs";

/// The backend file's `[reader]`, and the other files by name.
type Adapter = (String, Vec<(&'static str, &'static str)>);

pub fn of(language: Language, folder: &Path) -> Adapter {
    let folder = std::path::absolute(folder.join(".")).unwrap_or_default();
    match language {
        Language::Python => python(&folder),
        Language::Node => node(&folder),
        Language::Rust => (
            template!("rust/reader.toml").into(),
            vec![
                ("staleproof-reader/src/main.rs", template!("rust/main.rs")),
                ("staleproof-reader/Cargo.toml", template!("rust/manifest.toml")),
            ],
        ),
    }
}

fn python(folder: &Path) -> Adapter {
    let has_package = |python: &&str| {
        let mut command =
            Command::new(if python.contains('/') { folder.join(python) } else { python.into() });
        command
            .args(["-c", "from staleproof import serve"])
            .current_dir(folder)
            .stdin(Stdio::null());
        command.output().is_ok_and(|output| output.status.success())
    };
    let reader = template!("python/reader.toml");
    match PYTHONS.into_iter().find(has_package) {
        Some(python) => (
            reader.replace(PYTHONS[0], python).replace(GET, ""),
            vec![("reader.py", template!("python/short.py"))],
        ),
        None => (reader.into(), vec![("reader.py", template!("python/reader.py"))]),
    }
}

fn node(folder: &Path) -> Adapter {
    let has = |package| folder.ancestors().any(|it| it.join("node_modules").join(package).is_dir());
    let adapter = (
        NODE_ADAPTER,
        if has("staleproof") { template!("node/short.mjs") } else { template!("node/reader.mjs") },
    );
    let reader =
        template!("node/reader.toml").replace(if has("staleproof") { GET } else { "" }, "");
    if has("better-sqlite3") {
        (
            reader.split_inclusive('\n').filter(|line| !line.starts_with("build")).collect(),
            vec![adapter],
        )
    } else {
        (reader, vec![adapter, ("staleproof-reader/package.json", template!("node/package.json"))])
    }
}
