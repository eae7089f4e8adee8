//! What has happened to the database since each reader opened, last answered, or was called.

use super::{CaseState, Observation};
use crate::catalogue::faults::sidecars;
use crate::catalogue::restores;
use crate::schedule::{Caller, Edit, MANY_ROWS, Operation, Times, WriterStep};
use crate::workload::WriterOutcome;
use staleproof_intercept::Role;
use staleproof_model::{Outcome, Request};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub enum Disturbance {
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
pub struct Disturbances(u32);

impl Disturbances {
    fn add_if(&mut self, happened: bool, disturbance: Disturbance) {
        if happened {
            self.0 |= 1 << disturbance as u32;
        }
    }

    pub fn has(self, disturbance: Disturbance) -> bool {
        self.0 & (1 << disturbance as u32) != 0
    }
}

#[derive(Clone, Copy, Default)]
pub struct Exposure {
    pub since_open: Disturbances,
    pub since_answer: Disturbances,
    pub since_call: Disturbances,
}

#[derive(Default)]
pub struct Exposures {
    readers: BTreeMap<Caller, Exposure>,
    /// Since any reader opened or read.
    pub unseen: Disturbances,
}

impl Exposures {
    pub fn of(&self, caller: Caller) -> Exposure {
        self.readers.get(&caller).copied().unwrap_or_default()
    }

    /// `now` is how things stood before `what`.
    pub fn advance(&mut self, now: &CaseState, what: &Observation) {
        let new = disturbances(now, what);
        let all = self
            .readers
            .values_mut()
            .flat_map(|it| [&mut it.since_open, &mut it.since_answer, &mut it.since_call]);
        all.chain([&mut self.unseen]).for_each(|seen| seen.0 |= new.0);
        match what {
            Observation::Called(caller, operation)
                if matches!(**operation, Operation::Request(Request::Open)) =>
            {
                self.readers.insert(*caller, Exposure::default());
            }
            Observation::Called(caller, _) if caller.is_reader() => {
                self.readers.entry(*caller).or_default().since_call = Disturbances::default()
            }
            Observation::Replied(caller, outcome)
                if matches!(
                    now.calls[caller].request(),
                    Some(Request::Read(_) | Request::Open)
                ) =>
            {
                self.unseen = Disturbances::default();
                if let Outcome::Answered(_) = outcome {
                    self.readers.entry(*caller).or_default().since_answer = Disturbances::default();
                }
            }
            _ => {}
        }
    }
}

fn disturbances(now: &CaseState, what: &Observation) -> Disturbances {
    use Disturbance::*;
    let mut found = Disturbances::default();
    let rewritten = what.change().is_some_and(|change| change.changed[Role::Db as usize]);
    found.add_if(rewritten, MainFileWritten);
    found.add_if(rewritten && now.times == Times::Frozen, FrozenWrite);
    found.add_if(rewritten && now.times == Times::Coarse, CoarseWrite);
    let disturbance = match what {
        Observation::Killed(..) => Kill,
        Observation::Edited(sidecars::JUNK_WAL, _) => JunkWal,
        Observation::Edited(sidecars::GARBLE_SHM, _) => GarbledShm,
        Observation::Edited(step, _) if restores(*step) => Restore,
        Observation::Committed { .. } => Commit,
        Observation::Wrote(caller, WriterOutcome::Done) => {
            let call = &now.calls[caller];
            let (before, after) = (call.files_at_call, now.files);
            let disturbance = match call.writer_step() {
                Some(WriterStep::Commit { edits, .. }) => {
                    found.add_if(
                        before.wal_holds_data() && before.size(Role::Wal) == after.size(Role::Wal),
                        WalReuse,
                    );
                    found.add_if(
                        edits.contains(&Edit::Rewrite) && now.start.rows >= MANY_ROWS,
                        LargeRewrite,
                    );
                    found.add_if(true, Commit);
                    return found;
                }
                Some(WriterStep::Open { .. }) => WriterOpen,
                Some(WriterStep::Rollback) => Rollback,
                Some(WriterStep::Checkpoint(_)) => Checkpoint,
                Some(WriterStep::Vacuum) => Vacuum,
                Some(WriterStep::Close) => WriterClose,
                _ => return found,
            };
            found.add_if(after.size(Role::Db) > before.size(Role::Db), Growth);
            disturbance
        }
        _ => return found,
    };
    found.add_if(true, disturbance);
    found
}
