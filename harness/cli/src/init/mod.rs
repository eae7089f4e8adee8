//! Writes a first backend.

mod draft;
mod existing;
mod schema;

use crate::arguments::{Language, Scaffolding};
use crate::output::terminal::say;
use crate::session::BACKEND_FILE;
use staleproof::internal::Doing;
use staleproof::{Error, Result};
use std::path::Path;

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../templates/", $name))
    };
}

pub fn init(options: &Scaffolding) -> Result<()> {
    let (reader, files): (_, &[_]) = match options.language {
        Language::Python => {
            (template!("python/reader.toml"), &[("reader.py", template!("python/reader.py"))])
        }
        Language::Node => (
            template!("node/reader.toml"),
            &[
                ("staleproof-reader/reader.mjs", template!("node/reader.mjs")),
                ("staleproof-reader/package.json", template!("node/package.json")),
            ],
        ),
        Language::Rust => (
            template!("rust/reader.toml"),
            &[
                ("staleproof-reader/src/main.rs", template!("rust/main.rs")),
                ("staleproof-reader/Cargo.toml", template!("rust/manifest.toml")),
            ],
        ),
    };
    let files = if options.db.is_some() { &[] } else { files };
    if let Some(name) = files
        .iter()
        .map(|(name, _)| *name)
        .chain([BACKEND_FILE])
        .find(|name| Path::new(name).exists())
    {
        return Err(Error::Usage(format!("{name} exists already; nothing was written")));
    }
    let backend = match &options.db {
        Some(database) => {
            existing::backend_file(database, options.table.as_deref(), &options.command)?
        }
        None => format!("{reader}\n{}", template!("database.toml")),
    };
    for (name, text) in [(BACKEND_FILE, &*backend)].iter().chain(files) {
        let folder = Path::new(name).parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(name, text))
            .doing("write", name)?;
        say(&format!("wrote {name}"));
    }
    say("Next: staleproof check");
    Ok(())
}
