use super::{check, list, words};
use crate::evidence::{Line, lines};
use staleproof_intercept::Role;

#[test]
fn a_line_shows_one_part_of_a_call_with_what_came_of_it() {
    let table = "
        r1 scan: ...; r1 resume + yields; r1 resume == First / Middle waits for a lock / Last
        r1 scan until stat wal #2 == Whole never reached stat wal #2
        r1 scan: ...; r1 fail: read wal == First / Last read wal failed: Input/output error (os error 5)
        r1 scan + skipped == Skipped cannot
        r1 scan + error; r1 write x + error == Whole / Skipped
        r1 write x: ...; r1 resume + error == First / Last
        r1 write x + commits error == Whole state 1
        CYCLE == Whole / Whole state 1 / Whole rewrote the main file, removed the sidecars
        w1 open; w1 close + inert == Whole / Whole left the sidecars
        start rollback-journal; CYCLE == Whole / Whole state 1 / Whole
        w1 open; w1 spill put a; files backup == Whole / Whole not committed / Whole of state 0
        w1 open + busy; w1 open + error == Skipped busy / Skipped no
        w1 open + commits error == Whole no; state 1
        w1 open: ...; w1 resume + busy == First / Last busy
        w1 checkpoint full + busy == Whole busy
        w1 commit put a: ...; w1 kill; w1 commit put a
            == First / Whole state 1 is in doubt / Whole state 2, undoing what was in doubt
        w1 commit put a: ...; w1 kill; r1 write x + commits
            == First / Whole state 1 is in doubt / Whole state 2
        r1 close + audited == Whole / Audit";
    let show = |line: &Line| {
        format!("{:?} {}", line.part, line.note(&Default::default())).trim_end().to_string()
    };
    check(table, |observations| list(lines(observations).iter().map(show), " / "));
}

#[test]
fn the_last_line_knows_its_step_its_call_and_the_files() {
    let table = "
        r1 open; r1 scan until stat wal #1: open db ... == 1 of 1, open db #1, until stat wal #1
        r1 scan: read db ...; w1 open; r1 resume: read db == 2 of 0, read db #2, wal
        w1 open; stat freeze == 1 of 1, wal, freeze
        stat freeze; files create-wal == 1 of 1, wal, freeze
        r1 scan until stat wal #1 == 0 of 0, missed stat wal #1
        r2 settle == 0 of 0, behind r2
        r1 inspect == 0 of 0, rows 1
        w1 open; w1 close + inert cleans-up == 1 of 1, cleaned up";
    check(table, |observations| {
        let line = lines(observations).pop().unwrap();
        let flags = [
            ("wal", line.files.has(Role::Wal)),
            (line.times.into(), line.times != Default::default()),
            ("cleaned up", line.cleaned_up()),
        ];
        let parts = [format!("{} of {}", line.step, line.call)]
            .into_iter()
            .chain(line.points.iter().map(ToString::to_string))
            .chain(line.paused_at.map(|point| format!("until {point}")))
            .chain(line.missed_point().map(|point| format!("missed {point}")))
            .chain(line.background.map(|number| format!("behind r{number}")))
            .chain(line.facts.iter().map(|(name, value)| format!("{name} {value}")))
            .chain(flags.map(|flag| words([flag])));
        list(parts.filter(|part| !part.is_empty()), ", ")
    });
}
