//! Splits a call's trace into windows: the places where a peer can change what the call sees next.

use super::Trace;
use crate::catalogue::Gap;
use staleproof_intercept::{Event, Op, Role};
use std::ops::Range;

/// Of one kind in one call. Beyond it they are thinned out evenly.
const MAX_WINDOWS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// Of the point to pause at, in the trace.
    pub index: usize,
    pub gap: Gap,
}

/// A run of operations that gives the call one view of the files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Snapshot,
    Look(Role),
    UnlockedReads(Role),
}

/// A snapshot's range includes SQLite's attaching for it.
pub fn stages(trace: &Trace) -> Vec<(Stage, Range<usize>)> {
    let event = |index: usize| trace.points[index].event;
    let locks_main_file = |index: &usize| event(*index) == Event { op: Op::Lock, role: Role::Db };
    let (mut stages, mut next) = (Vec::<(Stage, Range<usize>)>::new(), 0);
    for snapshot in trace.snapshots.iter().map(Some).chain([None]) {
        let mut start = snapshot.map_or(trace.points.len(), |snapshot| snapshot.start.max(next));
        if snapshot.is_some() {
            start = (next..start).rev().find(locks_main_file).unwrap_or(start);
            start -= (next..start).rev().take_while(locks_main_file).count();
        }
        for index in next..start {
            let Event { op, role } = event(index);
            let stage = match op {
                Op::Read => Stage::UnlockedReads(role),
                Op::Open | Op::Stat | Op::Size => Stage::Look(role),
                Op::Map if role == Role::Db => Stage::UnlockedReads(role),
                _ => continue,
            };
            // A sidecar can vanish between two looks at it by name.
            let is_new_look = role != Role::Db && matches!(op, Op::Open | Op::Stat);
            match stages.last_mut() {
                Some((last, range)) if *last == stage && !is_new_look => range.end = index + 1,
                _ => stages.push((stage, index..index + 1)),
            }
        }
        if let Some(snapshot) = snapshot {
            stages.push((Stage::Snapshot, start..snapshot.end));
            next = snapshot.end;
        }
    }
    stages
}

pub fn windows(trace: &Trace) -> Vec<Window> {
    let stages = stages(trace);
    let mut found = Vec::new();
    let mut add = |index, gap| found.push(Window { index, gap });
    let is_sidecar = |stage| matches!(stage, Stage::Look(role) if role != Role::Db);
    let mut had_snapshot = false;
    for (place, (stage, range)) in stages.iter().enumerate() {
        match place.checked_sub(1).map(|previous| stages[previous].0) {
            None => {}
            Some(previous) if is_sidecar(previous) || is_sidecar(*stage) => {
                add(range.start, Gap::AroundSidecarLook)
            }
            Some(_) if had_snapshot && *stage == Stage::Snapshot => {
                add(range.start, Gap::BetweenSnapshots)
            }
            Some(_) => add(range.start, Gap::AfterLook),
        }
        had_snapshot |= *stage == Stage::Snapshot;
        if let Stage::UnlockedReads(_) = stage {
            let reads: Vec<_> =
                range.clone().filter(|index| trace.points[*index].event.op == Op::Read).collect();
            let mut chosen = vec![1, reads.len() / 2, reads.len().saturating_sub(1)];
            chosen.retain(|place| (1..reads.len()).contains(place));
            chosen.dedup();
            for place in chosen {
                add(reads[place], Gap::AmongUnlockedReads);
            }
        }
    }
    let first = |range: &Range<usize>, wanted: &dyn Fn(Event) -> bool| {
        range.clone().find(|index| wanted(trace.points[*index].event))
    };
    let mut attachments = stages.iter().filter(|(stage, _)| *stage == Stage::Snapshot);
    if let Some(index) = attachments.find_map(|(_, range)| {
        first(range, &|event| event == Event { op: Op::Open, role: Role::Wal })
    }) {
        add(index, Gap::WhileAttaching);
    }
    if let Some(index) =
        trace.snapshots.iter().rev().find_map(|range| first(range, &|event| event.op == Op::Read))
    {
        add(index, Gap::InsideSnapshot);
    }
    found.sort_by_key(|window| window.gap);
    found.chunk_by(|left, right| left.gap == right.gap).flat_map(thinned).collect()
}

fn thinned(all: &[Window]) -> impl Iterator<Item = Window> {
    let kept = all.len().min(MAX_WINDOWS);
    (0..kept).map(move |place| all[place * (all.len() - 1) / (kept - 1).max(1)])
}

/// Where a writer's call has left the files in a state that none of its others shows: a WAL with
/// no index, a commit that is written and not yet visible, a half-written main file, and the time
/// between two of its transactions.
pub fn writer_windows(trace: &Trace) -> Vec<usize> {
    let all = |op, role| -> Vec<_> {
        (0..trace.points.len())
            .filter(|index| trace.points[*index].event == Event { op, role })
            .collect()
    };
    let (frames, pages) = (all(Op::Write, Role::Wal), all(Op::Write, Role::Db));
    let mut found = Vec::new();
    found.extend(pages.get(pages.len().div_ceil(2)).or(pages.last()));
    found.extend(all(Op::Remove, Role::Wal).first());
    if !trace.files.has(Role::Wal) {
        found.extend(trace.points.iter().position(|point| point.event.role == Role::Shm));
    }
    let mut transactions = trace
        .snapshots
        .iter()
        .filter_map(|snapshot| {
            Some((frames.iter().rfind(|frame| snapshot.contains(frame))?, snapshot.end))
        })
        .peekable();
    while let Some((last_frame, end)) = transactions.next() {
        found.push(last_frame + 1);
        found.extend(transactions.peek().map(|_| end));
    }
    found.retain(|index| *index < trace.points.len());
    found.truncate(MAX_WINDOWS);
    found
}
