use super::{check, list, words};
use crate::evidence::{CaseState, Observed};
use crate::schedule::Caller;

fn after(observations: &[Observed]) -> CaseState {
    let mut now = CaseState::default();
    for observed in observations.iter() {
        now.advance(observed);
    }
    now
}

#[test]
fn only_a_peer_that_may_hold_a_lock_is_in_the_way() {
    let table = "
        WARM; COMMIT ==
        r1 scan: ... == w1
        r2 scan: ... == r1 w1
        w1 open exclusive == r1
        w2 open exclusive == r1 w1
        w1 open exclusive + busy ==
        w1 open exclusive; w1 close ==
        w1 open; w1 spill put a == r1
        w1 open; w1 spill put a + busy ==
        w1 open; w1 spill put a; w1 rollback ==
        w1 open; w1 spill put a; w1 kill ==
        # A lock kept after a call is the reader's fault. A task that sleeps on one is not idle.
        r1 open; r1 scan: [lock shm ==
        r1 open; r1 settle: [lock shm == w1
        r1 open; r1 settle: [lock shm; r1 settle: unlock shm] ==
        r1 open; r1 settle: [lock shm; r1 close ==";
    check(table, |observations| {
        let now = after(observations);
        words(
            [("r1", Caller::reader(1)), ("w1", Caller::writer(1))]
                .map(|(name, caller)| (name, now.is_contended(caller))),
        )
    });
}

#[test]
fn a_writer_is_needed_for_a_hot_journal_and_for_sidecars_in_a_read_only_folder() {
    let table = "
        w1 open; w1 kill == false
        start read-only-dir == true
        start read-only-dir; w1 open == false
        start read-only-dir; w1 open + -shm == true
        start read-only-dir; w1 open exclusive == true
        start read-only-dir; w1 open; r1 scan: ... == false
        start read-only-dir; w1 open; w1 commit put a: ... == true
        start read-only-dir; w1 open; w2 open; w2 kill == true
        start read-only-dir; w1 open; w2 open; w2 kill; w1 commit put a == false
        start read-only-dir; w2 open; w2 kill; w1 open == false
        start read-only-dir; w2 open; w1 open: ...; w2 kill; w1 resume == true
        start read-only-dir; w1 open; w2 open; w3 open: ...; w2 kill; w1 commit put a;
            w3 resume + busy == false
        start rollback-journal; w1 open; w1 kill == false
        start rollback-journal; w1 open; w1 spill put a + journal=512; w2 open == false
        start rollback-journal; w1 open; w1 spill put a + journal=512; w1 kill; w2 open == true
        start rollback-journal; w1 open; w1 spill put a + journal=512; w1 kill;
            w2 open + -journal; w2 spill put a + journal=512 == false";
    check(table, |observations| {
        let now = after(observations);
        now.needs_writer(&now.files).to_string()
    });
}

#[test]
fn a_reader_stands_as_its_replies_left_it() {
    let table = "
        r1 open == open
        r1 open + error == failed
        r1 open + watches == open watches
        r1 open; w1 open + watches == open
        WARM == open warm
        WARM; r1 scan + busy == open warm failed
        WARM; r1 scan: ... == open warm
        WARM; r1 close: ... == open warm closing
        WARM; r1 close == closed warm
        WARM; r1 close + error == warm failed
        WARM; r1 close; r1 open == open closed
        r1 open; r1 close; r1 open; r1 scan + crashes == failed
        r1 open; r1 scan + hangs; r2 open == over
        r1 open; r1 scan + stuck == open over";
    check(table, |observations| {
        let now = after(observations);
        let reader = now.reader(1);
        words([
            ("open", now.open_readers().contains(&1)),
            ("closed", reader.was_closed),
            ("warm", reader.warm),
            ("closing", now.is_closing(Caller::reader(1))),
            ("failed", reader.last_call_failed),
            ("watches", reader.watches),
            ("over", now.is_over),
        ])
    });
}

#[test]
fn a_call_is_overtaken_only_by_a_peer() {
    let table = "
        r1 inspect; r1 settle; r2 scan + skipped ==
        r1 scan: ...; r1 resume: ... == Reader(1) from 0
        r2 open; r1 scan: ...; CYCLE == Reader(1) from 1 overtaken
        w1 open; r1 scan: ...; w1 kill == Reader(1) from 1 overtaken
        r1 scan: ...; w1 open: ...; r1 resume: ... == Reader(1) from 0 overtaken, Writer(1) from 1 overtaken
        w1 open; w1 commit put a: ... == Writer(1) from 1 committing
        w1 open; w1 close: ... + wrote-db; w1 resume: ... + wrote-db == Writer(1) from 1 wrote";
    check(table, |observations| {
        let now = after(observations);
        let calls = now.calls.iter().map(|(caller, call)| {
            words([
                (&*format!("{:?} from {}", caller.process, call.step), true),
                ("overtaken", call.overtaken),
                ("wrote", call.wrote_main_file),
                ("committing", now.is_committing(*caller)),
            ])
        });
        list(calls, ", ")
    });
}

#[test]
fn doubt_lasts_until_a_commit_and_a_made_up_wal_until_it_is_opened() {
    let table = "
        w1 open; w1 commit put a: ...; w1 kill == doubt
        w1 open; w1 commit put a: ...; w1 kill + inert ==
        w1 open; w1 commit put a: ...; w1 kill; COMMIT ==
        files create-wal; r1 scan: stat wal, open db == untouched
        files create-wal; r1 scan: open wal ==
        files create-wal; files junk-wal ==";
    check(table, |observations| {
        let now = after(observations);
        words([("doubt", now.in_doubt), ("untouched", now.wal_is_untouched)])
    });
}
