//! Real readers with one known fault each, and correct readers of the same designs as controls.
//! Together they show that the harness finds what it should, and nothing else.

mod copying;
mod guarded;
mod notes;
mod plain;
mod writing;

use Design::{Copying, Guarded, Plain, Writing};
use guarded::Hole;
use plain::Habit;
use staleproof_core::catalogue::Fault::{self, *};
use staleproof_core::contract::Contract;
use staleproof_core::{Backend, Database, Reader, ReaderError};
use staleproof_model::{Kind, ReadKind};
use std::path::Path;
use writing::Way;

#[derive(Clone, Copy)]
enum Design {
    Plain(Habit),
    Guarded(Option<Hole>),
    Copying { with_wal: bool },
    Writing(Way),
}

#[derive(Clone, Copy)]
pub struct Planted {
    pub name: &'static str,
    pub about: &'static str,
    /// A kind of finding that it must give.
    pub shows: Option<Kind>,
    design: Design,
    faults: &'static [Fault],
}

const fn fault(
    name: &'static str,
    design: Design,
    faults: &'static [Fault],
    shows: Kind,
    about: &'static str,
) -> Planted {
    Planted { name, about, shows: Some(shows), design, faults }
}

const fn hole(hole: Hole) -> Design {
    Guarded(Some(hole))
}

/// Simplest first.
#[rustfmt::skip]
pub const PLANTED: &[Planted] = &[
    fault("always-immutable", Plain(Habit::AlwaysImmutable), &[], Kind::Stale, "keeps one immutable=1 connection"),
    fault("cache-ignores-data-version", Plain(Habit::CacheForever), &[], Kind::Stale, "never drops its cache"),
    fault("main-file-mtime-key", Plain(Habit::CacheByMainFile), &[], Kind::Stale, "keys its cache on the main file's time and size"),
    fault("checks-only-live-wal", hole(Hole::NoSignature), &[], Kind::Stale, "stays immutable unless it sees data in the WAL"),
    fault("no-generation", hole(Hole::NoGeneration), &[FrozenStat], Kind::Stale, "trusts file times, with no write generation"),
    fault("reopens-after-close", Plain(Habit::ReopensAfterClose), &[], Kind::Contract, "answers after an explicit close"),
    fault("writable-connection", Plain(Habit::Writable), &[], Kind::Contract, "opens the database for writing"),
    fault("cache-outlives-connection", Plain(Habit::CacheAcrossConnections), &[], Kind::Stale, "compares data_version across connections"),
    fault("leaked-transaction", Plain(Habit::NeverEndsTransaction), &[], Kind::Stale, "never ends its read transaction"),
    fault("idle-in-transaction", Plain(Habit::EndsTransactionLate), &[], Kind::Obstruction, "ends each read transaction only at the next read"),
    fault("recycles-connection", Plain(Habit::CacheOverRecycling), &[], Kind::Stale, "keeps its data_version cache when it reconnects, after every fourth read"),
    fault("copies-main-file", Copying { with_wal: false }, &[], Kind::Stale, "queries a copy of the main file"),
    fault("retired-seen-as-closed", hole(Hole::RetiredIsClosed), &[], Kind::Error, "reports an outdated handle as closed"),
    fault("fingerprints-both-files", Plain(Habit::CacheByBothFiles), &[FrozenStat], Kind::Stale, "keys its cache on the times and sizes of the database and WAL"),
    fault("immutable-without-shm", Plain(Habit::ImmutableWithoutShm), &[Kill, Sidecars], Kind::Stale, "takes a missing -shm to mean that the WAL is empty"),
    fault("deletes-lone-wal", Plain(Habit::DeletesLoneWal), &[Kill, Sidecars], Kind::LostWrite, "tidies away a WAL that has no -shm"),
    fault("ignores-lone-wal", hole(Hole::WalNeedsShm), &[Kill, Sidecars], Kind::Stale, "retires a warm handle only if both sidecars exist"),
    fault("ignores-replacement", Plain(Habit::LongLived), &[Replace], Kind::Stale, "keeps reading a file that was renamed over"),
    fault("generation-only", hole(Hole::GenerationOnly), &[Replace], Kind::Stale, "trusts a counter that a restore can bring back"),
    fault("drops-own-locks", Plain(Habit::HashesFiles), &[], Kind::Stale, "opens the files outside SQLite, which drops its locks"),
    fault("unescaped-path", Plain(Habit::UnescapedPath), &[OddPaths], Kind::Error, "pastes the path into a URI"),
    fault("link-not-resolved", hole(Hole::KeepsLink), &[OddPaths], Kind::Stale, "looks for sidecars beside a link"),
    fault("failed-signature-matches", hole(Hole::FailureEqualsFailure), &[OddPaths], Kind::Stale, "takes two failed signature reads for no change"),
    fault("immutable-on-rollback-journal", hole(Hole::IgnoresJournalMode), &[RollbackJournal, Kill], Kind::Uncommitted, "goes immutable on a database that is not in WAL mode"),
    fault("immutable-when-locked", Plain(Habit::ImmutableWhenLocked), &[ExclusiveLock], Kind::Stale, "falls back to immutable=1 when its busy timeout ends"),
    fault("immutable-when-unwritable", Plain(Habit::ImmutableWhenUnwritable), &[ReadOnlyDir], Kind::Stale, "falls back to immutable=1 for good in a read-only folder"),
    fault("two-statements", Plain(Habit::NoTransaction), &[], Kind::Torn, "lists ids and fetches rows in separate snapshots"),
    fault("gives-up-on-commit", Plain(Habit::GivesUpOnCommit), &[], Kind::Error, "fails as busy if a peer commits during a read"),
    fault("copies-with-wal", Copying { with_wal: true }, &[], Kind::Stale, "copies the main file, then the WAL"),
    fault("signature-before-wal", hole(Hole::SignatureFirst), &[], Kind::Stale, "validates the signature first and the WAL second"),
    fault("get-skips-validation", hole(Hole::OnlyNearestValidated), &[], Kind::Torn, "checks count, get and scan before the read but not after"),
    fault("errors-skip-validation", hole(Hole::ErrorsEscape), &[], Kind::Error, "passes on errors from an outdated handle"),
    fault("probes-without-lock", hole(Hole::NoLock), &[], Kind::SideEffect, "lets the writer close between its probe and its first read"),
    fault("two-probes", hole(Hole::ProbesOnce), &[], Kind::Error, "refuses when a writer arrives between its two probes"),
    fault("batched-get", Plain(Habit::TransactionPerBatch), &[], Kind::Torn, "reads each 1,000 ids in a transaction of their own"),
    fault("ignores-overwrite", Plain(Habit::ReopensOnNewInode), &[Replace, Overwrite], Kind::Stale, "reopens only when the inode changes"),
    fault("cannot-recover", Writing(Way::ReadOnly), &[Kill], Kind::Error, "promises to recover, and opens read-only"),
    fault("own-commit-hides-peers", Writing(Way::CountsReadsLate), &[], Kind::Stale, "takes the generation after its own commit for that of its cache"),
    fault("counter-after-load", Writing(Way::CounterAfterLoad), &[], Kind::Stale, "reads the header's change counter after it has loaded the rows"),
];

const BESIDE_REPLACE: &[Fault] =
    &[Kill, Sidecars, FrozenStat, OldWriter, RollbackJournal, ExclusiveLock, OddPaths, ReadOnlyDir];
const EVERY_FAULT: &[Fault] = &[
    Kill,
    Sidecars,
    FrozenStat,
    OldWriter,
    Replace,
    RollbackJournal,
    ExclusiveLock,
    OddPaths,
    ReadOnlyDir,
];

const fn control(
    name: &'static str,
    design: Design,
    faults: &'static [Fault],
    about: &'static str,
) -> Planted {
    Planted { name, about, shows: None, design, faults }
}

pub const CONTROLS: &[Planted] = &[
    control(
        "long-lived",
        Plain(Habit::LongLived),
        BESIDE_REPLACE,
        "one mode=ro connection, a transaction for each read",
    ),
    control(
        "per-call",
        Plain(Habit::PerCall),
        &[
            Kill,
            Sidecars,
            FrozenStat,
            OldWriter,
            Replace,
            Overwrite,
            RollbackJournal,
            ExclusiveLock,
            OddPaths,
            ReadOnlyDir,
        ],
        "a new mode=ro connection for each read",
    ),
    control(
        "versioned-cache",
        Plain(Habit::CacheByVersion),
        BESIDE_REPLACE,
        "a cache keyed on data_version",
    ),
    control(
        "guarded",
        Guarded(None),
        EVERY_FAULT,
        "immutable while it can prove that nothing changed",
    ),
    control(
        "recovering",
        Writing(Way::Recovers),
        &[Kill, Replace, Overwrite],
        "a read-write connection for each read, on a rollback journal",
    ),
    control(
        "counting",
        Writing(Way::CountsReads),
        &[Kill, FrozenStat],
        "commits with each read, in the transaction that checks its cache",
    ),
    control(
        "change-counter",
        Writing(Way::CounterBeforeLoad),
        &[Kill, FrozenStat],
        "a cache keyed on the header's change counter, on a rollback journal",
    ),
];

impl Backend for Planted {
    fn database(&self) -> Database {
        match self.design {
            Writing(way) if !way.commits() => notes::database().rollback_journal(),
            _ => notes::database(),
        }
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Reader>, ReaderError> {
        Ok(match self.design {
            Plain(habit) => Box::new(plain::Plain::new(path, habit)),
            Guarded(hole) => Box::new(guarded::Guarded::new(path, hole)?),
            Writing(way) => Box::new(writing::Writing::new(path, way)),
            Copying { with_wal } => Box::new(copying::Copying { path: path.into(), with_wal }),
        })
    }

    fn contract(&self) -> Contract {
        let is = |habit| matches!(self.design, Plain(own) if own == habit);
        let recovers = matches!(self.design, Writing(Way::Recovers | Way::ReadOnly));
        Contract::default()
            .reads([ReadKind::Count, ReadKind::Get, ReadKind::Scan, ReadKind::Nearest])
            .faults(self.faults.iter().copied())
            .creates_sidecars(!matches!(self.design, Guarded(_)))
            .commits(matches!(self.design, Writing(way) if way.commits()))
            .recovers(recovers)
            .checkpoints(recovers)
            .peers_excuse_busy(!is(Habit::GivesUpOnCommit))
            .refuses_writes(is(Habit::Writable) || is(Habit::LongLived))
            .close_is_final(is(Habit::ReopensAfterClose) || is(Habit::LongLived))
    }
}
