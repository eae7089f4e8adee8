//! Dangerous states worth reaching. A pass means little if the run never got there.

use super::Rig;
use super::case::{Case, Flight};
use crate::contract::Fault;
use crate::schedule::{Times, WriterStep};
use crate::text::named;
use staleproof_intercept::Role;

#[derive(Clone, Copy)]
pub(super) enum Happening {
    WriterOpen,
    Commit,
    WalReuse,
    LargeRewrite,
    Rollback,
    Checkpoint,
    Vacuum,
    WriterClose,
    Kill,
    MainFileWritten,
    Growth,
    FrozenWrite,
    CoarseWrite,
    JunkWal,
    GarbledShm,
    Restore,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Happenings(u32);

impl Happenings {
    pub fn add(&mut self, happening: Happening) {
        self.0 |= 1 << happening as u32;
    }

    pub fn has(self, happening: Happening) -> bool {
        self.0 & (1 << happening as u32) != 0
    }
}

named! {
    pub enum Situation {
        ColdClean = "cold-read-without-sidecars",
        ColdLive = "cold-read-of-live-wal",
        AfterWalCommit = "warm-read-after-wal-commit",
        AfterWriteCycle = "warm-read-after-write-cycle",
        AfterWalReuse = "warm-read-after-wal-reuse",
        AfterRollback = "warm-read-after-rollback",
        AfterVacuum = "warm-read-after-vacuum",
        DuringSpill = "read-beside-open-transaction",
        OpenInside = "writer-opens-inside-read",
        CommitInside = "commit-inside-read",
        CloseInside = "writer-closes-inside-read",
        CheckpointInside = "checkpoint-inside-read",
        RewriteInsideImmutable = "checkpoint-inside-immutable-scan",
        GrowthInside = "file-grows-inside-read",
        LargeRewriteInside = "large-rewrite-inside-read",
        InsideOpen = "read-inside-writer-open",
        InsideCommit = "read-inside-commit",
        InsideCheckpoint = "read-inside-half-done-checkpoint",
        InsideClose = "read-inside-writer-close",
        AfterKill = "read-after-kill",
        InDoubt = "read-with-commit-in-doubt",
        LoneEmptyWal = "read-beside-lone-empty-wal",
        LoneFullWal = "read-beside-lone-wal-with-data",
        LoneShm = "read-beside-lone-shm",
        AfterJunk = "read-after-junk-in-wal",
        AfterGarble = "read-after-garbled-shm",
        FrozenCycle = "warm-read-after-frozen-write",
        CoarseCycle = "warm-read-after-coarse-write",
        AfterRestore = "warm-read-after-restore",
        HotJournal = "read-beside-hot-journal",
        JournalSpill = "read-beside-journal-spill",
        Exclusive = "read-beside-exclusive-writer",
        OddPath = "read-through-odd-path",
        ReadOnlyClean = "read-only-folder-without-sidecars",
    }
}

impl Situation {
    /// Whether the backend's contract, and this machine, allow it to arise.
    pub fn applies(self, rig: &Rig) -> bool {
        use Situation::*;
        let has = |fault| rig.contract.has(fault);
        match self {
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
            | InsideClose => rig.pauses,
            AfterKill => has(Fault::Kill),
            InDoubt => has(Fault::Kill) && rig.pauses,
            LoneEmptyWal | LoneFullWal | LoneShm | AfterJunk | AfterGarble => has(Fault::Sidecars),
            FrozenCycle => has(Fault::FrozenStat),
            CoarseCycle => has(Fault::CoarseStat),
            AfterRestore => has(Fault::Replace),
            HotJournal => has(Fault::RollbackJournal) && has(Fault::Kill),
            JournalSpill => has(Fault::RollbackJournal),
            Exclusive => has(Fault::ExclusiveLock),
            OddPath => has(Fault::OddPaths),
            ReadOnlyClean => has(Fault::ReadOnlyDir),
        }
    }
}

impl Case<'_, '_> {
    pub fn note(&mut self, happening: Happening) {
        self.since_any_read.add(happening);
        self.readers.values_mut().for_each(|reader| reader.note(happening));
        self.flights.values_mut().for_each(|flight| flight.inside.add(happening));
    }

    pub fn note_times(&mut self) {
        match self.clock.mode {
            Times::Frozen => self.note(Happening::FrozenWrite),
            Times::Coarse => self.note(Happening::CoarseWrite),
            Times::Running => {}
        }
    }

    /// Called as a read returns.
    pub fn note_situations(&mut self, number: u8, flight: &Flight) {
        use Happening as H;
        use Situation::*;
        let unseen = std::mem::take(&mut self.since_any_read);
        let (reader, files) = (&self.readers[&number], &flight.files_at_call);
        let since = |happening| reader.since_read.has(happening) || unseen.has(happening);
        let warm_since = |happening| reader.warm && since(happening);
        let inside = |happening| flight.inside.has(happening);
        let paused = |test: fn(&WriterStep, &Flight) -> bool| {
            self.flights
                .values()
                .any(|peer| self.step_of(peer).is_some_and(|step| test(step, peer)))
        };
        let spilled = self.writers.values().any(|writer| writer.draft.is_some());
        let no_sidecars =
            !files.has(Role::Wal) && !files.has(Role::Shm) && !self.start.rollback_journal;
        let lone_wal = files.has(Role::Wal) && !files.has(Role::Shm);
        let immutable_scan = flight.paused_in_immutable_scan;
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
            (DuringSpill, spilled && !self.start.rollback_journal),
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
                paused(|step, peer| {
                    matches!(step, WriterStep::Checkpoint(_)) && peer.wrote_main_file
                }),
            ),
            (InsideClose, paused(|step, _| *step == WriterStep::Close)),
            (AfterKill, since(H::Kill)),
            (InDoubt, self.transactions.has_doubts()),
            (LoneEmptyWal, lone_wal && !files.wal_holds_data()),
            (LoneFullWal, lone_wal && files.wal_holds_data()),
            (LoneShm, files.has(Role::Shm) && !files.has(Role::Wal)),
            (AfterJunk, since(H::JunkWal)),
            (AfterGarble, since(H::GarbledShm)),
            (FrozenCycle, warm_since(H::FrozenWrite)),
            (CoarseCycle, warm_since(H::CoarseWrite)),
            (AfterRestore, warm_since(H::Restore)),
            (HotJournal, self.start.rollback_journal && self.needs_writer(files)),
            (JournalSpill, spilled && self.start.rollback_journal),
            (Exclusive, self.writers.values().any(|writer| writer.exclusive)),
            (OddPath, self.start.path.is_some()),
            (ReadOnlyClean, self.start.read_only && no_sidecars),
        ];
        self.situations
            .extend(reached.into_iter().filter(|(_, is)| *is).map(|(situation, _)| situation));
    }
}
