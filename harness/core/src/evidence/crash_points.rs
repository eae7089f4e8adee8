//! The places in a call at which a crash leaves different files, and at which a second start can
//! overtake a first.

use super::Trace;
use super::write_windows::spread;
use crate::schedule::Point;
use staleproof_intercept::{Op, Role};

/// A write of more commits than this gets its first, middle and last.
const MAX_COMMITS_OF_WRITE: usize = 12;
/// Each step of a migration is other code, so more of them are tried.
const MAX_COMMITS_OF_START: usize = 48;
const MAX_OTHER_CHANGES: usize = 12;
const MAX_RACED_TRANSACTIONS: usize = 24;

/// Its numbers are indexes among the call's points.
#[derive(Clone, Copy)]
struct Commit {
    asked: usize,
    last_write: usize,
}

fn commits(trace: &Trace) -> Vec<Commit> {
    let writes = |index: &usize| {
        let event = trace.points[*index].event;
        event.op == Op::Write && matches!(event.role, Role::Db | Role::Wal)
    };
    let mut commits = Vec::new();
    for lock in trace.write_locks.iter().filter(|lock| lock.was_taken) {
        let end = lock.released.unwrap_or(usize::MAX).min(trace.points.len());
        commits.extend(
            (lock.asked..end)
                .rfind(writes)
                .map(|last_write| Commit { asked: lock.asked, last_write }),
        );
    }
    commits
}

/// Whether the call commits, or changes another file.
pub fn changes_files(trace: &Trace) -> bool {
    !commits(trace).is_empty() || !trace.other_changes.is_empty()
}

/// Those between one change and the next, in the order in which they come.
pub fn between_changes(trace: &Trace, is_start: bool) -> Vec<Point> {
    let commits = commits(trace);
    // A first start has made an empty file before its first commit.
    let follows_change = |place: usize| {
        place > 0
            || is_start
            || trace.other_changes.first().is_some_and(|(index, _)| *index <= commits[0].asked)
    };
    let asked =
        (0..commits.len()).filter(|place| follows_change(*place)).map(|place| commits[place].asked);
    let most = match commits.len() {
        _ if is_start => MAX_COMMITS_OF_START,
        ..=MAX_COMMITS_OF_WRITE => MAX_COMMITS_OF_WRITE,
        _ => 3,
    };
    let mut points = other_changes(trace);
    if points
        .first()
        .is_some_and(|(index, _)| commits.first().is_none_or(|first| *index <= first.asked))
    {
        points.remove(0);
    }
    points.extend(
        spread(asked.collect(), most).into_iter().map(|index| (index, trace.points[index])),
    );
    points.sort_by_key(|(index, _)| *index);
    points.into_iter().map(|(_, point)| point).collect()
}

/// Of a run of writes, the first and the last stand for all.
fn other_changes(trace: &Trace) -> Vec<(usize, Point)> {
    let all = &trace.other_changes;
    let is_write = |place: usize, index: usize| {
        all.get(place).is_some_and(|it| it.0 == index && it.1.event.op == Op::Write)
    };
    let is_inside_run = |place: usize| {
        place > 0 && (place - 1..=place + 1).all(|near| is_write(near, all[place].0))
    };
    let kept = (0..all.len()).filter(|place| !is_inside_run(*place));
    spread(kept.map(|place| all[place]).collect(), MAX_OTHER_CHANGES)
}

/// Before the last write of the last commit.
pub fn inside_commit(trace: &Trace) -> Option<Point> {
    Some(trace.points[commits(trace).last()?.last_write])
}

/// After what a start has read and before each transaction, and under the write lock in its first
/// and last commits. The journal mode may change on the way.
pub fn start_windows(trace: &Trace) -> Vec<Point> {
    let commits = commits(trace);
    let mut indexes = Vec::new();
    for commit in spread(commits.clone(), MAX_RACED_TRANSACTIONS) {
        indexes.extend(trace.read_ends.iter().rfind(|end| **end <= commit.asked));
    }
    indexes.extend(
        spread(commits, 3).into_iter().flat_map(|commit| [commit.asked, commit.last_write]),
    );
    // It may have looked whether the file exists.
    let opens = |point: &Point| (point.event.op, point.event.role) == (Op::Open, Role::Db);
    indexes.extend(trace.points.iter().position(opens));
    let mut points = Vec::new();
    for point in indexes.into_iter().filter_map(|index| trace.points.get(index)) {
        if !points.contains(point) {
            points.push(*point);
        }
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::story::observe;
    use crate::evidence::traces;
    use staleproof_intercept::Event;

    const READ: &str = "[lock shm, read db, unlock shm]";
    const COMMIT: &str = "[lock shm, {lock shm, write wal, write wal, unlock shm}, unlock shm]";

    fn trace(operations: &[&str]) -> Trace {
        traces(&observe(&format!("r1 open; r1 write a: {}", operations.join(", ")))).pop().unwrap()
    }

    fn names(points: Vec<Point>) -> Vec<String> {
        points.iter().map(Point::to_string).collect()
    }

    #[test]
    fn a_write_is_crashed_between_its_commits_and_inside_the_last() {
        assert!(between_changes(&trace(&[READ, COMMIT]), false).is_empty());
        let two = trace(&[READ, COMMIT, COMMIT]);
        assert_eq!(names(between_changes(&two, false)), ["lock shm #5"]);
        assert_eq!(names(between_changes(&two, true)), ["lock shm #3", "lock shm #5"]);
        assert_eq!(inside_commit(&two).unwrap().to_string(), "write wal #4");
    }

    #[test]
    fn a_thousand_commits_get_their_first_middle_and_last() {
        let points = between_changes(&trace(&[COMMIT; 1000]), false);
        assert_eq!(names(points), ["lock shm #4", "lock shm #1002", "lock shm #2000"]);
    }

    #[test]
    fn a_file_that_is_written_before_the_commit_has_points_of_its_own() {
        let mut upload = trace(&[COMMIT]);
        let change =
            |op, occurrence| (0, Point { event: Event { op, role: Role::Other }, occurrence });
        upload.other_changes.push(change(Op::Open, 1));
        upload.other_changes.extend((1..=9).map(|occurrence| change(Op::Write, occurrence)));
        assert_eq!(
            names(between_changes(&upload, false)),
            ["write other #1", "write other #9", "lock shm #2"]
        );
    }

    #[test]
    fn a_start_is_overtaken_after_its_check_at_its_lock_and_under_that() {
        assert_eq!(
            names(start_windows(&trace(&[READ, COMMIT]))),
            ["lock shm #2", "lock shm #3", "write wal #2"]
        );
    }
}
