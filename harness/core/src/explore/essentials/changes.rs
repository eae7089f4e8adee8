//! Changes between two calls, and each fault of the contract.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::Probed;
use crate::contract::Fault;
use crate::evidence::Trace;
use crate::explore::scenes::{
    SEVERAL_PAGES, grow, housekeeping, named_writes, open_reader, rewrite, usual_start,
    widest_read, writer,
};
use crate::schedule::{
    Action, Checkpoint, Edit, FileStep, OddPath, Start, Times, WriterStep, broad_read, values,
};
use crate::setup::Setup;
use staleproof_intercept::Op;
use staleproof_model::Request;
use strum::VariantArray;

type Steps = Vec<Action>;

struct Builder<'a> {
    setup: &'a Setup,
    read: Action,
    rank: Rank,
    chains: Vec<Chain>,
}

/// A reader that took no snapshot in the set-up check is suspect before any probe has run.
pub fn opening(setup: &Setup) -> Vec<Chain> {
    let [first, widest] =
        [setup.contract.reads[0], widest_read(setup)].map(|kind| Action::read(1, broad_read(kind)));
    let mut builder = Builder { setup, read: first, rank: Rank::Cache, chains: Vec::new() };
    if setup.skips_snapshots {
        // The plainest experiment of all gives the finding that is easiest to read.
        if builder.read != widest && setup.has_rows() {
            builder.warm(
                Start::default(),
                Vec::new(),
                vec![vec![open(), Action::commit(1, vec![Edit::put("b")])]],
            );
        }
        builder.read = widest;
        builder.times();
        builder.commits();
    }
    builder.chains
}

/// Leaves out those of the opening.
pub fn chains(setup: &Setup, probed: &[&Probed]) -> Vec<Chain> {
    let mut chains = Vec::new();
    for kind in &setup.contract.reads {
        let read = Action::read(1, broad_read(*kind));
        let has_cache = has_cache(&read, probed);
        let mut builder = Builder {
            setup,
            read,
            rank: if has_cache { Rank::Cache } else { Rank::Change },
            chains,
        };
        if !(setup.skips_snapshots && *kind == widest_read(setup)) {
            builder.commits();
            if has_cache || *kind == widest_read(setup) {
                builder.times();
            }
        }
        if *kind == widest_read(setup) {
            builder.rank = if has_cache && setup.capabilities.is_persistent {
                Rank::Cache
            } else {
                Rank::Fault
            };
            builder.recycling(probed);
            builder.promises();
            builder.accidents();
            builder.surroundings();
        }
        chains = builder.chains;
    }
    chains.extend(each_write_alone(setup));
    chains
}

/// In a row, one write may hide what the next changes, or rename what a cache has stored. The
/// open writer keeps the commit out of the main file, and the second time undoes a write that toggles.
fn each_write_alone(setup: &Setup) -> Vec<Chain> {
    let reads = || setup.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind)));
    let alone = |write| Chain {
        rank: Rank::Change,
        start: Start::default(),
        before: [open(), open_reader(1)].into_iter().chain(reads()).collect(),
        between: Vec::new(),
        experiments: vec![Steps::from_iter([write].into_iter().chain(reads())).into(); 2],
    };
    named_writes(setup)
        .into_iter()
        .filter(|_| setup.capabilities.is_persistent)
        .map(alone)
        .collect()
}

/// Whether some call of this read looked at file times, or answered without a snapshot.
fn has_cache(read: &Action, probed: &[&Probed]) -> bool {
    let paths = probed.iter().flat_map(|probe| &probe.paths);
    let mut traces = paths.flat_map(|path| {
        path.traces.iter().filter(|trace| {
            path.actions[trace.step] == *read
                && trace.step > 0
                && path.actions[trace.step - 1] == *read
        })
    });
    traces.any(|warm| {
        let did = |op| warm.points.iter().any(|point| point.event.op == op);
        warm.snapshots.is_empty() || (did(Op::Stat) && !did(Op::Open))
    })
}

fn open() -> Action {
    Action::open_writer(1)
}

fn close() -> Action {
    writer(WriterStep::Close)
}

fn cycle(commit: Action) -> Steps {
    vec![open(), commit, close()]
}

impl Builder<'_> {
    /// After `leading` the reader opens and reads. Then it reads again after each change.
    fn warm(&mut self, start: Start, leading: Steps, changes: Vec<Steps>) {
        self.add(start, [leading, vec![open_reader(1), self.read.clone()]].concat(), changes);
    }

    /// The reader opens only after the change.
    fn cold(&mut self, start: Start, change: Steps) {
        self.add(start, Vec::new(), vec![[change, vec![open_reader(1)]].concat()]);
    }

    fn add(&mut self, start: Start, before: Steps, changes: Vec<Steps>) {
        let then_read =
            |change: Steps| Experiment::from([change, vec![self.read.clone()]].concat());
        let experiments = changes.into_iter().map(then_read).collect();
        self.chains.push(Chain {
            rank: self.rank,
            start,
            before,
            between: Vec::new(),
            experiments,
        });
    }

    /// Starting the WAL again overwrites it in place, so its size stays.
    fn reuse_wal(&self) -> Steps {
        [housekeeping(self.setup, WriterStep::Checkpoint(Checkpoint::Restart)), vec![rewrite()]]
            .concat()
    }

    /// Most of them leave some usual cache key as it was: a size, a count, a counter or a sidecar.
    fn commits(&mut self) {
        let keep = |step| housekeeping(self.setup, step);
        let (first, last) = (values::id(0), values::id(SEVERAL_PAGES.rows - 1));
        let small = [
            vec![Edit::put(&*first)],
            vec![Edit::Delete(last.clone()), Edit::put(last)],
            vec![Edit::Delete(first)],
        ]
        .map(|edits| Action::commit(1, edits));
        // Other workloads would make the same write of each.
        let small: Vec<_> = small
            .into_iter()
            .filter(|_| self.setup.has_rows() && !self.setup.is_append_only())
            .collect();
        let named = named_writes(self.setup);
        let start = Start {
            writers_in_children: self.setup.capabilities.shares_process,
            ..usual_start(self.setup)
        };

        // A reader may leave its quiet ways for good once it has met a writer, so that comes last.
        let mut quiet: Vec<_> = small.iter().cloned().chain([grow()]).map(cycle).collect();
        quiet.extend(named.iter().cloned().map(cycle));
        quiet.push(vec![open(), grow()]);
        let mut live: Vec<_> =
            small.into_iter().chain([grow()]).chain(named).map(|commit| vec![commit]).collect();
        live.extend([
            self.reuse_wal(),
            keep(WriterStep::Spill(vec![Edit::Rewrite, Edit::Grow(1)])),
            [
                keep(WriterStep::Rollback),
                keep(WriterStep::Checkpoint(Checkpoint::Truncate)),
                vec![grow()],
            ]
            .concat(),
            [
                vec![Action::commit(1, vec![Edit::Shrink(8)])],
                keep(WriterStep::Vacuum),
                keep(WriterStep::Close),
            ]
            .concat(),
        ]);
        // A reader that has dropped its locks is left with sidecars that no longer exist.
        live.push(vec![close(), open(), grow()]);
        self.warm(start, vec![open(), rewrite()], live);
        self.warm(start, Vec::new(), quiet);
    }

    fn times(&mut self) {
        let has = |fault| self.setup.contract.has(fault);
        let (frozen, coarse) = (has(Fault::FrozenStat), has(Fault::CoarseStat));
        if coarse {
            let times = Action::Stat(if frozen { Times::Frozen } else { Times::Coarse });
            let same_size = vec![cycle(rewrite()), vec![open(), rewrite()], self.reuse_wal()];
            self.warm(usual_start(self.setup), vec![times], same_size);
        }
        // Some readers cache only files that have been left alone for a while.
        self.warm(
            Start { aged: true, ..usual_start(self.setup) },
            Vec::new(),
            vec![vec![open(), grow()]],
        );
    }

    /// Some caches and pools renew themselves on every Nth call. A commit comes just before each
    /// call that opened a file though the one before it, with nothing in between, did not.
    fn recycling(&mut self, probed: &[&Probed]) {
        for path in probed.iter().flat_map(|probe| &probe.paths) {
            let opens = |trace: &Trace| trace.points.iter().any(|point| point.event.op == Op::Open);
            for [earlier, later] in
                path.traces.iter().zip(path.traces.iter().skip(1)).map(<[_; 2]>::from)
            {
                if [earlier, later].iter().all(|it| path.actions[it.step] == self.read)
                    && !opens(earlier)
                    && opens(later)
                {
                    self.add(path.start, path.actions[..later.step].into(), vec![vec![grow()]]);
                }
            }
        }
    }

    fn promises(&mut self) {
        let contract = &self.setup.contract;
        let write =
            contract.refuses_writes.then(|| vec![Action::Reader(1, Request::ForbiddenWrite)]);
        let reuse =
            [Request::Close, Request::UseAfterClose, Request::Open].map(|it| Action::Reader(1, it));
        let promises: Vec<_> =
            write.into_iter().chain(contract.close_is_final.then(|| reuse.into())).collect();
        if !promises.is_empty() {
            self.warm(usual_start(self.setup), Vec::new(), promises);
        }
    }

    fn accidents(&mut self) {
        let has = |fault| self.setup.contract.has(fault);
        let (kills, sidecars, replace) =
            (has(Fault::Kill), has(Fault::Sidecars), has(Fault::Replace));
        let killed = |then: &[FileStep]| -> Steps {
            [open(), grow(), Action::kill_writer(1)]
                .into_iter()
                .chain(then.iter().copied().map(Action::Files))
                .collect()
        };
        if kills {
            let lost_index: &[_] = if sidecars { &[FileStep::RemoveShm] } else { &[] };
            self.warm(usual_start(self.setup), Vec::new(), vec![killed(lost_index)]);
            // A reader that holds a lock keeps the sidecars from being touched, so it comes later.
            self.cold(usual_start(self.setup), killed(lost_index));
        }
        if kills && sidecars {
            self.cold(usual_start(self.setup), killed(&[FileStep::GarbleShm, FileStep::JunkWal]));
        }
        for step in [FileStep::CreateWal, FileStep::CreateShm].into_iter().filter(|_| sidecars) {
            self.cold(usual_start(self.setup), vec![Action::Files(step)]);
        }
        for step in [FileStep::Overwrite, FileStep::Recreate]
            .into_iter()
            .filter(|_| self.setup.contract.has(Fault::Overwrite))
        {
            self.warm(usual_start(self.setup), cycle(rewrite()), vec![vec![Action::Files(step)]]);
        }
        if replace {
            let restore = vec![Action::Files(FileStep::Restore)];
            // The second brings every counter back to where it was, with other rows.
            for change in [restore.clone(), [restore, cycle(rewrite())].concat()] {
                self.warm(usual_start(self.setup), cycle(rewrite()), vec![change]);
            }
        }
    }

    fn surroundings(&mut self) {
        let contract = &self.setup.contract;
        let changes = || vec![cycle(rewrite()), vec![open(), grow()]];
        for path in OddPath::VARIANTS.iter().copied().filter(|_| contract.has(Fault::OddPaths)) {
            self.warm(Start { path: Some(path), ..usual_start(self.setup) }, Vec::new(), changes());
        }
        if contract.has(Fault::ReadOnlyDir) {
            self.warm(Start { read_only: true, ..usual_start(self.setup) }, Vec::new(), changes());
        }
        if contract.has(Fault::RollbackJournal) || !self.setup.uses_wal() {
            let spill = vec![
                Action::open_writer(2),
                Action::Writer(2, WriterStep::Spill(vec![Edit::Rewrite])),
            ];
            let kill = contract.has(Fault::Kill).then(|| vec![Action::kill_writer(2)]);
            let all = changes().into_iter().chain([spill]).chain(kill).collect();
            self.warm(
                Start { rollback_journal: self.setup.uses_wal(), ..usual_start(self.setup) },
                Vec::new(),
                all,
            );
        }
        if contract.has(Fault::ExclusiveLock) {
            let exclusive = vec![
                Action::Writer(2, WriterStep::Open { exclusive: true }),
                Action::commit(2, vec![Edit::Rewrite]),
            ];
            self.cold(usual_start(self.setup), exclusive.clone());
            self.warm(usual_start(self.setup), Vec::new(), vec![exclusive]);
        }
        if contract.has(Fault::SkipGeneration) {
            let bare = writer(WriterStep::Commit { edits: vec![Edit::Rewrite], bare: true });
            let frozen = contract.has(Fault::FrozenStat).then_some(Action::Stat(Times::Frozen));
            self.warm(
                usual_start(self.setup),
                frozen.into_iter().collect(),
                vec![cycle(bare.clone()), vec![open(), bare]],
            );
        }
    }
}
