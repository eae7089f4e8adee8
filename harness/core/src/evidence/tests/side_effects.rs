use super::{check, list, words};
use crate::evidence::side_effects;

#[test]
fn what_a_reader_does_to_the_files_is_told_apart_from_what_sqlite_does_for_it() {
    let table = "
        CYCLE; r1 scan ==
        r1 open + wal=0 shm=32768 == open Created a.db-wal sidecar, open Created a.db-shm sidecar
        COMMIT; r1 scan + wrote-shm shm=65536 created=a.lock removed=a.lock ==
        r1 scan + created=b.db-wal removed=b.db-journal ==
        r1 scan + created=b.db-shm removed=a.db-mj1F00C29A7 ==
        r1 scan + created=a.db-mj1F created=a.db-mjnotanumbr == scan Created a.db-mj1F, scan Created a.db-mjnotanumbr
        r1 inspect + created=notes == inspect Created notes
        r1 settle + removed=/x/notes == background work Removed notes
        r1 scan + wrote-db == scan Changed a.db commit
        r1 scan + rewritten-db == scan Changed a.db commit
        r1 scan + db=0 == scan Changed a.db commit
        r1 scan + new-db == scan Removed a.db
        w1 open; r1 scan + wrote-wal ==
        w1 open; r1 scan + removed=a.db-shm == scan Removed a.db-shm sidecar housekeeping
        COMMIT; r1 scan + wal=8240 == scan Changed a.db-wal sidecar commit
        COMMIT; r1 scan + wrote-wal == scan Changed a.db-wal sidecar commit
        COMMIT; r1 scan + wal=0 == scan Changed a.db-wal sidecar commit housekeeping
        COMMIT; r1 close + wrote-db -wal == close Changed a.db commit housekeeping,
            close Removed a.db-wal sidecar housekeeping
        r1 scan + journal=512 == scan Created a.db-journal commit
        start rollback-journal; w1 spill put a + journal=512; r1 scan + wrote-db -journal
            == scan Changed a.db commit housekeeping, scan Removed a.db-journal commit housekeeping";
    check(table, |observations| {
        let effects =
            side_effects(observations, "a.db", &crate::Contract::default().own_files([".lock"]))
                .into_iter()
                .map(|it| {
                    words([
                        (&*format!("{} {:?} {}", it.during, it.touch, it.file), true),
                        ("sidecar", it.is_sidecar),
                        ("commit", it.is_commit),
                        ("housekeeping", it.is_housekeeping),
                    ])
                });
        list(effects, ", ")
    });
}
