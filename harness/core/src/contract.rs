//! What a backend claims to survive.

use crate::Fault;
use staleproof_model::{ReadKind, Rules};
use std::collections::BTreeSet;

/// The reads a backend offers, the faults it survives, and what it may leave behind.
///
/// By default: count, get and scan; kills, sidecar edits, frozen times, an old writer and crashes; may
/// create sidecars and checkpoint.
#[derive(Clone, Debug)]
pub struct Contract {
    pub(crate) reads: Vec<ReadKind>,
    pub(crate) faults: BTreeSet<Fault>,
    pub(crate) rules: Rules,
    /// With `None`, calls must wait if the program has writes of its own.
    pub(crate) waits: Option<bool>,
    pub(crate) refuses_writes: bool,
    pub(crate) close_is_final: bool,
    pub(crate) own_files: Vec<String>,
    /// How long an answer may lag.
    pub(crate) stale_for: Option<std::time::Duration>,
}

impl Default for Contract {
    fn default() -> Self {
        Contract {
            reads: vec![ReadKind::Count, ReadKind::Get, ReadKind::Scan],
            faults: [
                Fault::Kill,
                Fault::Sidecars,
                Fault::FrozenStat,
                Fault::OldWriter,
                Fault::Crash,
            ]
            .into(),
            rules: Rules {
                creates_sidecars: true,
                peers_excuse_busy: true,
                checkpoints: true,
                commits: false,
                recovers: false,
                waits: false,
            },
            waits: None,
            refuses_writes: false,
            close_is_final: false,
            own_files: Vec::new(),
            stale_for: None,
        }
    }
}

#[warn(missing_docs)]
impl Contract {
    /// The kinds of read that the backend answers.
    pub fn reads(self, reads: impl IntoIterator<Item = ReadKind>) -> Self {
        Contract { reads: reads.into_iter().collect::<BTreeSet<_>>().into_iter().collect(), ..self }
    }

    /// The faults that it survives, in place of the default ones.
    pub fn faults(self, faults: impl IntoIterator<Item = Fault>) -> Self {
        Contract { faults: faults.into_iter().collect(), ..self }
    }

    /// With `false`, creating `-wal` or `-shm` is a side effect.
    pub fn creates_sidecars(mut self, allowed: bool) -> Self {
        self.rules.creates_sidecars = allowed;
        self
    }

    /// With `false`, a peer's step inside a call is no excuse for `busy`: a lock must be refused.
    pub fn peers_excuse_busy(mut self, excused: bool) -> Self {
        self.rules.peers_excuse_busy = excused;
        self
    }

    /// With `false`, the reader must not checkpoint, recover or remove sidecars, which any
    /// read-write connection does.
    pub fn checkpoints(mut self, allowed: bool) -> Self {
        self.rules.checkpoints = allowed;
        self
    }

    /// With `true`, the reader may also commit, and each such commit is a state.
    pub fn commits(mut self, allowed: bool) -> Self {
        self.rules.commits = allowed;
        self
    }

    /// With `true`, no error is excused because only a writer could repair the database.
    pub fn recovers(mut self, promised: bool) -> Self {
        self.rules.recovers = promised;
        self
    }

    /// With `true`, a call may fail as busy only after it has waited. That is the default for a
    /// backend with writes of its own.
    pub fn waits(self, waits: bool) -> Self {
        Contract { waits: Some(waits), ..self }
    }

    /// With `true`, [`Reader::write`](crate::Reader::write) is called and must fail.
    pub fn refuses_writes(self, refuses_writes: bool) -> Self {
        Contract { refuses_writes, ..self }
    }

    /// With `true`, a closed reader is read from and must fail as closed.
    pub fn close_is_final(self, close_is_final: bool) -> Self {
        Contract { close_is_final, ..self }
    }

    /// The reader may create and remove files beside the database whose names end like this.
    pub fn own_files(self, endings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Contract { own_files: endings.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault) || (fault == Fault::CoarseStat && self.has(Fault::FrozenStat))
    }
}
