//! Writers' steps, and what each means for the ledger.
//!
//! With `put` and `delete` alone, the ledger knows each state before it is written. Otherwise it
//! learns the state from the files, whenever someone who may commit has written them.

use super::{Case, file_steps};
use crate::backend::How;
use crate::error::{Error, Result};
use crate::evidence;
use crate::evidence::Observation;
use crate::process::{Job, WriterJob};
use crate::schedule::{Who, WriterStep};
use crate::workload::WriterOutcome;

pub fn job(case: &mut Case, who: Who, step: &WriterStep) -> Job {
    let continues = case.state().writers.get(&who.number()).is_some_and(|it| it.in_transaction);
    let (now, ledger) = (case.recorder.now(), &mut case.ledger);
    if let Some((name, times)) = step.named() {
        let Some(How::Sql(sql)) = case.setup.write(name) else {
            return Job::Errand(name.into(), ledger.number_writes(1).start);
        };
        let commits = matches!(step, WriterStep::Commit { .. });
        return Job::Writer(WriterJob::Named {
            sql: sql.clone(),
            serials: ledger.number_writes(times),
            commits,
        });
    }
    Job::Writer(match step {
        WriterStep::Open { exclusive } => WriterJob::Open { exclusive: *exclusive },
        WriterStep::Commit { edits, bare } if case.setup.learns_states => WriterJob::Commit {
            changes: ledger.intend(who, edits, continues),
            bare: *bare,
            image: None,
        },
        WriterStep::Commit { edits, bare } => {
            let (changes, image) = ledger.begin_commit(edits, continues, now);
            WriterJob::Commit { changes, bare: *bare, image }
        }
        WriterStep::Spill(edits) => WriterJob::Spill(ledger.begin_draft(edits, continues, now)),
        WriterStep::Rollback => WriterJob::Rollback,
        WriterStep::Checkpoint(mode) => WriterJob::Checkpoint(*mode),
        WriterStep::Vacuum => WriterJob::Vacuum,
        WriterStep::Close => WriterJob::Close,
    })
}

fn step_of<'a>(case: &'a Case, who: Who) -> Option<&'a WriterStep> {
    case.state().calls.get(&who)?.step()
}

/// Whether a writer's present call is the user's code.
pub fn is_users_code(case: &Case, who: Who) -> bool {
    match step_of(case, who).map(WriterStep::named) {
        Some(Some((name, _))) => matches!(case.setup.write(name), Some(How::Run(_))),
        Some(None) => case.setup.writer(who.number(), false).is_users_code,
        None => false,
    }
}

/// Whether the present call may commit any number of times.
pub fn is_watched(case: &Case, who: Who) -> bool {
    case.setup.learns_states
        && if who.is_reader() {
            case.setup.contract.rules.commits
        } else {
            is_users_code(case, who)
        }
}

/// Whether the files must tell what the present call has committed.
pub fn may_commit(case: &Case, who: Who) -> bool {
    let writes = matches!(step_of(case, who), Some(WriterStep::Commit { .. } | WriterStep::Vacuum));
    is_watched(case, who) || (case.setup.learns_states && writes)
}

pub fn publish(case: &mut Case, who: Who) {
    if let Some(committed) = case.ledger.publish(who, case.recorder.now()) {
        case.recorder.record(committed);
    }
}

pub fn returned(case: &mut Case, who: Who, outcome: WriterOutcome) -> Result<()> {
    let (setup, is_users_code, succeeded) =
        (case.setup, is_users_code(case, who), outcome == WriterOutcome::Done);
    // The database may reject a named write, or a `put` after one has changed the schema.
    // VACUUM needs every collation and function that the schema names.
    let is_vacuum = step_of(case, who) == Some(&WriterStep::Vacuum);
    let may_be_rejected = (!setup.backend.writes.is_empty() || is_vacuum) && !is_users_code;
    if let (WriterOutcome::Rejected(reason), false) =
        (&outcome, setup.halt.is_set() || may_be_rejected)
    {
        let effects =
            evidence::side_effects(case.observations(), setup.file(), &setup.contract.own_files);
        if is_users_code {
            return Err(Error::Inconclusive(setup.backend.redactor.message(reason)));
        } else if effects.iter().all(|effect| effect.is_sidecar) {
            return Err(Error::Usage(reason.clone()));
        }
    }
    let closes = step_of(case, who) == Some(&WriterStep::Close);
    match (case.state().is_committing(who) && !setup.learns_states, succeeded) {
        (true, true) => case.recorder.record(case.ledger.acknowledge(case.recorder.now())),
        // We cannot know how far the application got.
        (true, false) if is_users_code => case.recorder.record(case.ledger.leave_in_doubt()),
        (true, false) => case.ledger.withdraw(),
        (false, false) if closes => case.scheduler.kill(who),
        (false, _) => drop(case.ledger.orphan(who)),
    }
    case.recorder.record(Observation::Wrote(who, outcome));
    if closes && succeeded && !is_users_code {
        file_steps::clean_up_as_older_sqlite(case)?;
    }
    Ok(())
}

pub fn kill(case: &mut Case, who: Who) {
    case.scheduler.kill(who);
    let doubt = match case.setup.learns_states {
        true => case.ledger.orphan(who),
        false => case.state().is_committing(who).then(|| case.ledger.leave_in_doubt()),
    };
    doubt.into_iter().for_each(|doubt| case.recorder.record(doubt));
    let change = case.disk.observe(|_| false);
    case.record_line(Observation::Killed(who, Box::new(change)));
}

/// A commit becomes visible through mapped memory, with no event. A watcher that has run since
/// the last one would never hear of it.
pub fn repeat_event(case: &mut Case, who: Who) {
    let now = case.state();
    let is_watched = now.readers.values().any(|reader| reader.open && reader.watches);
    if is_watched && !who.is_reader() && now.calls[&who].overtaken && !case.start.silent_commits {
        case.disk.repeat_event();
    }
}
