//! An outcome is the reason, then the operations, each after the index of its step.

use super::{check, list};
use crate::Fault;
use crate::evidence::{Failure, Observed, diagnose};
use crate::schedule::CallPoint;
use staleproof_model::{Kind, Touch};

fn failure(kind: Kind) -> Failure {
    Failure { kind, at: 0, touch: None, faults: Default::default() }
}

/// Of a failure in the last line.
fn told(observations: &[Observed], failure: Failure, is_persistent: bool) -> String {
    let failure = Failure { at: observations.last().unwrap().at, ..failure };
    let found = diagnose(observations, &failure, is_persistent);
    let call_points = [("at", found.at), ("after", found.before), ("from", found.origin)];
    let place = |(word, call_point): (_, Option<CallPoint>)| {
        call_point.map(|it| format!("{word} {} {}", it.step, it.point))
    };
    list(
        found
            .why
            .map(|why| format!("{why:?}"))
            .into_iter()
            .chain(call_points.into_iter().filter_map(place)),
        " ",
    )
}

#[track_caller]
fn check_kind(kind: Kind, table: &str) {
    check(table, |observations| told(observations, failure(kind), true));
}

#[test]
fn a_cached_answer_is_explained_by_how_it_was_loaded_and_checked() {
    check_kind(Kind::Stale, "
        r1 scan: LOAD; COMMIT; r1 scan == CacheUnchecked at 0 read db #3 from 0 read db #3
        r1 scan: LOAD, [lock shm, unlock shm]; COMMIT; r1 scan
            == CacheUnchecked at 0 read db #3 from 0 read db #3
        r2 scan: LOAD; COMMIT; r1 scan ==
        r1 scan: LOAD; COMMIT; r1 scan: stat db, size db == CacheOnFileTimes at 3 stat db #1 from 0 read db #3
        r1 scan: LOAD; COMMIT; r1 scan: size db == CacheBadlyChecked at 3 size db #1 from 0 read db #3
        r1 scan: LOAD; COMMIT; r1 scan: stat db, [lock shm, unlock shm]
            == CacheBadlyChecked at 3 lock shm #1 from 0 read db #3
        r1 scan: LOAD; COMMIT; r1 scan: open db, read db, close db
            == CacheBadlyChecked at 3 open db #1 from 0 read db #3
        r1 scan: LOAD; COMMIT; r1 scan: SNAPSHOT == CacheBadlyChecked at 3 lock shm #1 from 0 read db #3
        r1 scan: LOAD; COMMIT; r1 settle: stat wal; r1 scan == CacheOnFileTimes at 3 stat wal #1 from 0 read db #3
        r1 settle: stat wal; r1 settle: LOAD; COMMIT; r1 count: stat db; r1 scan
            == CacheUnchecked at 1 read db #3 from 1 read db #3
        r1 scan: LOAD ...; COMMIT; r1 resume: stat db; r1 scan == LateFill at 0 stat db #1 from 0 read db #3
        # Another read may have a cache of its own.
        r1 scan: LOAD; r1 count: SNAPSHOT, SNAPSHOT; COMMIT; r1 scan
            == CacheUnchecked at 0 read db #3 from 0 read db #3
        r1 open: LOAD; r1 scan; COMMIT; r1 scan == CacheUnchecked at 0 read db #3 from 0 read db #3");
    check_kind(Kind::Uncommitted, "r1 scan: LOAD; COMMIT; r1 scan ==");
    check_kind(
        Kind::Error,
        "
        r1 scan: LOAD; COMMIT; r1 scan + error ==
        r1 scan: LOAD; COMMIT; r1 scan + crashes ==",
    );
}

#[test]
fn a_fault_that_the_failure_needs_points_to_its_reason() {
    let stat = "r1 scan: LOAD; COMMIT; r1 scan: stat db, [lock shm, unlock shm]";
    let on_times = "CacheOnFileTimes at 3 stat db #1 from 0 read db #3";
    for (fault, due) in
        [(Fault::FrozenStat, on_times), (Fault::CoarseStat, on_times), (Fault::OddPaths, "OddPath")]
    {
        check(&format!("{stat} == {due}"), |observations| {
            told(observations, Failure { faults: [fault].into(), ..failure(Kind::Stale) }, true)
        });
    }
}

#[test]
fn reads_with_no_lock_are_put_down_to_the_connection_or_to_its_check() {
    check_kind(Kind::Stale, "
        r1 scan: open db, read db, read db; COMMIT; r1 scan == Unlocked at 0 open db #1 from 0 open db #1
        r1 scan: open db, map db, close db; COMMIT; r1 scan == Unlocked at 0 open db #1 from 0 open db #1
        r1 scan: open db, read db; COMMIT; r1 scan: size db, stat wal == WeakCheck at 3 stat wal #1 from 0 open db #1
        COMMIT; r1 scan: stat wal, open db, read db == Unlocked at 2 open db #1 from 2 open db #1
        COMMIT; r1 scan: open db, read db, lock db == Unlocked at 2 open db #1 from 2 open db #1
        r1 scan: open db, read db, stat db ...; COMMIT; r1 resume: stat wal
            == RacingCheck at 0 stat wal #1 after 0 stat db #1 from 0 open db #1
        r1 scan: LOAD, close db; COMMIT; r1 scan: open db, read db, read db, close db
            == Unlocked at 3 open db #1 from 3 open db #1
        COMMIT; r1 scan: stat db ==");
    check_kind(
        Kind::Torn,
        "
        r1 scan: stat db, open db, read db ...; CYCLE; r1 resume: read db, stat db
            == Unlocked at 0 open db #1 after 0 read db #2 from 0 open db #1",
    );
    check_kind(
        Kind::Error,
        "
        r1 scan: open db, read db + error == Unlocked at 0 open db #1 from 0 open db #1
        r1 scan: lock db, open db, read db + crashes == Unlocked at 0 open db #1 from 0 open db #1
        r1 scan: open db, read db, lock db + error ==
        r1 scan: open db, read db + busy ==",
    );
}

#[test]
fn a_pause_explains_only_if_a_snapshot_or_a_look_lies_on_each_side() {
    check_kind(Kind::Torn, "
        r1 scan: LOAD ...; COMMIT; r1 resume: SNAPSHOT == TwoSnapshots at 0 lock shm #2 after 0 unlock shm #1
        r1 scan: LOAD ...; COMMIT; r1 resume: [lock shm, unlock shm]
            == TwoSnapshots at 0 lock shm #2 after 0 unlock shm #1
        r1 scan: open db, [lock shm, read db ...; COMMIT; r1 resume: read db, unlock shm] == at 0 read db #2");
    check_kind(Kind::Stale, "
        r1 scan: LOAD ...; COMMIT; r1 resume: SNAPSHOT == TwoSnapshots at 0 lock shm #2 after 0 unlock shm #1
        r1 scan: LOAD ...; COMMIT; r1 resume: [lock shm, unlock shm] == at 0 lock shm #2");
    check_kind(Kind::Error, "
        r1 scan: stat wal ...; w1 open; r1 resume: stat shm + busy == RacingProbes at 0 stat shm #1 after 0 stat wal #1
        r1 scan: stat wal ...; w1 open; r1 resume: stat db + busy == at 0 stat db #1
        r1 scan: stat wal ...; w1 open; r1 resume: stat shm, read db + busy == at 0 stat shm #1
        r1 scan: stat db ...; r1 count: LOAD; r1 resume: size db + error == SharedBetweenCalls at 0 size db #1
        r1 scan: stat db ...; r1 count: LOAD; r1 resume + error == SharedBetweenCalls at 1 unlock shm #1
        r1 scan: stat db ...; r2 count: LOAD; r1 resume: size db + error == at 0 size db #1");
}

#[test]
fn what_a_reader_holds_or_lost_earlier_explains_a_later_answer() {
    check_kind(Kind::Stale, "
        r1 scan: open db, [lock shm, read db; COMMIT; r1 scan == HeldSnapshot at 0 lock shm #1 from 0 open db #1
        r1 scan: open db ...; r1 resume: stat db, [lock shm, unlock db]; COMMIT; r1 scan
            == HeldSnapshot at 0 lock shm #1 from 0 open db #1
        r1 scan: open db, [lock shm; COMMIT; r1 scan: unlock shm], close db
            == HeldSnapshot at 0 lock shm #1 from 0 open db #1
        r1 scan: open db, [lock db; COMMIT; r1 scan ==
        r1 scan: open db, [lock shm, close db; COMMIT; r1 scan ==
        r1 scan: open db, [lock shm; r1 open; COMMIT; r1 scan ==
        r1 scan: open db, [lock shm; COMMIT; r1 scan: unlock shm], [lock shm, unlock shm] ==
        r1 scan: ...; r1 fail: stat wal; r1 scan == SwallowedError at 0 stat wal #1
        r1 scan: open db, read db, lock db, lock db ... + refused; r1 resume == SwallowedError at 0 lock db #2
        r1 scan: lock db, [lock shm, unlock shm] + refused ==
        r1 scan: open db, lock db, read db + refused == Unlocked at 0 open db #1 from 0 open db #1
        r1 scan: ATTACH; files restore; w1 open; r1 scan == MissedReplacement at 0 open db #1
        COMMIT; r1 scan: ATTACH; files restore; r1 scan == MissedReplacement at 2 open db #1
        r1 open; files restore; r1 open; r1 scan ==
        COMMIT; r1 scan: ATTACH, open db, close db, close journal; w1 close; w1 open; r1 scan: close shm
            == DroppedLocks at 2 close db #1
        COMMIT; r1 scan: ATTACH; files garble-shm; r1 scan == DroppedLocks
        COMMIT; r1 scan: ATTACH; files remove-wal; r1 scan == DroppedLocks
        COMMIT; r1 scan: open db, open wal; w1 close; r1 scan ==
        COMMIT; r1 scan: open wal, lock shm, close wal, close db; w1 close; r1 scan ==
        COMMIT; r1 scan: open wal, lock shm; w1 commit put a; r1 scan + -wal ==
        r1 scan: open wal, lock shm; w1 open + inert; r1 scan ==");
    check_kind(
        Kind::Error,
        "
        r1 scan: open db, [lock shm; r1 scan + error ==
        r1 scan: lock db + refused error ==
        r1 open: open db; files restore; r1 scan + error == MissedReplacement at 0 open db #1
        r1 open: open db; files restore; r1 scan + busy ==",
    );
    check_kind(Kind::Obstruction, "
        r1 scan: open db, [lock shm; r2 scan; w1 open: open db, [lock shm; w1 checkpoint truncate + busy
            == HeldSnapshot at 0 lock shm #1 from 0 open db #1");
}

#[test]
fn a_command_keeps_nothing_from_call_to_call_but_may_have_a_cache_on_disk() {
    let table = "
        r1 scan: open db, [lock shm; COMMIT; r1 scan ==
        r1 scan: open db; files restore; r1 scan == MissedReplacement";
    check(table, |observations| told(observations, failure(Kind::Stale), false));
}

#[test]
fn a_write_is_put_down_to_the_connection_only_if_sqlite_made_it() {
    check_kind(
        Kind::SideEffect,
        "
        r1 open: open db; r1 close: lock db, write shm, write db == Writable at 0 open db #1
        r1 scan: open db, write shm, truncate wal == EditsFiles at 0 truncate wal #1
        r1 scan: lock db, remove wal == EditsFiles at 0 remove wal #1",
    );
    check(
        "r1 scan: open db, stat wal, open wal == CreatesFiles at 0 open wal #1",
        |observations| {
            told(
                observations,
                Failure { touch: Some(Touch::Created), ..failure(Kind::SideEffect) },
                true,
            )
        },
    );
    check_kind(
        Kind::Contract,
        "
        r1 open: open db; r1 write: write wal == Writable at 0 open db #1
        r1 reuse: stat db, open db == Reopens at 0 stat db #1",
    );
}

#[test]
fn a_broken_invariant_is_a_split_write_only_if_another_commit_follows() {
    let commit = "[lock shm, write wal, write shm, read wal, unlock shm]";
    check_kind(Kind::Invariant, &format!("
        COMMIT; w1 write x: {commit}, {commit} + breaks == SplitWrite at 2 write wal #2 after 2 write wal #1
        w1 write x: {commit}, {commit}, {commit} + commits breaks
            == SplitWrite at 0 write wal #3 after 0 write wal #2
        w1 write x: {commit}, {commit} + commits breaks ==
        w1 write x: {commit} + breaks =="));
}
