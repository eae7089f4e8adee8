//! Each diagnosis in words, with its usual fix.

use super::grouping::{family, is_about_writes};
use crate::evidence::Why;
use staleproof_model::Kind;

pub struct Reason {
    pub title: &'static str,
    /// The trace shows it, and it need not be inferred.
    pub is_seen: bool,
    pub fix: &'static str,
}

#[rustfmt::skip]
pub fn reason(why: Why) -> Reason {
    let (title, is_seen, fix) = match why {
        Why::Unlocked => ("pages read with no lock, as if the file could not change", true,
            "open it with mode=ro, not immutable=1 or nolock=1; make copies with the backup API or VACUUM INTO."),
        Why::WeakCheck => ("a connection with no lock, kept because its check missed a change", false,
            "open it with mode=ro; or check the WAL's size and then a counter that every commit raises, before and after each read."),
        Why::RacingCheck => ("a change that slips between two looks at the files", false,
            "open it with mode=ro; or look at the WAL first and the main file second, since a checkpoint moves commits that way."),
        Why::CacheOnFileTimes => ("a cache keyed on file times or sizes", false,
            "key it on PRAGMA data_version of one connection that stays open."),
        Why::CacheUnchecked => ("a cache that is used with no look at the database", false,
            "check PRAGMA data_version before each use, or let it expire within the lag that the contract allows."),
        Why::CacheBadlyChecked => ("a cache whose check misses a commit", false,
            "check something that every commit changes: a counter that each write raises, or PRAGMA data_version of one connection that stays open."),
        Why::LateFill => ("a cache that took old rows for new, after a commit while it was filling", false,
            "read the version before the rows or in their transaction, and let one fill run at a time."),
        Why::TwoSnapshots => ("two statements outside one transaction", true,
            "run both statements between BEGIN and COMMIT."),
        Why::HeldSnapshot => ("a statement or transaction left unfinished", true,
            "fetch every row or reset the statement, and end the transaction before returning."),
        Why::DroppedLocks => ("SQLite's locks dropped by closing another handle on the file", false,
            "never open the database or its -shm outside SQLite in a process that has a connection; stat is safe."),
        Why::SwallowedError => ("a failed operation that was swallowed or remembered", false,
            "let the error reach the caller, and cache nothing from that call."),
        Why::MissedReplacement => ("a replaced database file that goes unnoticed", false,
            "open a connection for each call, or reopen when the file's inode, size or time changes."),
        Why::OddPath => ("a path with a link or an unusual character", false,
            "resolve links, and percent-encode the path in a file: URI."),
        Why::RacingProbes => ("a writer that comes or goes between two looks at the sidecars", false,
            "look again before refusing, or leave the sidecars to SQLite."),
        Why::SharedBetweenCalls => ("two calls at once that disturb each other", false,
            "hold a lock from choosing the connection to the end of its use, or give each call its own."),
        Why::Writable => ("a connection that can write", true,
            "open it with mode=ro; if that is intended, set `checkpoints` or `commits` under [contract]."),
        Why::EditsFiles => ("the database's files changed outside SQLite", false,
            "leave the database and its sidecars to SQLite."),
        Why::CreatesFiles => ("a file created beside the database", true,
            "keep it elsewhere; if that is intended, set `own_files` or `creates_sidecars` under [contract]."),
        Why::Reopens => ("a closed reader that still answers", true,
            "keep \"closed\" apart from \"outdated\", and reopen only for the second."),
        Why::SplitWrite => ("one write split over several commits", true,
            "make its statements one transaction."),
        Why::ReadThenWrite => ("a read and the write that depends on it, outside one transaction", true,
            "run BEGIN IMMEDIATE before the read, and COMMIT after the write. A plain BEGIN would fail as busy."),
        Why::LostUpdate => ("lost update", true,
            "run BEGIN IMMEDIATE before the read and COMMIT after the write, or compute the new value in the UPDATE itself."),
        Why::CheckThenInsert => ("check then insert", true,
            "run BEGIN IMMEDIATE before the check and COMMIT after the write, or use a UNIQUE constraint with ON CONFLICT."),
        Why::DoubleClaim => ("double claim", true,
            "run BEGIN IMMEDIATE before the read and COMMIT after the write, or repeat the condition in the UPDATE and check how many rows it changed."),
        Why::DeferredUpgrade => ("deferred upgrade from a read to a write", true,
            "begin the transaction with BEGIN IMMEDIATE, and finish any SELECT before that. SQLite never waits for a lock once a transaction has read."),
        Why::NoTimeout => ("no timeout for locks", true,
            "set PRAGMA busy_timeout = 5000 on every connection, before its first statement."),
        Why::LockHeldTooLong => ("write lock held too long", true,
            "do slow work, such as a sleep, a request or a child process, before BEGIN or after COMMIT."),
        Why::ForgottenCommit => ("write lock held after the reply", true,
            "end the transaction with COMMIT before replying."),
        Why::MissingRollback => ("missing rollback", true,
            "run ROLLBACK whenever a transaction fails."),
        Why::SharedConnection => ("shared connection, on which two calls meet in one transaction", true,
            "give each call a connection of its own, or hold one lock from BEGIN to COMMIT."),
        Why::VersionReadEarly => ("a schema or version that is read outside the migration's transaction", true,
            "run BEGIN IMMEDIATE, read the version again, migrate, write the version, and COMMIT."),
        Why::VersionWrittenLate => ("a version that is written after the migration's transaction", true,
            "write the version, with PRAGMA user_version or in its table, before the migration's COMMIT."),
        Why::SplitMigration => ("a migration that is split over commits", true,
            "run BEGIN IMMEDIATE, read the version, run every statement, write the version, and COMMIT. Go by that version, and not by whether the file exists."),
        Why::SplitRecovery => ("a recovery that is split over commits", true,
            "make each repair, and the record that it is done, one transaction."),
        Why::StaleLock => ("a lock in a row or a file, which outlives its holder", false,
            "use a lock that ends with its process, such as BEGIN IMMEDIATE or flock."),
        Why::WalSwitch => ("a switch to WAL that is not retried", true,
            "run PRAGMA journal_mode = WAL again, after a short sleep, for as long as it fails as busy. It does not wait for busy_timeout."),
        Why::EarlyReply => ("a reply that is sent before the commit", true,
            "COMMIT first, and reply afterwards."),
        Why::FilesOutOfStep => ("files out of step with their rows", true,
            "write each file whole under a new name, then commit the row that names it, and remove an old file only after that. Let reads go by the rows. Keep rows that belong together in one database."),
        Why::NoJournal => ("a commit with no journal on disk", false,
            "use journal_mode WAL or DELETE, and not MEMORY or OFF."),
    };
    Reason { title, is_seen, fix }
}

/// The page of the manual about such a bug.
pub fn page(kind: Kind, why: Option<Why>) -> &'static str {
    use Why::*;
    match (why.map(family), kind) {
        (Some(VersionReadEarly | SplitMigration | WalSwitch), _) => "docs/bugs/migrations.md",
        (
            Some(DeferredUpgrade | NoTimeout | LockHeldTooLong | ForgottenCommit | MissingRollback),
            _,
        ) => "docs/bugs/locking.md",
        (Some(ReadThenWrite | SharedConnection), _) => "docs/bugs/lost-updates.md",
        (
            Some(SplitWrite | SplitRecovery | StaleLock | EarlyReply | FilesOutOfStep | NoJournal),
            _,
        ) => "docs/bugs/half-done-writes.md",
        (Some(TwoSnapshots), _) => "docs/bugs/torn-reads.md",
        (Some(Unlocked | CacheUnchecked | HeldSnapshot | DroppedLocks | MissedReplacement), _)
        | (_, Kind::Stale | Kind::Backwards) => "docs/bugs/stale-reads.md",
        (_, Kind::Torn | Kind::Uncommitted) => "docs/bugs/torn-reads.md",
        (_, Kind::Race) => "docs/bugs/lost-updates.md",
        (_, Kind::Locked | Kind::Obstruction) => "docs/bugs/locking.md",
        (_, Kind::HalfDone | Kind::LostWrite | Kind::Invariant | Kind::Corrupt) => {
            "docs/bugs/half-done-writes.md"
        }
        _ => "docs/findings.md",
    }
}

/// To follow the name of a request.
pub fn effect(kind: Kind, why: Option<Why>) -> &'static str {
    match kind {
        Kind::Stale => "missed a commit",
        Kind::Torn if why == Some(Why::TwoSnapshots) => "mixed two states",
        Kind::Torn => "matched no committed state",
        Kind::Uncommitted => "showed what was never committed",
        Kind::Backwards => "went back to an older state",
        Kind::Error => "failed",
        Kind::SideEffect => "had a side effect",
        Kind::Obstruction => "blocked a writer",
        Kind::LostWrite => "lost a commit",
        Kind::Invariant => "broke an invariant",
        Kind::Corrupt => "left the database damaged",
        Kind::Race => "matched no serial order",
        Kind::Locked if why == Some(Why::LockHeldTooLong) => "ran out of time for the lock",
        Kind::Locked => "failed as busy",
        Kind::HalfDone => "was left half done by a crash",
        Kind::Hang => "gave no answer",
        _ => "broke the contract",
    }
}

/// Whether the SQL at its operations says what went wrong.
pub fn shows_statements(why: Why) -> bool {
    matches!(why, Why::TwoSnapshots | Why::SplitWrite)
        || (is_about_writes(why) && why != Why::FilesOutOfStep)
}
