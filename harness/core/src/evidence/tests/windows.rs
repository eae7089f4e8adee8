use super::story::observe;
use super::{check, list};
use crate::evidence::{Observed, Trace, traces, windows, writer_windows};

fn last(observations: &[Observed]) -> Trace {
    traces(observations).pop().unwrap()
}

#[test]
fn a_trace_runs_to_the_first_stop_and_knows_its_snapshots() {
    let table = "
        r1 scan: stat db, SNAPSHOT, [lock shm, read db == 7 [1..5, 5..7] alone
        w1 open; r1 scan: [lock db, SNAPSHOT, unlock db] == 6 [1..5] with a writer
        r1 scan: [lock shm, unlock db], read db == 3 [0..3] alone
        start rollback-journal; r1 scan: open db, [lock db, read db, unlock db] == 4 [1..4] alone
        r1 scan until stat wal #1: open db ...; r1 resume: stat wal ... == 1 [] alone stat wal #1";
    check(table, |observations| {
        let Trace { points, snapshots, writer_open, paused_at, .. } = last(observations);
        let company = if writer_open { "with a writer" } else { "alone" };
        format!("{} {snapshots:?} {company} {}", points.len(), list(paused_at, "")).trim().into()
    });
}

#[test]
fn a_shape_leaves_out_how_many_pages_a_snapshot_read_and_from_where() {
    let shape = |story| last(&observe(story)).shape();
    let plain = shape("r1 scan: SNAPSHOT");
    assert_eq!(plain, shape("r1 scan: [lock shm, read wal, read db, read wal, unlock shm]"));
    assert_ne!(shape("r1 scan: read wal"), shape("r1 scan: read db"));
    assert_ne!(plain, shape("r1 scan: [lock shm, read shm, unlock shm]"));
    let beside_wal = shape("files create-wal; r1 scan: SNAPSHOT");
    assert_ne!(plain, beside_wal);
    assert_eq!(plain, beside_wal.without_sidecars());
    assert_ne!(plain, shape("w1 open; r1 scan: SNAPSHOT").without_sidecars());
    assert_eq!(
        last(&observe("r1 scan: SNAPSHOT")).shape_until(2),
        shape("r1 scan: [lock shm, read wal")
    );
    // Seeds reproduce only while this holds.
    assert_eq!(shape("COMMIT; r1 scan: stat wal, SNAPSHOT").digest(), 4567320429306184234);
}

#[test]
fn a_reader_has_a_window_wherever_its_view_may_change() {
    let table = "
        r1 scan: [lock shm, read db, read db, read wal, unlock shm] == 1 InsideSnapshot
        r1 scan: [lock shm, unlock shm], [lock shm, unlock shm] == 2 BetweenSnapshots
        r1 scan: [lock shm, unlock shm], stat db, [lock shm, unlock shm], stat db
            == 3 BetweenSnapshots, 2 AfterLook, 5 AfterLook
        # SQLite's own looks while it attaches count as one.
        r1 scan: open db, size db, lock db, lock db, stat journal, stat wal, read db, open wal,
            [lock shm, unlock shm] == 2 AfterLook, 7 WhileAttaching
        r1 scan: stat wal, stat wal, size wal, open db, read db, read db, read db, read db, read db,
            close db, stat db == 5 AmongUnlockedReads, 6 AmongUnlockedReads, 8 AmongUnlockedReads,
            1 AroundSidecarLook, 3 AroundSidecarLook, 4 AfterLook, 10 AfterLook
        r1 scan: stat db, stat db, stat wal == 2 AroundSidecarLook
        r1 scan: open db, read db, stat db, [lock shm, unlock shm] == 1 AfterLook, 2 AfterLook, 3 AfterLook
        r1 scan: open db, map shm, map db == 2 AfterLook";
    check(table, |observations| {
        list(
            windows(&last(observations)).iter().map(|it| format!("{} {:?}", it.index, it.gap)),
            ", ",
        )
    });
}

#[test]
fn many_windows_are_thinned_out_to_the_first_the_last_and_some_between() {
    let story = format!("r1 scan: {}", ["[lock shm, unlock shm]"; 101].join(", "));
    let found = windows(&last(&observe(&story)));
    assert_eq!((found.len(), found[0].index, found[12].index, found[23].index), (24, 2, 104, 200));
}

#[test]
fn a_writer_has_a_window_wherever_it_leaves_the_files_half_changed() {
    let table = "
        w1 open: open db, open wal, map shm, lock shm == 2
        w1 open; w1 write x: [lock shm, write wal, write wal, sync wal, unlock shm],
            [lock shm, write wal, sync wal, unlock shm] == 3 5 7
        w1 open; w1 write x: [lock shm, write wal ==
        COMMIT; w1 close: write db, write db, write db, write db, remove shm, remove wal == 2 5
        COMMIT; w1 checkpoint full: read wal, write db == 1";
    check(table, |observations| list(writer_windows(&last(observations)), " "));
}
