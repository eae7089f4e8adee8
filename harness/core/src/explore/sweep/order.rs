//! Which points of a call the sweep tries, and in what order.

use super::scenes::Scene;
use crate::catalogue::Profile;
use crate::schedule::{Action, Point, WriterStep};
use staleproof_intercept::{Event, Op, Role};
use std::collections::BTreeMap;

/// How many of a call's most promising points the reads share out among themselves.
const STAGGERED: usize = 8;

/// Whether pausing before `points[index]` can show nothing that pausing one point earlier does not.
pub fn commutes(scene: &Scene, peer: &[Action], points: &[Point], index: usize) -> bool {
    let event = |back: usize| index.checked_sub(back).map(|index| points[index].event);
    let is = |back, op, role| event(back) == Some(Event { op, role });
    if let Action::Reader(..) = scene.call {
        // Between two page reads, a peer that writes only to the WAL changes neither page.
        let stays_in_wal = |action: &Action| {
            use WriterStep::{Commit, Open, Spill};
            matches!(
                action,
                Action::Writer(_, Open { exclusive: false } | Commit { .. } | Spill(_))
                    | Action::Resume(_)
            )
        };
        let leaves_main_file = !scene.start.rollback_journal && peer.iter().all(stays_in_wal);
        return leaves_main_file && is(0, Op::Read, Role::Db) && is(1, Op::Read, Role::Db);
    }
    // Nobody can tell that a writer has read, nor one more frame of an unfinished commit.
    let only_looked =
        event(1).is_some_and(|last| matches!(last.op, Op::Read | Op::Size | Op::Stat));
    only_looked || (0..3).all(|back| is(back, Op::Write, Role::Wal))
}

/// An order in which any prefix is well spread: each kind of operation takes its turn, and within
/// a kind the occurrences come by halving.
pub fn spread(points: impl Iterator<Item = Point>) -> Vec<Point> {
    let mut kinds: BTreeMap<Event, Vec<(Point, u32)>> = BTreeMap::new();
    for point in points {
        let alike = kinds.entry(point.event).or_default();
        alike.push((point, alike.len() as u32 + 1));
    }
    let mut ranked = Vec::new();
    for mut points in kinds.into_values() {
        points.sort_by_key(|(_, place)| place.reverse_bits());
        ranked.extend(points.into_iter().enumerate().map(|(turn, (point, _))| (turn, point)));
    }
    let delay = |event: Event| match (event.op, event.role) {
        (Op::Read | Op::Write | Op::Stat, _) | (Op::Sync, Role::Wal) => 0,
        _ => 2,
    };
    ranked.sort_by_key(|(turn, point)| (turn + delay(point.event), *turn));
    ranked.into_iter().map(|(_, point)| point).collect()
}

/// A reader's reads share most of their code, and so their races. Each read begins at another
/// point, so that a short sweep tries many points once and not a few points on every read.
pub fn stagger(profile: &Profile, call: &Action, points: &mut [Point]) {
    let Some(place) = profile.each_read(1).iter().position(|read| read == call) else { return };
    let window = points.len().min(STAGGERED);
    points[..window].rotate_left(window * place / profile.reads.len());
}
