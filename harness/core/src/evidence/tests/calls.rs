use super::{check, list, words};
use crate::evidence::{Observed, Visibility, blocked_writes, calls};

/// Of the last call to return.
fn excuses(observations: &[Observed], visibility: Visibility) -> String {
    let found = calls(observations, visibility).pop().unwrap().excuses;
    words([
        ("lone", found.lone_sidecar),
        ("refused", found.lock_refused),
        ("unseen", found.unseen_contention),
        ("peer", found.peer_step),
        ("file", found.file_step),
        ("needs-writer", found.needs_writer),
        ("cut", found.wal_cut),
        ("failed", found.made_to_fail),
    ])
}

#[test]
fn a_witness_counts_only_inside_the_call_and_never_at_the_end() {
    let table = "
        w1 open exclusive; r1 scan: lock db ==
        w1 open exclusive; r1 scan: lock db ... + refused; r1 resume == refused
        w1 open exclusive; r1 scan: lock db + refused final ==
        r1 scan: ...; r1 fail: read db ...; r1 resume == failed
        r1 scan: ...; files junk-wal; files remove-wal; r1 resume == file
        files create-wal; r1 scan + -wal == lone
        r1 scan + shm=0 == lone
        r1 scan: ...; w1 open: ... + wal=0; w1 resume; r1 resume == peer
        COMMIT; r1 scan: ...; w1 commit put a; r1 resume == peer
        COMMIT; r1 scan: ...; w1 checkpoint truncate; w1 commit put a; r1 resume == peer cut
        COMMIT; r1 scan + wal=0 ==";
    check(table, |observations| excuses(observations, Visibility::Operations));
}

#[test]
fn a_repair_excuses_only_a_call_that_met_the_need_for_it() {
    let table = "
        r1 scan: open wal + denied ==
        start read-only-dir; r1 scan: open wal, stat db + denied == needs-writer
        start read-only-dir; r1 scan: stat wal, open db + denied ==
        start read-only-dir; r1 scan: open wal, open shm ==
        start read-only-dir; r1 open + denied; r1 scan: map shm, map shm == needs-writer
        start read-only-dir; r1 open + denied; w1 open; w1 close; r1 scan: map shm == needs-writer
        start read-only-dir; r1 open + denied; r1 close; r1 open; r1 scan: map shm ==
        start rollback-journal; w1 open; w1 spill put a + journal=512; w1 kill;
            r1 scan: stat journal, open journal, read db == needs-writer
        start rollback-journal; w1 open; w1 spill put a + journal=512; w1 kill; r1 scan: read db ==
        # A journal that vanishes between two of SQLite's checks looks hot.
        start rollback-journal; w1 open; w1 spill put a + journal=512; r1 scan: stat journal ...;
            w1 rollback + -journal; w1 close; r1 resume == peer needs-writer
        start rollback-journal; w1 open; w1 spill put a + journal=512; r1 scan: stat journal ...;
            w2 open; r1 resume == peer
        start rollback-journal; w1 open; r1 scan: stat journal ...; w1 spill put a + journal=512;
            w1 rollback + -journal; r1 resume == peer";
    check(table, |observations| excuses(observations, Visibility::Operations));
}

#[test]
fn an_unseen_reader_has_the_benefit_of_the_doubt() {
    let table = "
        w1 open; r1 scan ==
        w1 open exclusive; r1 scan == unseen
        start read-only-dir; r1 scan == needs-writer";
    check(table, |observations| excuses(observations, Visibility::RepliesOnly));
}

#[test]
fn an_idle_reader_does_not_explain_a_blocked_writer() {
    let table = "
        WARM; w1 open + busy == 3 writes unexplained
        w1 open; w1 commit put a + busy == 2 writes unexplained
        COMMIT; w1 checkpoint truncate + busy == 3 a checkpoint unexplained
        COMMIT; r1 scan: ...; w1 checkpoint truncate + busy == 4 a checkpoint
        w1 open: ...; r1 open; w1 resume + busy == 3 writes
        w1 open exclusive; w1 commit put a + busy == 2 writes
        w1 open exclusive + busy; w1 open; w1 checkpoint passive + busy ==";
    check(table, |observations| {
        let blocked = blocked_writes(observations).into_iter().map(|(at, step, explained)| {
            words([(&*format!("{at} {step}"), true), ("unexplained", !explained)])
        });
        list(blocked, ", ")
    });
}
