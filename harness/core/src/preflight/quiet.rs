//! Runs with no concurrent writer and no fault, in which the reader must be right.

use crate::backend::NamedWrite;
use crate::error::{Error, Result};
use crate::render::describe;
use crate::run::{Ending, Run, Runner};
use crate::schedule::{Action, Edit, Schedule, Start, WriterStep, broad_read, values};
use crate::setup::Setup;
use crate::text::excerpt;
use staleproof_model::{Answer, Call, Change, Kind, Outcome, ReadKind, Request, Row, Table};
use std::sync::Arc;

/// How the output of a copying tool begins.
const DATABASE_HEADER: &str = "SQLite format 3";
/// SQLite's words for SQLITE_CANTOPEN.
const CANNOT_OPEN: &str = "unable to open database";
pub const QUIET: Start = Start::sized(8, 20);

pub fn cycle(writer: u8, edits: Vec<Edit>) -> Vec<Action> {
    let close = Action::Writer(writer, WriterStep::Close);
    vec![Action::open_writer(writer), Action::commit(writer, edits), close]
}

pub fn quiet_run(setup: &Setup, start: Start, mut steps: Vec<Action>) -> Result<Run> {
    steps.push(Action::Reader(1, Request::Open));
    steps.extend(setup.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind))));
    steps.push(Action::Reader(1, Request::Close));
    let schedule = Schedule { start, steps: steps.into_iter().map(Into::into).collect() };
    let run = Runner::with_copies(setup)?.run(&schedule, Ending::Abrupt)?;
    match &run.abandoned {
        Some(reason) => {
            Err(Error::Inconclusive(format!("the set-up check did not finish: {reason}")))
        }
        None => Ok(run),
    }
}

/// Takes the reader's word for the rows that an existing database already holds.
pub fn learn_existing_rows(setup: &Setup) -> Result<Table> {
    let run = quiet_run(setup, Start::sized(0, QUIET.width), Vec::new())?;
    let (mut rows, mut count) = (Vec::new(), 0);
    for call in &run.history.calls {
        match (&call.request, &call.outcome) {
            (Request::Read(read), Outcome::Answered(answer)) if read.kind() == ReadKind::Scan => {
                rows.extend(answer.rows().map(|row| (row.id.clone(), row.text.clone())));
            }
            (_, Outcome::Answered(Answer::Count(counted))) => count = *counted as usize,
            _ => {}
        }
    }
    if !setup.contract.reads.contains(&ReadKind::Scan) {
        let unnamed = (0..count.min(setup.base.size())).map(|index| format!("existing {index}"));
        rows.extend(unnamed.map(|id| (id, String::new())));
    }
    if !rows.is_empty() && setup.contract.reads.contains(&ReadKind::Nearest) {
        return Err(Error::Usage(
            "`nearest` cannot be checked, since the vectors already in the database are unknown; \
                 delete those rows in `setup`"
                .into(),
        ));
    }
    let vector = values::resized(&[], setup.backend.database.dimension);
    let put = |(id, text): (String, String)| {
        Change::Put(Arc::new(Row { id: id.into(), text, vector: vector.clone() }))
    };
    Ok(Table::default().with(&rows.into_iter().map(put).collect::<Vec<_>>()))
}

/// A read may need a write to have something to show, and another write may spoil it.
pub fn quiet_run_after_some_write(setup: &Setup) -> Result<Run> {
    let cycle = |write: &NamedWrite| cycle(2, vec![Edit::named(&write.name)]);
    let mut first_problem = None;
    for steps in setup.backend.writes.iter().map(cycle).chain([Vec::new()]) {
        let run = quiet_run(setup, QUIET, steps)?;
        let failed_to_read = |call: &Call| {
            matches!((&call.request, &call.outcome), (Request::Read(_), Outcome::Failed(_)))
        };
        if run.history.corrupted.is_some() {
            continue;
        } else if !run.history.calls.iter().any(failed_to_read) {
            return require_pass(setup, run);
        }
        first_problem = first_problem.or(Some(run));
    }
    let corrupts = || Error::Inconclusive("the program damages even a quiet database".into());
    require_pass(setup, first_problem.ok_or_else(corrupts)?)
}

fn needs_sidecars(setup: &Setup, run: &Run) -> bool {
    let cannot_open = |call: &Call| matches!(&call.outcome, Outcome::Failed(error) if error.message.contains(CANNOT_OPEN));
    let beside_writer = || {
        quiet_run(setup, QUIET, vec![Action::open_writer(2)])
            .is_ok_and(|it| !it.history.calls.iter().any(cannot_open))
    };
    setup.uses_wal() && run.history.calls.iter().any(cannot_open) && beside_writer()
}

/// Side effects are left for the explorers, which report them as findings.
pub fn require_pass(setup: &Setup, run: Run) -> Result<Run> {
    let is_database = |call: &Call| matches!(&call.outcome, Outcome::Answered(Answer::Output(text)) if text.starts_with(DATABASE_HEADER));
    if run.history.calls.iter().any(is_database) {
        return Err(Error::Inconclusive(
            "the command's output is a database. Two copies of one state differ in their \
                 bytes, so it cannot be judged as text; add `answer = \"database\"` under [reader]"
                .into(),
        ));
    }
    let wrong = run.violations.iter().find(|violation| {
        !matches!(violation.kind, Kind::SideEffect | Kind::Invariant | Kind::Corrupt)
    });
    let failed = run.history.calls.iter().find(|call| {
        matches!(call.outcome, Outcome::Failed(_))
            && !matches!(call.request, Request::NamedWrite { .. })
    });
    let problem = match (wrong, failed) {
        (Some(violation), _) if violation.kind == Kind::Hang => format!(
            "{}\nThe limit for a call is {:?}. Does it flush stdout after each reply? If it is only slow, set `timeout` under [reader].",
            describe::headline(&run, violation),
            setup.timeout
        ),
        (Some(violation), _) => {
            let mut lines = vec![describe::headline(&run, violation)];
            lines.extend(describe::details(&run, violation));
            lines.extend(describe::differences(&run, violation).iter().map(ToString::to_string));
            lines.join("\n")
        }
        (None, Some(call)) => {
            let Outcome::Failed(error) = &call.outcome else { return Ok(run) };
            let message = run.redactor.message(&error.message);
            let lines = message.lines().map(|line| excerpt(line, 300));
            format!("{}: {}", call.request.name(), lines.collect::<Vec<_>>().join("\n"))
        }
        (None, None) => return Ok(run),
    };
    if needs_sidecars(setup, &run) {
        return Err(Error::Inconclusive(format!(
            "the reader cannot open a WAL database that has no -wal and -shm, though it can while a writer keeps them. \
   Apple's SQLite is like that when it opens read-only. Use another build of SQLite, such as Homebrew's or python.org's; \
   or open read-write with PRAGMA query_only, and leave out any `checkpoints = false` under [contract].\n{problem}"
        )));
    }
    Err(Error::Inconclusive(format!(
        "the backend fails on a quiet database, with no concurrent writer and no fault, so its set-up is wrong.\n{problem}"
    )))
}
