//! Dangerous states worth reaching. A pass means little if the run never got there.

use super::exposure::{Disturbance, Exposures};
use super::{CaseState, Observation, Observed, OngoingCall, walk};
use crate::Fault;
use crate::contract::Contract;
use crate::schedule::{Caller, WriterStep};
use staleproof_intercept::{Op, Role};
use staleproof_model::Request;
use std::collections::BTreeSet;
use strum::{Display, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray)]
pub enum Situation {
    #[strum(serialize = "cold-read-without-sidecars")]
    ColdClean,
    #[strum(serialize = "cold-read-of-live-wal")]
    ColdLive,
    #[strum(serialize = "warm-read-after-wal-commit")]
    AfterWalCommit,
    #[strum(serialize = "warm-read-after-write-cycle")]
    AfterWriteCycle,
    #[strum(serialize = "warm-read-after-wal-reuse")]
    AfterWalReuse,
    #[strum(serialize = "warm-read-after-rollback")]
    AfterRollback,
    #[strum(serialize = "warm-read-after-vacuum")]
    AfterVacuum,
    #[strum(serialize = "read-beside-open-transaction")]
    DuringSpill,
    #[strum(serialize = "writer-opens-inside-read")]
    OpenInside,
    #[strum(serialize = "commit-inside-read")]
    CommitInside,
    #[strum(serialize = "writer-closes-inside-read")]
    CloseInside,
    #[strum(serialize = "checkpoint-inside-read")]
    CheckpointInside,
    #[strum(serialize = "checkpoint-inside-immutable-scan")]
    RewriteInsideImmutable,
    #[strum(serialize = "file-grows-inside-read")]
    GrowthInside,
    #[strum(serialize = "large-rewrite-inside-read")]
    LargeRewriteInside,
    #[strum(serialize = "read-inside-writer-open")]
    InsideOpen,
    #[strum(serialize = "read-inside-commit")]
    InsideCommit,
    #[strum(serialize = "read-inside-half-done-checkpoint")]
    InsideCheckpoint,
    #[strum(serialize = "read-inside-writer-close")]
    InsideClose,
    #[strum(serialize = "read-after-kill")]
    AfterKill,
    #[strum(serialize = "read-with-commit-in-doubt")]
    InDoubt,
    #[strum(serialize = "read-beside-lone-empty-wal")]
    LoneEmptyWal,
    #[strum(serialize = "read-beside-lone-wal-with-data")]
    LoneFullWal,
    #[strum(serialize = "read-beside-lone-shm")]
    LoneShm,
    #[strum(serialize = "read-after-junk-in-wal")]
    AfterJunk,
    #[strum(serialize = "read-after-garbled-shm")]
    AfterGarble,
    #[strum(serialize = "warm-read-after-frozen-write")]
    FrozenCycle,
    #[strum(serialize = "warm-read-after-coarse-write")]
    CoarseCycle,
    #[strum(serialize = "warm-read-after-restore")]
    AfterRestore,
    #[strum(serialize = "read-beside-hot-journal")]
    HotJournal,
    #[strum(serialize = "read-beside-journal-spill")]
    JournalSpill,
    #[strum(serialize = "read-beside-exclusive-writer")]
    Exclusive,
    #[strum(serialize = "read-through-odd-path")]
    OddPath,
    #[strum(serialize = "read-only-folder-without-sidecars")]
    ReadOnlyClean,
}

impl Situation {
    /// As files and reports spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Situation {
    /// Whether the backend's contract, and this machine, allow it to arise.
    pub fn applies(self, contract: &Contract, pauses: bool, uses_wal: bool) -> bool {
        use Situation::*;
        let has = |fault| contract.has(fault);
        match self {
            ColdClean
            | ColdLive
            | AfterWalCommit
            | AfterWalReuse
            | DuringSpill
            | CheckpointInside
            | InsideCheckpoint
            | RewriteInsideImmutable
            | GrowthInside
            | LargeRewriteInside
            | ReadOnlyClean
                if !uses_wal =>
            {
                false
            }
            HotJournal if !uses_wal => has(Fault::Kill),
            JournalSpill if !uses_wal => true,
            ColdClean | ColdLive | AfterWalCommit | AfterWriteCycle | AfterWalReuse
            | AfterRollback | AfterVacuum | DuringSpill => true,
            OpenInside
            | CommitInside
            | CloseInside
            | CheckpointInside
            | RewriteInsideImmutable
            | GrowthInside
            | LargeRewriteInside
            | InsideOpen
            | InsideCommit
            | InsideCheckpoint
            | InsideClose => pauses,
            AfterKill => has(Fault::Kill),
            InDoubt => has(Fault::Kill) && pauses,
            LoneEmptyWal | LoneFullWal | LoneShm | AfterJunk | AfterGarble => has(Fault::Sidecars),
            FrozenCycle => has(Fault::FrozenStat),
            CoarseCycle => has(Fault::CoarseStat),
            AfterRestore => has(Fault::Replace) || has(Fault::Overwrite),
            HotJournal => has(Fault::RollbackJournal) && has(Fault::Kill),
            JournalSpill => has(Fault::RollbackJournal),
            Exclusive => has(Fault::ExclusiveLock),
            OddPath => has(Fault::OddPaths),
            ReadOnlyClean => has(Fault::ReadOnlyDir),
        }
    }
}

/// Those in which some reader opened or read.
pub fn situations(observations: &[Observed]) -> BTreeSet<Situation> {
    let (mut found, mut exposures) = (BTreeSet::new(), Exposures::default());
    // The calls that have used the WAL's index, and those paused before a page read without it.
    let (mut indexed, mut unprotected) = (BTreeSet::new(), BTreeSet::new());
    walk(observations, |now, _, what| {
        match what {
            Observation::Called(caller, _) => {
                indexed.remove(caller);
                unprotected.remove(caller);
            }
            Observation::Ran(caller, activity, _) if caller.is_reader() => {
                let mut events = activity.points.iter().map(|point| point.event);
                if events.any(|event| (event.op, event.role) == (Op::Lock, Role::Shm)) {
                    indexed.insert(*caller);
                }
            }
            Observation::Paused(caller, point)
                if point.event.op == Op::Read && !indexed.contains(caller) =>
            {
                unprotected.insert(*caller);
            }
            Observation::Replied(caller, _)
                if matches!(
                    now.calls[caller].request(),
                    Some(Request::Read(_) | Request::Open)
                ) =>
            {
                found.extend(at_reply(now, &exposures, *caller, unprotected.contains(caller)));
            }
            _ => {}
        }
        exposures.advance(now, what);
    });
    found
}

fn at_reply(
    now: &CaseState,
    exposures: &Exposures,
    caller: Caller,
    immutable_scan: bool,
) -> impl Iterator<Item = Situation> {
    use Disturbance as H;
    use Situation::*;
    let (reader, exposure) = (now.reader(caller.number()), exposures.of(caller));
    let files = &now.calls[&caller].files_at_call;
    let since =
        |disturbance| exposure.since_answer.has(disturbance) || exposures.unseen.has(disturbance);
    let warm_since = |disturbance| reader.warm && since(disturbance);
    let inside = |disturbance| exposure.since_call.has(disturbance);
    let paused = |test: fn(&WriterStep, &OngoingCall) -> bool| {
        now.calls.values().any(|peer| peer.writer_step().is_some_and(|step| test(step, peer)))
    };
    let spilled = now.writers.values().any(|writer| writer.in_transaction);
    let no_sidecars = !files.has(Role::Wal) && !files.has(Role::Shm) && !now.start.rollback_journal;
    let lone_wal = files.has(Role::Wal) && !files.has(Role::Shm);
    let reached = [
        (ColdClean, !reader.warm && no_sidecars),
        (ColdLive, !reader.warm && files.wal_holds_data() && files.has(Role::Shm)),
        (AfterWalCommit, warm_since(H::Commit) && files.wal_holds_data()),
        (
            AfterWriteCycle,
            warm_since(H::Commit) && warm_since(H::WriterClose) && !files.wal_holds_data(),
        ),
        (AfterWalReuse, warm_since(H::WalReuse)),
        (AfterRollback, warm_since(H::Rollback)),
        (AfterVacuum, warm_since(H::Vacuum)),
        (DuringSpill, spilled && !now.start.rollback_journal),
        (OpenInside, inside(H::WriterOpen)),
        (CommitInside, inside(H::Commit)),
        (CloseInside, inside(H::WriterClose)),
        (CheckpointInside, inside(H::Checkpoint)),
        (RewriteInsideImmutable, immutable_scan && inside(H::MainFileWritten)),
        (GrowthInside, inside(H::Growth)),
        (LargeRewriteInside, inside(H::LargeRewrite)),
        (InsideOpen, paused(|step, _| matches!(step, WriterStep::Open { .. }))),
        (InsideCommit, paused(|step, _| matches!(step, WriterStep::Commit { .. }))),
        (
            InsideCheckpoint,
            paused(|step, peer| matches!(step, WriterStep::Checkpoint(_)) && peer.wrote_main_file),
        ),
        (InsideClose, paused(|step, _| *step == WriterStep::Close)),
        (AfterKill, since(H::Kill)),
        (InDoubt, now.in_doubt),
        (LoneEmptyWal, lone_wal && !files.wal_holds_data()),
        (LoneFullWal, lone_wal && files.wal_holds_data()),
        (LoneShm, files.has(Role::Shm) && !files.has(Role::Wal)),
        (AfterJunk, since(H::JunkWal)),
        (AfterGarble, since(H::GarbledShm)),
        (FrozenCycle, warm_since(H::FrozenWrite)),
        (CoarseCycle, warm_since(H::CoarseWrite)),
        (AfterRestore, warm_since(H::Restore)),
        (HotJournal, now.start.rollback_journal && now.needs_writer(files)),
        (JournalSpill, spilled && now.start.rollback_journal),
        (Exclusive, now.writers.values().any(|writer| writer.exclusive)),
        (OddPath, now.start.path.is_some()),
        (ReadOnlyClean, now.start.read_only && no_sidecars),
    ];
    reached.into_iter().filter(|(_, is)| *is).map(|(situation, _)| situation)
}
