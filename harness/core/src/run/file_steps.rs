//! Steps that edit the files behind the actors' backs.

use super::{Case, permits};
use crate::contract::Fault;
use crate::error::Result;
use crate::evidence::{FileChange, Observation};
use crate::schedule::FileStep;
use staleproof_intercept::{Lock, Role};

/// On the main file and on the index.
fn locks(case: &mut Case) -> Result<[Lock; 2]> {
    let mut lock = |role| case.scheduler.pool.strongest_lock(case.disk.path(role));
    Ok([lock(Role::Db)?, lock(Role::Shm)?])
}

/// The last writer to close takes an unlocked main file to mean that it is alone. The bundled
/// SQLite also looks at `-shm`, which would hide a reader that has dropped its lock on the
/// main file, though the SQLite that its users have may not look.
pub fn clean_up_as_older_sqlite(case: &mut Case) -> Result<()> {
    let (setup, now) = (case.setup, case.state());
    let is_old = now.start.old_writer.unwrap_or(setup.contract.has(Fault::OldWriter));
    let is_last = now.writers.is_empty() && now.calls.is_empty();
    let has_both = now.files.has(Role::Wal) && now.files.has(Role::Shm);
    let can_tell = setup.has_helper && !setup.capabilities.shares_process;
    if is_old
        && is_last
        && has_both
        && can_tell
        && let [Lock::Unlocked, Lock::Shared | Lock::Exclusive] = locks(case)?
        && let Some(change) = case.disk.clean_up(&setup.halt)?
    {
        case.recorder.record(Observation::CleanedUp(Box::new(change)));
    }
    Ok(())
}

pub fn edit(case: &mut Case, step: FileStep) -> Result<()> {
    let change = match step {
        FileStep::Backup => back_up(case).ok_or("the database is unreadable"),
        _ if step.restores() => Ok(restore(case, step)?),
        _ if may_edit_sidecar(case, step)? => Ok(case.disk.edit_sidecar(step)?),
        _ => Err(permits::ATTACHED),
    };
    case.record_line(match change {
        Ok(change) => Observation::Edited(step, Box::new(change)),
        Err(reason) => Observation::Skipped(reason.into()),
    });
    Ok(())
}

fn may_edit_sidecar(case: &mut Case, step: FileStep) -> Result<bool> {
    if case.state().readers.is_empty() || !case.setup.has_helper {
        return Ok(case.state().readers.is_empty());
    }
    let locks = locks(case)?;
    Ok(permits::locks_allow(case.setup, case.state(), step, locks))
}

fn back_up(case: &mut Case) -> Option<FileChange> {
    let state = case.ledger.settled();
    case.backup = Some((case.disk.back_up(case.ledger.latest_image())?, state));
    case.recorder.record(Observation::BackedUp(state));
    Some(case.disk.observe(|_| false))
}

/// With no backup, the starting database comes back.
fn restore(case: &mut Case, step: FileStep) -> Result<FileChange> {
    let template = case.setup.template(&case.state().start)?;
    let (image, state) = case.backup.clone().unwrap_or_else(|| (template.image.clone(), 0));
    let (change, now) = (case.disk.restore(step, &image)?, case.recorder.now());
    case.ledger.begin_state(case.ledger.rows.states[state].clone(), Some(image), now);
    case.recorder.record(case.ledger.acknowledge(now));
    Ok(change)
}
