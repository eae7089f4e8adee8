//! Steps that edit the files behind the processes' backs.

use super::disk::Disk;
use super::ledger::Ledger;
use super::pool::ProcessPool;
use crate::Fault;
use crate::catalogue::{Attachment, Conditions, Effect, FileEdit};
use crate::error::Result;
use crate::evidence::{CaseState, Observation};
use crate::image::Image;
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
        edit: &FileEdit,
        disk: &mut Disk,
        ledger: &mut Ledger,
        now: Tick,
    ) -> Result<Vec<Observation>> {
        let edited = |change| Observation::Edited(edit.step, Box::new(change));
        Ok(match edit.effect {
            Effect::Edit(role, change) => vec![edited(disk.edit(role, change)?)],
            Effect::BackUp => {
                let Some(image) = disk.back_up(ledger.latest_image()) else {
                    return Ok(vec![Observation::Skipped("the database is unreadable".into())]);
                };
                self.backup = (image, ledger.settled());
                vec![Observation::BackedUp(ledger.settled()), edited(disk.observe(|_| false))]
            }
            Effect::Restore(put) => {
                let (image, state) = self.backup.clone();
                let change = disk.restore(&image, put)?;
                vec![ledger.restore(state, image, now), edited(change)]
            }
        })
    }
}

/// What decides whether `edit` is legal.
pub fn conditions(
    edit: &FileEdit,
    state: &CaseState,
    disk: &Disk,
    pool: &mut ProcessPool,
) -> Result<Conditions> {
    Ok(Conditions {
        files: state.files,
        rollback_journal: state.start.rollback_journal,
        attachment: match edit.effect {
            Effect::Edit(..) => attachment(state, disk, pool)?,
            _ => Attachment::default(),
        },
        writer_is_open: !state.writers.is_empty(),
        writer_is_paused: state.a_writer_is_in_a_call(),
        call_is_paused: !state.calls.is_empty(),
        in_doubt: state.in_doubt,
        wal_is_untouched: state.wal_is_untouched,
    })
}

fn attachment(state: &CaseState, disk: &Disk, pool: &mut ProcessPool) -> Result<Attachment> {
    if !state.writers.is_empty() || state.a_writer_is_in_a_call() {
        return Ok(Attachment::Somebody);
    }
    if state.readers.is_empty() {
        return Ok(Attachment::Nobody);
    }
    if !pool.setup.has_helper {
        return Ok(Attachment::Somebody);
    }
    let is_idle = state.calls.is_empty() && !state.files.has(Role::Shm) && pool.setup.pauses;
    Ok(match locks(disk, pool)? {
        [Lock::Unlocked, Lock::Unlocked] => Attachment::Nobody,
        [Lock::Shared, Lock::Unlocked] if is_idle => Attachment::ImmutableReaders,
        _ => Attachment::Somebody,
    })
}

/// On the main file and on the index.
fn locks(disk: &Disk, pool: &mut ProcessPool) -> Result<[Lock; 2]> {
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
