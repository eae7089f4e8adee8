//! What a generated case is made of, and how likely each part is.

use super::{Dice, Profile};
use crate::schedule::{Edit, MANY_ROWS, Point, Start, Until, broad_read, values};
use staleproof_intercept::{Event, Op, Role};
use staleproof_model::{Read, ReadKind};

/// One or a few steps that belong together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Read,
    /// Open, commit, close: the way back to a database with no sidecars.
    Cycle,
    /// A whole write inside one read, mostly on a database with no sidecars.
    Race,
    /// A read inside a commit, and the same read after it.
    Peek,
    /// One read many times over, then a commit: some caches and pools act only on the Nth call.
    Burst,
    Commit,
    OpenWriter,
    CloseWriter,
    Checkpoint,
    Spill,
    Rollback,
    Vacuum,
    CloseReader,
    /// Closes everyone, since many readers never return to immutable mode by themselves.
    Calm,
    /// One of the scripts of the catalogue's entry with this index.
    Script(usize),
}

const WEIGHTS: [(Move, usize); 14] = [
    (Move::Race, 40),
    (Move::Read, 24),
    (Move::Cycle, 12),
    (Move::Peek, 8),
    (Move::Burst, 4),
    (Move::Commit, 14),
    (Move::OpenWriter, 3),
    (Move::CloseWriter, 8),
    (Move::Checkpoint, 8),
    (Move::Spill, 7),
    (Move::Rollback, 3),
    (Move::Vacuum, 2),
    (Move::CloseReader, 3),
    (Move::Calm, 4),
];
const SCRIPT_WEIGHT: usize = 5;

/// Swarm selection: each case does without about half of the moves, so that those that undo a
/// dangerous state are often absent. Each move appears as often as its weight says.
pub(super) fn swarm(profile: &Profile, dice: &mut Dice) -> Vec<Move> {
    let absent_writer = dice.pick(&[Some(Move::Commit), Some(Move::Cycle), None]);
    let mut moves = Vec::new();
    for (choice, weight) in WEIGHTS {
        let is_present = match choice {
            Move::Read | Move::Cycle | Move::Commit => Some(choice) != absent_writer,
            Move::Race | Move::Peek => dice.one_in(2) && profile.pauses,
            Move::Burst => dice.one_in(2) && profile.is_persistent,
            _ => dice.one_in(2),
        };
        if is_present {
            moves.extend(std::iter::repeat_n(choice, weight));
        }
    }
    moves
}

/// So many entries of the catalogue have scripts in this case.
pub(super) fn scripts(entries: usize) -> impl Iterator<Item = Move> {
    (0..entries).flat_map(|index| [Move::Script(index); SCRIPT_WEIGHT])
}

/// One page, several pages, overflow rows, no rows, and now and then more than any batch.
pub(super) fn size(dice: &mut Dice) -> Start {
    let sizes = [(1, 5), (3, 5), (12, 700), (12, 700), (24, 200), (3, 6000), (60, 40), (0, 5)];
    let (rows, width) = dice.pick(&sizes);
    if dice.one_in(70) { Start::sized(MANY_ROWS, 5) } else { Start::sized(rows, width) }
}

pub(super) const SHAPES: usize = 8;

pub(super) fn edits(shape: usize, start: &Start, dice: &mut Dice) -> Vec<Edit> {
    let old = values::id(dice.below(start.rows.max(1)));
    let many = dice.pick(&[1, 4, (12_000 / start.width).clamp(3, 60)]);
    match shape {
        0 => vec![Edit::put(old)],
        1 => vec![Edit::put(values::id(start.rows + dice.below(3)))],
        2 => vec![Edit::Rewrite],
        3 => vec![Edit::Delete(old)],
        4 => vec![Edit::Delete(old.clone()), Edit::put(old)],
        5 => vec![Edit::Grow(many)],
        6 => vec![Edit::Shrink(many)],
        _ => vec![Edit::Rewrite, Edit::Grow(many)],
    }
}

pub(super) fn read(kind: ReadKind, start: &Start, dice: &mut Dice) -> Read {
    if !dice.one_in(2) {
        return broad_read(kind);
    }
    let few = 1 + dice.below(3);
    match kind {
        ReadKind::Get => {
            let first = dice.below(start.rows + 1);
            Read::Get((first..first + few).map(values::id).collect())
        }
        ReadKind::Nearest => {
            Read::Nearest { vector: dice.pick(&values::QUERY_VECTORS).into(), k: few }
        }
        ReadKind::Own(verb) => {
            Read::Own(verb, (verb.0.generate)(start.rows, &mut |bound| dice.below(bound)))
        }
        _ => broad_read(kind),
    }
}

/// Where calls usually decide something, with how many occurrences are worth trying.
const READER_POINTS: [(Op, Role, usize); 10] = [
    (Op::Stat, Role::Wal, 3),
    (Op::Stat, Role::Shm, 2),
    (Op::Stat, Role::Db, 2),
    (Op::Open, Role::Db, 3),
    (Op::Read, Role::Db, 4),
    (Op::Read, Role::Db, 14),
    (Op::Read, Role::Db, 14),
    (Op::Lock, Role::Db, 2),
    (Op::Lock, Role::Shm, 4),
    (Op::Unlock, Role::Shm, 4),
];

const WRITER_POINTS: [(Op, Role, usize); 7] = [
    (Op::Write, Role::Db, 3),
    (Op::Write, Role::Db, 8),
    (Op::Write, Role::Wal, 8),
    (Op::Barrier, Role::Shm, 4),
    (Op::Unlock, Role::Shm, 3),
    (Op::Remove, Role::Wal, 1),
    (Op::Map, Role::Shm, 2),
];

pub(super) fn pause(of_reader: bool, start: &Start, dice: &mut Dice) -> Until {
    if start.rows >= MANY_ROWS && of_reader {
        let reach = dice.pick(&[24, 48, 64]);
        return Until::Any(1 + dice.below(reach) as u32);
    }
    if !dice.one_in(2) {
        let reach = dice.pick(&[4, 12, 24, 48]);
        return Until::Any(1 + dice.below(reach) as u32);
    }
    let (op, role, reach) = dice.pick(if of_reader { &READER_POINTS } else { &WRITER_POINTS });
    Until::Point(Point { event: Event { op, role }, occurrence: 1 + dice.below(reach) as u32 })
}

/// Half of the time, among the page reads.
pub(super) fn pause_in_race(start: &Start, dice: &mut Dice) -> Until {
    if dice.one_in(2) {
        return pause(true, start, dice);
    }
    let reach = if start.rows >= MANY_ROWS { 24 } else { dice.pick(&[6, 10]) };
    let event = Event { op: Op::Read, role: Role::Db };
    Until::Point(Point { event, occurrence: 1 + dice.below(reach) as u32 })
}

/// Half of the time, between the last write and the commit's becoming visible. A commit that
/// starts the WAL syncs its header first.
pub(super) fn pause_in_commit(start: &Start, dice: &mut Dice) -> Until {
    if dice.one_in(2) {
        return pause(false, start, dice);
    }
    let event = Event { op: Op::Sync, role: Role::Wal };
    Until::Point(Point { event, occurrence: 1 + dice.below(2) as u32 })
}
