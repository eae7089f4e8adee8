//! Without tracing nothing can stop a program from writing to the real database, so it is run only
//! where there is none that it could write to.

use crate::backend::BackendSpec;
use crate::error::{Error, Result};
use rustix::fs::{Access, access};
use staleproof_intercept::is_database;
use std::path::{Path, PathBuf};

/// `reason` says why there is no tracing.
pub fn refuse_if_unsafe(backend: &BackendSpec, reason: &str) -> Result<()> {
    if backend.needs_overlay() || backend.driver.needs_tracing() {
        return Err(Error::Usage(format!(
            "there is no tracing here ({reason}), so the program cannot be given private files and ports. \
             Run with tracing, on Linux; or give each command the database's path as {{db}}, and a server its port as {{port}}"
        )));
    }
    let mut at_stake = Vec::from_iter(backend.original.clone());
    if let Some(program) = backend.driver.programs().first() {
        at_stake.extend(namesakes(&program.folder, &backend.database.file));
    }
    let Some(database) = at_stake.iter().find(|path| access(*path, Access::WRITE_OK).is_ok())
    else {
        return Ok(());
    };
    Err(Error::Usage(format!(
        "there is no tracing here ({reason}), so nothing could stop the program from writing to {}. \
         Run with tracing, on Linux; or make that file read-only for as long as the run takes",
        database.display()
    )))
}

/// The databases that a program which ignores its arguments is likely to open: those of this name
/// in its working folder, or one level down.
fn namesakes(folder: &Path, name: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = [folder.to_owned()].into_iter().chain(entries.map(|entry| entry.path()));
    folders.map(|folder| folder.join(name)).filter(|path| is_database(path)).collect()
}
