//! What readers did to the files in the database's folder.

use super::{FileChange, Observation, Observed, walk};
use crate::contract::Contract;
use staleproof_intercept::{Effect, Role};
use staleproof_model::{self as model, Request, Touch};

/// `file` is the database's name.
pub fn side_effects(
    observations: &[Observed],
    file: &str,
    contract: &Contract,
) -> Vec<model::Effect> {
    let (own_files, commits) = (&contract.own_files, contract.rules.commits);
    let mut found = Vec::new();
    let names = Role::FILES.map(|role| format!("{file}{}", role.suffix()));
    walk(observations, |now, at, what| {
        let Observation::Ran(caller, activity, change) = what else { return };
        if !caller.is_reader() {
            return;
        }
        let removed = activity.effects.iter().filter_map(|effect| match effect {
            Effect::Removed(path) => Some(path.file_name()?.to_string_lossy().into_owned()),
            _ => None,
        });
        let removed: Vec<_> = removed.collect();
        let ours = Role::FILES.into_iter().zip(&names).filter_map(|(role, name)| {
            let written = activity.effects.contains(&Effect::Wrote(role));
            Some((touch(change, role, written, removed.contains(name))?, role, name))
        });
        let created = change.created.iter().map(|name| (Touch::Created, Role::Other, name));
        let gone = removed
            .iter()
            .filter(|name| !names.contains(name))
            .map(|name| (Touch::Removed, Role::Other, name));
        // What a write or a start does to other files is part of the state.
        let operation = &now.calls[caller].operation;
        let is_start = now.start.first || (commits && operation.request() == Some(&Request::Open));
        let may_change_files = is_start || operation.named_write().is_some();
        let others = created
            .chain(gone)
            .filter(|(_, _, name)| !may_change_files && !is_own(name, own_files));
        found.extend(ours.chain(others).map(|(touch, role, name)| model::Effect {
            at,
            during: now.calls[caller].request().map_or_else(
                || if caller.is_background() { "background work" } else { "inspect" }.into(),
                Request::name,
            ),
            touch,
            file: name.clone(),
            is_sidecar: matches!(role, Role::Wal | Role::Shm),
            is_commit: role != Role::Other
                && (touch == Touch::Changed || role == Role::Journal || now.start.first),
            is_housekeeping: is_housekeeping(change, touch, role),
        }));
    });
    found
}

/// SQLite itself makes the journal and sidecars of a second database, and the super-journal of a
/// transaction that spans two.
fn is_own(name: &str, own_files: &[String]) -> bool {
    let is_sidecar =
        [Role::Wal, Role::Shm, Role::Journal].iter().any(|role| name.ends_with(role.suffix()));
    let is_super_journal = name
        .rsplit_once("-mj")
        .is_some_and(|(_, id)| id.len() == 9 && id.chars().all(|digit| digit.is_ascii_hexdigit()));
    is_sidecar || is_super_journal || own_files.iter().any(|ending| name.ends_with(ending))
}

fn touch(change: &FileChange, role: Role, written: bool, removed: bool) -> Option<Touch> {
    match (change.before.0[role as usize], change.after.0[role as usize]) {
        (Some(old), new) if new.map(|new| new.inode) != Some(old.inode) => Some(Touch::Removed),
        _ if removed => Some(Touch::Removed),
        (None, Some(_)) => Some(Touch::Created),
        (Some(old), Some(new)) if role != Role::Shm => {
            let written = (written || change.rewritten[role as usize]) && new.size > 0;
            (written || old.size != new.size).then_some(Touch::Changed)
        }
        _ => None,
    }
}

/// Whether it is what a checkpoint, a recovery or a last close does.
fn is_housekeeping(
    FileChange { before, after, .. }: &FileChange,
    touch: Touch,
    role: Role,
) -> bool {
    match (touch, role) {
        (Touch::Changed, Role::Db) => before.wal_holds_data() || before.has(Role::Journal),
        (Touch::Changed, Role::Wal) => after.size(role) < before.size(role),
        (Touch::Changed, Role::Journal)
        | (Touch::Removed, Role::Wal | Role::Shm | Role::Journal) => true,
        _ => false,
    }
}
