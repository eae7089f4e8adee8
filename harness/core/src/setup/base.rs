//! The database with its schema, before the harness has written to it.

use crate::backend::BackendSpec;
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::image::Image;
use crate::process::Launcher;
use crate::scratch::{Scratch, broken_invariants};
use crate::sql::{MAX_EXISTING_BYTES, connect, copy_consistently, damage};
use crate::temporary::Temporary;
use crate::text::excerpt;
use staleproof_intercept::Role;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_EXTRA_BYTES: u64 = 16 << 20;
const CREATE_TIMEOUT: Duration = Duration::from_secs(600);

/// Files by their paths within the database's folder.
type ExtraFiles = Vec<(PathBuf, Vec<u8>)>;

pub struct Base {
    pub image: Image,
    /// The other files that `create` has left in the folder.
    pub extra_files: ExtraFiles,
    /// Whether it passes `integrity_check`.
    pub is_sound: bool,
    /// What cannot be done with this database, and why.
    pub notes: Vec<String>,
}

pub fn make(backend: &BackendSpec, traced: bool, halt: &Halt) -> Result<Base> {
    let (database, temporary) = (&backend.database, Temporary::new(2 * MAX_EXISTING_BYTES)?);
    let scratch = Scratch::create(temporary.new_path(), &database.file, None, &Image::default())?;
    let path = scratch.path(Role::Db);
    std::fs::remove_file(path).doing("remove", path)?;
    if let Some(existing) = &database.from {
        copy_consistently(existing, path)?;
    }
    if let Some(program) = &backend.create {
        let launcher =
            Launcher::within(&scratch.root, backend.original.as_deref(), traced, halt.clone());
        let failure = launcher.run_to_end(program, &scratch.paths, CREATE_TIMEOUT)?;
        staleproof_intercept::kill_strays(&scratch.root);
        scratch.refuse_links("the command in `create`")?;
        if let Some(ending) = failure {
            return Err(Error::Usage(format!(
                "the command in `create` {}",
                backend.redactor.message(&ending)
            )));
        } else if !path.exists() {
            return Err(Error::Usage(format!(
                "the command in `create` made no {}; give it the path as {{db}}, or correct `file`",
                database.file
            )));
        }
        // It may be a hard link, so our SQL gets a file of its own.
        let own = scratch.root.join("created");
        std::fs::copy(path, &own).and_then(|_| std::fs::rename(&own, path)).doing("copy", path)?;
    }
    let failed = |key: &'static str| {
        move |error| Error::Usage(format!("the SQL in `{key}` failed: {error}"))
    };
    let connection = connect(path, halt).doing("open", &database.file)?;
    connection
        .execute_batch(&format!("PRAGMA schema_version; {}", database.setup))
        .map_err(failed("setup"))?;
    if let Some(broken) =
        broken_invariants(&connection, &database.invariant, &backend.redactor).into_iter().next()
    {
        return Err(match broken.result {
            Err(error) => failed("invariant")(error),
            Ok(_) => Error::Usage(format!(
                "`invariant` must return no row, and on the starting database {broken}"
            )),
        });
    }
    connection.execute_batch("PRAGMA query_only = OFF").map_err(failed("setup"))?;
    let damage = damage(&connection);
    let is_sound = damage.is_none();
    let mut notes = Vec::from_iter(damage.map(|fault| {
        format!(
            "corruption is not looked for: the starting database fails integrity_check ({})",
            excerpt(&fault, 200)
        )
    }));
    let vacuumed = scratch.root.join("vacuumed");
    if let Err(error) = connection.execute("VACUUM INTO ?", [vacuumed.to_string_lossy()]) {
        notes.push(format!("VACUUM steps are skipped: {}", excerpt(&error.to_string(), 200)));
    }
    drop(connection);
    let mut extra_files = Vec::new();
    collect(&scratch, scratch.paths.folder.path(), &mut extra_files)?;
    Ok(Base { image: Image::load(path, &Image::default())?, extra_files, is_sound, notes })
}

fn collect(scratch: &Scratch, folder: &Path, found: &mut ExtraFiles) -> Result<()> {
    for entry in std::fs::read_dir(folder).doing("read", folder)? {
        let (path, about) =
            entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).doing("read", folder)?;
        let name = path.strip_prefix(scratch.paths.folder.path()).unwrap_or(&path).to_owned();
        if about.is_dir() {
            collect(scratch, &path, found)?;
        } else if about.is_file() && Role::FILES.iter().all(|role| scratch.path(*role) != path) {
            if about.len() + found.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>()
                > MAX_EXTRA_BYTES
            {
                return Err(Error::Usage(
                    "`create` left more than the limit of 16 MiB beside the database".into(),
                ));
            }
            found.push((name, std::fs::read(&path).doing("read", &path)?));
        }
    }
    Ok(())
}
