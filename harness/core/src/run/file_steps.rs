//! Steps that edit the files behind the processes' backs.

use super::disk::Disk;
use super::ledger::Ledger;
use super::pool::ProcessPool;
use crate::contract::Fault;
use crate::error::Result;
use crate::evidence::{CaseState, Observation};
use crate::image::Image;
use crate::schedule::FileStep;
use crate::setup::Setup;
use staleproof_intercept::{Lock, Role};
use staleproof_model::{StateId, Tick};

pub struct FileEditor {
    /// What a restore brings back: the last backup, or else the starting database.
    backup: (Image, StateId),
}

impl FileEditor {
    pub fn new(start: Image) -> Self {
        FileEditor { backup: (start, 0) }
    }

    /// Returns what to record.
    pub fn edit(
        &mut self,
        step: FileStep,
        disk: &mut Disk,
        ledger: &mut Ledger,
        now: Tick,
    ) -> Result<Vec<Observation>> {
        let edited = |change| Observation::Edited(step, Box::new(change));
        Ok(match step {
            FileStep::Backup => {
                let Some(image) = disk.back_up(ledger.latest_image()) else {
                    return Ok(vec![Observation::Skipped("the database is unreadable".into())]);
                };
                self.backup = (image, ledger.settled());
                vec![Observation::BackedUp(ledger.settled()), edited(disk.observe(|_| false))]
            }
            _ if step.restores() => {
                let (image, state) = self.backup.clone();
                let change = disk.restore(step, &image)?;
                vec![ledger.restore(state, image, now), edited(change)]
            }
            _ => vec![edited(disk.edit_sidecar(step)?)],
        })
    }
}

/// On the main file and on the index.
pub fn locks(disk: &Disk, pool: &mut ProcessPool) -> Result<[Lock; 2]> {
    Ok([pool.strongest_lock(disk.path(Role::Db))?, pool.strongest_lock(disk.path(Role::Shm))?])
}

/// The last writer to close takes an unlocked main file to mean that it is alone. The bundled
/// SQLite also looks at `-shm`, which would hide a reader that has dropped its lock on the
/// main file, though the SQLite that its users have may not look.
pub fn clean_up_as_older_sqlite(
    setup: &Setup,
    state: &CaseState,
    disk: &mut Disk,
    pool: &mut ProcessPool,
) -> Result<Option<Observation>> {
    let is_old = state.start.old_writer.unwrap_or(setup.contract.has(Fault::OldWriter));
    let is_last = state.writers.is_empty() && state.calls.is_empty();
    let has_both = state.files.has(Role::Wal) && state.files.has(Role::Shm);
    let can_tell = setup.has_helper && !setup.capabilities.shares_process;
    if is_old
        && is_last
        && has_both
        && can_tell
        && let [Lock::Unlocked, Lock::Shared | Lock::Exclusive] = locks(disk, pool)?
    {
        return Ok(disk
            .clean_up(&setup.halt)?
            .map(|change| Observation::CleanedUp(Box::new(change))));
    }
    Ok(None)
}
