//! What any writer does: commits of each shape, checkpoints, rollbacks and VACUUM.
//!
//! Most of them leave some usual cache key as it was: a size, a count, a counter or a sidecar.

use crate::catalogue::steps::{close, cycle, grow, open, rewrite};
use crate::catalogue::{Aim, Entry, Gap, Interruption, PausedCall, Profile, Reads, Script};
use crate::schedule::{Action, Checkpoint, Edit, SEVERAL_PAGES, WriterStep, values};

pub struct Commits;

impl Entry for Commits {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let commits = each_commit(profile);
        let keep = |step| profile.housekeeping(step);
        let mut live: Vec<_> = commits.iter().map(|commit| vec![commit.clone()]).collect();
        live.extend([
            profile.reuse_wal(),
            keep(WriterStep::Spill(vec![Edit::Rewrite, Edit::Grow(1)])),
            [keep(WriterStep::Rollback), profile.checkpoint(Checkpoint::Truncate), vec![grow()]]
                .concat(),
            [vec![shrink()], keep(WriterStep::Vacuum), keep(WriterStep::Close)].concat(),
            // A reader that has dropped its locks is left with sidecars that no longer exist.
            vec![close(), open(), grow()],
        ]);
        let mut quiet: Vec<_> = commits.into_iter().map(cycle).collect();
        // A reader may leave its quiet ways for good once it has met a writer, so that comes last.
        quiet.push(vec![open(), grow()]);
        let script = |changes| {
            Script::warm(profile, changes)
                .on(Reads::Each)
                .with_start(|start| start.writers_in_children = profile.in_process)
        };
        vec![script(live).after(vec![open(), rewrite()]), script(quiet)]
    }

    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        if !call.caller.is_reader() {
            return Vec::new();
        }
        let mut all = decisive(profile, call.writer_open);
        let checkpoint = |mode| profile.checkpoint(mode);
        if call.writer_open {
            all.extend([
                (vec![close()], Aim::Often),
                (checkpoint(Checkpoint::Truncate), Aim::Seldom),
                ([vec![rewrite()], checkpoint(Checkpoint::Passive)].concat(), Aim::Seldom),
                (profile.housekeeping(WriterStep::Spill(vec![Edit::Rewrite])), Aim::Seldom),
            ]);
        } else {
            all.extend([
                (vec![open()], Aim::Seldom),
                ([vec![open(), grow()], checkpoint(Checkpoint::Truncate)].concat(), Aim::Seldom),
                (
                    vec![open(), shrink(), Action::Writer(1, WriterStep::Vacuum), close()],
                    Aim::Seldom,
                ),
            ]);
        }
        all.into_iter().map(|(steps, aim)| call.resumed_after(steps, aim)).collect()
    }

    fn summary(&self, profile: &Profile) -> Option<&'static str> {
        profile.uses_wal.then_some("checkpoints")
    }
}

fn shrink() -> Action {
    Action::commit(1, vec![Edit::Shrink(8)])
}

fn each_commit(profile: &Profile) -> Vec<Action> {
    let mut commits = Vec::new();
    // Other workloads would make the same write of each.
    if profile.has_rows && !profile.is_append_only {
        let (first, last) = (values::id(0), values::id(SEVERAL_PAGES.rows - 1));
        commits.push(Action::commit(1, vec![Edit::put(&*first)]));
        commits.push(Action::commit(1, vec![Edit::Delete(last.clone()), Edit::put(last)]));
        commits.push(Action::commit(1, vec![Edit::Delete(first)]));
    }
    commits.push(grow());
    commits.extend(profile.named_writes());
    commits
}

/// For each kind of window, the commits that are likeliest to expose it.
fn decisive(profile: &Profile, writer_open: bool) -> Vec<(Vec<Action>, Aim)> {
    // Without rows, the commit of rows becomes a named write, which will do if it is the only one.
    let lists_named_writes = profile.has_rows || profile.writes.len() > 1;
    let mut gaps_for_wal = Vec::new();
    if profile.has_rows || !lists_named_writes {
        gaps_for_wal.push(Gap::BetweenSnapshots);
    }
    if !writer_open {
        gaps_for_wal.push(Gap::AroundSidecarLook);
    }
    // A change of size is the easier to notice, and the more damaging.
    let gaps_for_growth = vec![
        Gap::AmongUnlockedReads,
        Gap::AroundSidecarLook,
        Gap::AfterLook,
        Gap::WhileAttaching,
        Gap::InsideSnapshot,
    ];
    let mut all = vec![
        (into_wal(grow(), writer_open), Aim::Windows(gaps_for_wal)),
        (
            into_main_file(profile, rewrite(), writer_open),
            Aim::Windows(vec![Gap::AmongUnlockedReads]),
        ),
        (into_main_file(profile, grow(), writer_open), Aim::Windows(gaps_for_growth)),
    ];
    if lists_named_writes {
        for write in profile.named_writes() {
            all.push((vec![write], Aim::Windows(vec![Gap::BetweenSnapshots])));
        }
    }
    all
}

fn into_wal(commit: Action, writer_open: bool) -> Vec<Action> {
    if writer_open { vec![commit] } else { vec![open(), commit] }
}

/// The close moves the commit there, and the checkpoint does if the close cannot.
pub fn into_main_file(profile: &Profile, commit: Action, writer_open: bool) -> Vec<Action> {
    let mut steps = into_wal(commit, writer_open);
    steps.extend(profile.checkpoint(Checkpoint::Truncate));
    if profile.has_application {
        steps.push(Action::Writer(2, WriterStep::Close));
    }
    steps.push(close());
    steps
}
