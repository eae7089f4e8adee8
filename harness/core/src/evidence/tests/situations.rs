use super::{check, list, words};
use crate::Fault;
use crate::contract::Contract;
use crate::evidence::{Observed, Situation, circumstances, situations};
use strum::VariantArray;

/// Leaves out the cold read with which nearly every story begins.
fn reached(observations: &[Observed]) -> String {
    let found = situations(observations).into_iter().filter(|it| *it != Situation::ColdClean);
    list(found.map(|situation| format!("{situation:?}")), " ")
}

#[test]
fn a_read_is_cold_until_the_reader_has_answered() {
    let table = "
        r1 open == ColdClean
        r1 close ==
        w1 open; r1 scan ==
        COMMIT; r1 scan == ColdLive
        w1 open; r1 scan; w1 close; r1 scan ==
        files create-wal; r1 scan == LoneEmptyWal
        files junk-wal; r1 scan == LoneFullWal AfterJunk
        files create-shm; r1 scan == LoneShm
        start rollback-journal; r1 scan ==
        start read-only-dir; r1 scan == ColdClean ReadOnlyClean
        start read-only-dir; w1 open; r1 scan ==
        start path space; r1 scan == ColdClean OddPath";
    check(table, |observations| {
        list(situations(observations).iter().map(|it| format!("{it:?}")), " ")
    });
}

#[test]
fn a_read_comes_after_what_happened_since_the_last_answer() {
    let table = "
        WARM; COMMIT; r1 scan == AfterWalCommit
        WARM; COMMIT; r1 close; r1 open == ColdLive
        WARM; COMMIT; w1 commit put a + inert; r1 scan == AfterWalCommit AfterWalReuse
        WARM; w1 open; w1 commit put a + inert; r1 scan ==
        WARM; CYCLE; r1 scan == AfterWriteCycle
        WARM; COMMIT; w1 close + inert; r1 scan == AfterWalCommit
        WARM; COMMIT; w1 checkpoint full; r1 scan ==
        WARM; w1 open; w1 close; r1 scan ==
        WARM; r1 write x + commits wal=4120 shm=1; r1 scan == AfterWalCommit
        CYCLE; WARM; r1 scan ==
        WARM; CYCLE; r2 scan; r1 scan == AfterWriteCycle
        WARM; w1 open; w1 rollback; w1 vacuum; r1 scan == AfterRollback AfterVacuum
        WARM; stat freeze; w1 open; r1 scan ==
        WARM; stat freeze; CYCLE; r1 scan == AfterWriteCycle FrozenCycle
        WARM; stat coarsen; w1 open; r1 scan ==
        WARM; stat coarsen; CYCLE; r1 scan == AfterWriteCycle CoarseCycle
        WARM; files restore; r1 scan == AfterRestore
        WARM; files create-wal; files remove-wal; r1 scan ==
        w1 open; files garble-shm; r1 open == AfterGarble
        w1 open; w1 kill; r1 open == AfterKill
        w1 open; w1 kill; r2 close; r1 open == AfterKill
        w1 open; w1 commit put a: ...; w1 kill; r1 open == AfterKill InDoubt
        w1 open exclusive; r1 open == Exclusive
        w1 open; w1 spill put a + inert; r1 open == DuringSpill
        start rollback-journal; w1 open; w1 spill put a + journal=512; r1 open == JournalSpill
        start rollback-journal; w1 open; w1 spill put a + journal=512; w1 kill; r1 open
            == AfterKill HotJournal";
    check(table, reached);
}

#[test]
fn a_pause_puts_one_side_inside_the_other() {
    let table = "
        r1 scan: ...; w1 open; r1 resume == OpenInside
        w1 open; r1 scan: ...; w1 commit put a; r1 resume == CommitInside
        w1 open; r1 scan: ...; w1 close; r1 resume == CloseInside
        w1 open; r1 scan: ...; w1 checkpoint full; r1 resume == CheckpointInside RewriteInsideImmutable
        w1 open; r1 scan: lock shm ...; w1 checkpoint full; r1 resume == CheckpointInside
        w1 open; r1 scan: lock shm; r1 scan: lock db ...; w1 checkpoint full; r1 resume
            == CheckpointInside RewriteInsideImmutable
        w1 open; r1 scan until stat wal #1: ...; w1 checkpoint full + db=12288; r1 resume
            == CheckpointInside GrowthInside
        w1 open; r1 scan: ...; w1 commit rewrite; r1 resume == CommitInside
        start rows 2100; w1 open; r1 scan: ...; w1 commit put a; r1 resume == CommitInside
        start rows 2100; w1 open; r1 scan: ...; w1 commit rewrite; r1 resume
            == CommitInside LargeRewriteInside
        w1 open: ...; r1 scan == InsideOpen
        w1 open; w1 commit put a: ...; r1 scan == InsideCommit
        w1 open; w1 checkpoint full: ...; r1 scan ==
        w1 open; w1 checkpoint full: ... + wrote-db; r1 scan == InsideCheckpoint
        w1 open; w1 close: ... + wrote-db; r1 scan == InsideClose";
    check(table, reached);
}

#[test]
fn a_situation_is_expected_only_where_it_can_arise() {
    use Situation::*;
    let possible = |faults: &[Fault], pauses, uses_wal| -> Vec<_> {
        let contract = Contract::default().faults(faults.iter().copied());
        Situation::VARIANTS
            .iter()
            .copied()
            .filter(|it| it.applies(&contract, pauses, uses_wal))
            .collect()
    };
    let added = |faults, pauses| {
        let mut all = possible(faults, pauses, true);
        all.retain(|situation| !possible(&[], pauses, true).contains(situation));
        all
    };
    assert_eq!(
        possible(&[], false, false),
        [AfterWriteCycle, AfterRollback, AfterVacuum, JournalSpill]
    );
    assert!(possible(&[Fault::Kill], false, false).contains(&HotJournal));
    assert!(possible(&[], true, true).contains(&CheckpointInside));
    assert_eq!(added(&[Fault::Kill], false), [AfterKill]);
    assert_eq!(added(&[Fault::Kill], true), [AfterKill, InDoubt]);
    assert_eq!(added(&[Fault::Overwrite], true), [AfterRestore]);
    assert_eq!(added(&[Fault::RollbackJournal], true), [JournalSpill]);
}

#[test]
fn an_earlier_change_reaches_only_a_reader_that_remembers() {
    let table = "
        WARM; COMMIT; r1 scan == in-wal / in-wal
        WARM; CYCLE; r1 scan; r1 scan == rewritten /
        WARM; CYCLE; r1 close; r1 open == /
        WARM; files restore; r1 scan == rewritten restored /
        r1 open; r1 scan: ...; CYCLE; r1 resume == rewritten / rewritten";
    check(table, |observations| {
        let last = [true, false].map(|is_persistent| {
            let (_, it) = circumstances(observations, is_persistent).pop_last().unwrap();
            words([
                ("in-wal", it.wal_held_data),
                ("rewritten", it.main_file_rewritten),
                ("restored", it.restored),
            ])
        });
        last.join(" / ").trim().into()
    });
}
