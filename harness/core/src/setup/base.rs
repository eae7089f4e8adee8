//! The database with its schema, before the harness has written to it.

use crate::actor::{Supervision, Terms, run_to_end};
use crate::backend::Subject;
use crate::error::{Doing, Error, Result};
use crate::halt::Halt;
use crate::image::Image;
use crate::run::{Scratch, Temporary, broken_invariants};
use crate::sql::{connect, connect_read_only};
use rusqlite::Connection;
use staleproof_intercept::Role;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Every case copies the database, so a larger one would make each too slow to find anything.
const MAX_EXISTING_BYTES: u64 = 256 << 20;
const MAX_FURNITURE_BYTES: u64 = 16 << 20;
const COPY_ATTEMPTS: usize = 20;
const CREATE_PATIENCE: Duration = Duration::from_secs(600);

/// Files by their paths within the database's folder.
type Furniture = Vec<(PathBuf, Vec<u8>)>;

/// Also returns the other files that `create` has left in the folder.
pub fn make(subject: &Subject, traced: bool, halt: &Halt) -> Result<(Image, Furniture)> {
    let (database, temporary) = (&subject.database, Temporary::new(2 * MAX_EXISTING_BYTES)?);
    let scratch = Scratch::create(temporary.new_path(), &database.file, None, &Image::default())?;
    let path = scratch.path(Role::Db);
    std::fs::remove_file(path).doing("remove", path)?;
    if let Some(existing) = &database.from {
        copy_consistently(existing, path)?;
    }
    if let Some(program) = &subject.create {
        let supervision = Supervision::within(&scratch.root, subject.original.as_deref(), traced);
        let terms = Terms::undisturbed(CREATE_PATIENCE);
        let failure = run_to_end(program, &scratch.site, &supervision, halt, terms)?;
        staleproof_intercept::kill_strays(&scratch.root);
        scratch.refuse_links("the command in `create`")?;
        if let Some(ending) = failure {
            return Err(Error::Usage(format!("the command in `create` {ending}")));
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
    if let Some(broken) = broken_invariants(&connection, &database.invariant).into_iter().next() {
        let broken = broken.map_err(failed("invariant"))?;
        return Err(Error::Usage(format!(
            "`invariant` must return no row, and on the starting database {broken}"
        )));
    }
    connection.execute_batch("PRAGMA query_only = OFF").map_err(failed("setup"))?;
    drop(connection);
    let mut furniture = Vec::new();
    collect(&scratch, scratch.site.folder.path(), &mut furniture)?;
    Ok((Image::load(path, &Image::default())?, furniture))
}

fn collect(scratch: &Scratch, folder: &Path, found: &mut Furniture) -> Result<()> {
    for entry in std::fs::read_dir(folder).doing("read", folder)? {
        let (path, about) =
            entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).doing("read", folder)?;
        let name = path.strip_prefix(scratch.site.folder.path()).unwrap_or(&path).to_owned();
        if about.is_dir() {
            collect(scratch, &path, found)?;
        } else if about.is_file() && Role::FILES.iter().all(|role| scratch.path(*role) != path) {
            if about.len() + found.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>()
                > MAX_FURNITURE_BYTES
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

/// Copies a database that an application may be writing to, and neither changes nor creates a
/// file beside it. Any connection could, so the files are copied until a copy meets no change,
/// and SQLite recovers the copy.
pub fn copy_consistently(source: &Path, copy: &Path) -> Result<()> {
    let source = source.canonicalize().doing("read", source)?;
    if source.metadata().doing("read", &source)?.len() > MAX_EXISTING_BYTES {
        return Err(Error::Usage(format!(
            "{} is larger than the limit of 256 MiB; start from a copy with fewer rows",
            source.display()
        )));
    }
    let beside = |path: &Path, suffix: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name
    };
    const PARTS: [&str; 3] = ["", "-wal", "-journal"];
    let read_all = || -> Result<Vec<_>> {
        let read = |suffix| match std::fs::read(beside(&source, suffix)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).doing("read", beside(&source, suffix)),
        };
        PARTS.into_iter().map(read).collect()
    };
    let is_live = || ["-wal", "-shm"].iter().all(|part| Path::new(&beside(&source, part)).exists());
    let mut previous = read_all()?;
    for _ in 0..COPY_ATTEMPTS {
        let current = read_all()?;
        if current == previous {
            for (suffix, bytes) in PARTS.into_iter().zip(current) {
                bytes
                    .map_or(Ok(()), |bytes| std::fs::write(beside(copy, suffix), bytes))
                    .doing("write", copy)?;
            }
            let recover =
                |connection: Connection| connection.execute_batch("PRAGMA journal_mode = DELETE");
            return connect(copy, &Halt::default()).and_then(recover).doing("open", &source);
        }
        previous = current;
    }
    // An application that never rests has its sidecars in place, so attaching creates nothing.
    if !is_live() {
        return Err(Error::Usage(format!(
            "{} changes too often to copy; pause its writer",
            source.display()
        )));
    }
    let live = connect_read_only(&source, "mode=ro");
    let pages = live.and_then(|live| staleproof_intercept::pages(&live)).doing("read", &source)?;
    std::fs::write(copy, pages).doing("write", copy)
}
