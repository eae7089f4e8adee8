//! Whether the program makes or migrates its database as it first starts.

use crate::answers::difference::outline;
use crate::backend::How;
use crate::catalogue::steps::open_reader;
use crate::database::Journal;
use crate::error::{Error, Result};
use crate::evidence::Observation;
use crate::image::Image;
use crate::run::Runner;
use crate::schedule::{Action, ProcessId, Schedule, Start};
use crate::scratch::{first_rows, schema};
use crate::setup::{FirstStart, Setup, base, template};
use staleproof_model::Outcome;
use std::path::Path;
use std::time::{Duration, Instant};

/// The `{n}` of a write that makes the database. No case comes that far.
const FIRST_WRITE_NUMBER: usize = 999_999;

/// One undisturbed first start.
struct Attempt {
    /// Up to the last that changed the database.
    steps: Vec<Action>,
    duration: Duration,
    end: Image,
    /// A further start changes it again, as one that only keeps a log does.
    changes_again: bool,
    invariant_mistake: Option<Error>,
    first_failure: Option<String>,
}

/// `invariant_mistake` is that of the database as it is given.
pub fn learn(setup: &mut Setup, invariant_mistake: Option<Error>) -> Result<()> {
    let (is_missing, did_commit) = (setup.base.is_missing(), setup.contract.rules.commits);
    // Any other reader that changes the schema has a side effect.
    let may_migrate = is_missing || did_commit || setup.has_own_writes() || !setup.has_writes();
    if !may_migrate || setup.capabilities.shares_process {
        return invariant_mistake.map_or(Ok(()), Err);
    }
    let image = template::bare(setup)?;
    setup.contract.rules.commits = true;
    setup.first_start = Some(FirstStart {
        image: image.clone(),
        steps: Vec::new(),
        ends_with_open: false,
        duration: setup.timeout,
        altered_tables: Vec::new(),
        is_in_base: false,
    });
    let found = find(setup, &image)?;
    let Some((attempt, altered_tables)) = found else {
        (setup.first_start, setup.contract.rules.commits) = (None, did_commit);
        return invariant_mistake.map_or(Ok(()), Err);
    };
    // The SQL of a backend that says `commits = true` may be written for the old schema.
    let is_in_base = is_missing || !did_commit || invariant_mistake.is_some();
    if is_in_base {
        if let Some(mistake) = attempt.invariant_mistake {
            return Err(mistake);
        }
        setup.backend.database.journal =
            if attempt.end.is_in_wal_mode() { Journal::Wal } else { Journal::Rollback };
        setup.base = attempt.end;
    }
    let Attempt { steps, duration, .. } = attempt;
    let ends_with_open = steps.len() == 1;
    setup.first_start =
        Some(FirstStart { image, steps, ends_with_open, duration, altered_tables, is_in_base });
    Ok(())
}

/// Also returns the tables that it alters.
fn find(setup: &Setup, given: &Image) -> Result<Option<(Attempt, Vec<String>)>> {
    let mut runner = Runner::with_copies(setup)?;
    let scratch = runner.pool.workspace.root.clone();
    let reading = [vec![open_reader(1)], setup.profile().each_read(1)].concat();
    let mut found = attempt(&mut runner, &reading, given)?;
    let first_failure = found.first_failure.take();
    for write in setup.backend.writes.iter().filter(|write| write.is_own()) {
        if found.end.size() > 0 {
            break;
        }
        let steps = match write.how {
            How::Reader => vec![
                open_reader(1),
                Action::write_in(ProcessId::Reader(1), &write.name, Some(FIRST_WRITE_NUMBER)),
            ],
            _ => vec![Action::write_in(
                ProcessId::Writer(setup.profile().harness_writer()),
                &write.name,
                Some(FIRST_WRITE_NUMBER),
            )],
        };
        found = attempt(&mut runner, &steps, given)?;
    }
    if given.is_missing() && found.end.size() == 0 {
        return Err(Error::Usage(format!(
            "the program made no {}. Correct `file`, give it the path as {{db}}, or give [database] one of `setup`, `create` and `from`{}",
            setup.file(),
            first_failure.map(|failure| format!(". It failed with {failure}")).unwrap_or_default()
        )));
    }
    let changes_schema = schema(given, scratch.path())? != schema(&found.end, scratch.path())?;
    if found.steps.is_empty() || (found.changes_again && !changes_schema) {
        return Ok(None);
    }
    let altered = altered_tables(given, &found.end, scratch.path())?;
    Ok(Some((found, altered)))
}

fn attempt(runner: &mut Runner, steps: &[Action], given: &Image) -> Result<Attempt> {
    let setup = runner.setup;
    let mut case = runner.begin(&Schedule::new(Start::first(), []))?;
    let (started, mut end, mut length) = (Instant::now(), given.clone(), 0);
    for (index, step) in steps.iter().enumerate() {
        case.perform(step.clone().into())?;
        if !case.settled_image().has_pages_of(&end) {
            length = index + 1;
        }
        end = case.settled_image().clone();
    }
    let duration = started.elapsed();
    let invariant_mistake = case
        .contents()?
        .ok()
        .and_then(|it| base::invariant_mistake(&it.connection, &setup.backend));
    let first_failure = case.observations().iter().find_map(|observed| match &observed.what {
        Observation::Replied(
            _,
            failure @ (Outcome::Failed(_) | Outcome::Crashed(_) | Outcome::Hung),
        ) => Some(outline(failure, &setup.backend.redactor)),
        _ => None,
    });
    if length > 0 && !given.is_missing() {
        case.perform(Action::Reader(1, staleproof_model::Request::Close).into())?;
        for step in &steps[..length] {
            case.perform(step.clone().into())?;
        }
    }
    let changes_again = !case.settled_image().has_pages_of(&end);
    Ok(Attempt {
        steps: steps[..length].into(),
        duration,
        end,
        changes_again,
        invariant_mistake,
        first_failure,
    })
}

fn altered_tables(given: &Image, migrated: &Image, scratch: &Path) -> Result<Vec<String>> {
    let (old, new) = (schema(given, scratch)?, schema(migrated, scratch)?);
    let mut tables = Vec::new();
    for (name, sql) in old.objects {
        let is_altered =
            sql.starts_with("CREATE TABLE") && new.objects.get(&name).is_some_and(|it| *it != sql);
        if is_altered && !first_rows(given, &name, scratch)?.is_empty() {
            tables.push(name);
        }
    }
    Ok(tables)
}
