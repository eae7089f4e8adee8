//! The database with its schema, before the harness has written to it.

use crate::backend::BackendSpec;
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::image::Image;
use crate::other_files::{Choice, OtherFiles};
use crate::scratch::{Scratch, broken_invariants};
use crate::sql::{MAX_EXISTING_BYTES, connect, copy_consistently, damage};
use crate::text::excerpt;
use rusqlite::Connection;
use staleproof_intercept::Role;
use std::time::Duration;

const MAX_CREATED_BYTES: usize = 16 << 20;
const CREATE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Base {
    pub image: Image,
    /// It is no mistake if the program has yet to migrate the database.
    pub invariant_mistake: Option<Error>,
    /// Whether it passes `integrity_check`.
    pub is_sound: bool,
    /// What cannot be done with this database, and why.
    pub notes: Vec<String>,
}

pub fn make(backend: &BackendSpec, traced: bool, halt: &Halt) -> Result<Base> {
    if backend.database.is_made_by_program() {
        return Ok(Base {
            image: Image::missing(),
            invariant_mistake: None,
            is_sound: true,
            notes: Vec::new(),
        });
    }
    let (database, temporary) = (&backend.database, backend.temporary(2 * MAX_EXISTING_BYTES)?);
    let scratch =
        Scratch::create(temporary.new_path(), &database.file, None, &Image::missing(), None)?;
    let path = scratch.path(Role::Db);
    if let Some(existing) = &database.from {
        copy_consistently(existing, path)?;
    }
    if let Some(folder) = &database.other_files {
        folder.read_dir().doing("read", folder)?;
        let choose = |name: &str| {
            if scratch.is_database_file(name) { Choice::LeaveOut } else { Choice::Read }
        };
        OtherFiles::read(folder, &OtherFiles::default(), choose)?
            .write(scratch.paths.folder.path())?;
    }
    if let Some(program) = &backend.create {
        let launcher = backend.launcher(&scratch.root, traced, halt.clone());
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
    let invariant_mistake = invariant_mistake(&connection, backend);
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
    let other_files = scratch.read_other_files(&OtherFiles::default(), |_| false)?;
    if backend.create.is_some() && other_files.size() > MAX_CREATED_BYTES {
        return Err(Error::Usage(
            "`create` left more than the limit of 16 MiB beside the database".into(),
        ));
    }
    let image = Image::load(path, &Image::default())?.with_other_files(other_files);
    Ok(Base { image, invariant_mistake, is_sound, notes })
}

/// Why the invariants do not hold on a starting database.
pub fn invariant_mistake(connection: &Connection, backend: &BackendSpec) -> Option<Error> {
    let broken = broken_invariants(connection, &backend.database.invariant, &backend.redactor);
    let broken = broken.into_iter().next()?;
    Some(Error::Usage(match &broken.result {
        Err(error) => format!("the SQL in `invariant` failed: {error}"),
        Ok(_) => format!("`invariant` must return no row, and on the starting database {broken}"),
    }))
}
