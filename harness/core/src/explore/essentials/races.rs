//! One decisive action in each window that the probes have shown.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::{Path, Probed};
use crate::backend::How;
use crate::contract::Fault;
use crate::evidence::{Gap, Shape, Trace, Window, windows, writer_windows};
use crate::explore::scenes::{grow, housekeeping, named_writes, open_reader, rewrite, writer};
use crate::process::errno;
use crate::schedule::Point;
use crate::schedule::{Action, Checkpoint, ProcessId, Step, Until, WriterStep, broad_read};
use crate::setup::Setup;
use staleproof_intercept::{Event, Op, Role};
use staleproof_model::Request;
use std::collections::BTreeSet;

/// At a learnt size only the last windows are new.
const WINDOWS_AT_SIZE: usize = 6;
const REOPENINGS: u32 = 4;
const BACKGROUND_SNAPSHOTS: usize = 4;

/// What a peer should do in this window. `writer_open` is whether `w1` is open there.
pub fn decisive(setup: &Setup, gap: Gap, writer_open: bool) -> Vec<Vec<Action>> {
    let arrive = |commit| {
        (!writer_open)
            .then(|| Action::open_writer(1))
            .into_iter()
            .chain([commit])
            .collect::<Vec<_>>()
    };
    // The close moves the commit into the main file, and the checkpoint does if the close cannot.
    let whole = |commit| {
        let mut steps =
            [arrive(commit), housekeeping(setup, WriterStep::Checkpoint(Checkpoint::Truncate))]
                .concat();
        steps.extend(housekeeping(setup, WriterStep::Close).pop());
        steps.extend(setup.backend.writer.as_ref().map(|_| writer(WriterStep::Close)));
        steps
    };
    match gap {
        Gap::BetweenSnapshots => {
            // A lone named write is what the commit of rows becomes.
            let named = named_writes(setup)
                .into_iter()
                .filter(|_| setup.has_rows() || setup.backend.writes.len() > 1);
            let rows =
                (setup.has_rows() || setup.backend.writes.len() == 1).then(|| arrive(grow()));
            rows.into_iter().chain(named.map(|write| vec![write])).collect()
        }
        // A change of size is the easier to notice, and the more damaging.
        Gap::AmongUnlockedReads => vec![whole(rewrite()), whole(grow())],
        Gap::AroundSidecarLook if !writer_open => vec![arrive(grow()), whole(grow())],
        _ => vec![whole(grow())],
    }
}

/// With the read that it belongs to, if it is not common to all.
type WayIn = (Option<String>, Shape);

/// A call of a probe, with all that came before it.
struct ProbedCall<'a> {
    path: &'a Path,
    trace: &'a Trace,
}

pub fn chains(setup: &Setup, probed: &[&Probed]) -> Vec<Chain> {
    let paths = probed.iter().flat_map(|probe| &probe.paths);
    let mut probed_calls: Vec<_> = paths
        .flat_map(|path| path.traces.iter().map(move |trace| ProbedCall { path, trace }))
        .collect();
    // Of two alike, keep the one whose experiments can share a start.
    probed_calls
        .sort_by_key(|probed_call| probed_call.is_at_learnt_size() == probed_call.is_warm());
    let (mut known, mut shared, mut chains) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let mut calls: Vec<&Action> = Vec::new();
    for probed_call in &probed_calls {
        let reads_pages =
            probed_call.trace.snapshots.is_empty().then_some(probed_call.trace.points.len());
        let call = calls.iter().position(|call| *call == probed_call.call()).unwrap_or_else(|| {
            calls.push(probed_call.call());
            calls.len() - 1
        });
        let is_new = known.insert((
            call,
            probed_call.path.start.rows,
            probed_call.trace.shape(),
            reads_pages,
            !probed_call.trace.caller.is_reader() && probed_call.is_warm(),
        ));
        if is_new && probed_call.trace.caller.is_reader() {
            chains.extend(probed_call.reader_chains(setup, &mut shared));
            if !probed_call.is_at_learnt_size() {
                chains.extend(probed_call.concurrent_chains(setup));
                chains.extend(probed_call.failing_chains(setup));
            }
        } else if is_new && !probed_call.is_at_learnt_size() {
            chains.extend(probed_call.writer_chains(setup));
        }
    }
    chains
}

impl ProbedCall<'_> {
    fn call(&self) -> &Action {
        &self.path.actions[self.trace.step]
    }

    fn before(&self) -> &[Action] {
        &self.path.actions[..self.trace.step]
    }

    fn last_read(&self) -> Option<usize> {
        self.before()
            .iter()
            .rposition(|action| matches!(action, Action::Reader(_, Request::Read(_))))
    }

    fn is_warm(&self) -> bool {
        self.last_read().is_some()
    }

    fn is_at_learnt_size(&self) -> bool {
        self.path.is_at_learnt_size
    }

    fn experiment(&self, index: usize, inside: Vec<Action>) -> Experiment {
        let point = self.trace.points[index];
        let paused = Step { until: Some(Until::Point(point)), ..self.call().clone().into() };
        let rest =
            inside.into_iter().chain([Action::resume(self.trace.caller.process)]).map(Step::from);
        Experiment {
            steps: [paused].into_iter().chain(rest).collect(),
            aim: Some((point, self.trace.shape_until(index))),
        }
    }

    fn chain(&self, setup: &Setup, rank: Rank, experiments: Vec<Experiment>) -> Vec<Chain> {
        // The read shows whether the last experiment has poisoned a cache, and warms the reader again.
        let since_read = self.last_read().map_or(&[][..], |read| &self.before()[read..]);
        let had_writer =
            self.path.traces.iter().any(|it| Some(it.step) == self.last_read() && it.writer_open);
        let writer_as_before =
            if had_writer { Action::open_writer(1) } else { writer(WriterStep::Close) };
        let between = [&[writer_as_before], since_read].concat();
        let whole = Chain {
            rank,
            start: crate::schedule::Start {
                silent_commits: setup.contract.has(Fault::SilentCommit)
                    && !self.trace.caller.is_reader(),
                ..self.path.start
            },
            before: self.before().into(),
            between,
            experiments,
        };
        // A different read in between would warm what this one must find cold.
        let repeats = !self.trace.caller.is_reader()
            || self.trace.caller.is_background()
            || since_read.first() == Some(self.call());
        whole.divided(setup, self.is_warm() && repeats)
    }

    /// What a window before the first snapshot has in common with others. Cold reads all begin alike.
    /// A warm one that connects anew has seen nothing of the sidecars until it looks at one.
    fn way_in(&self, index: usize) -> Option<WayIn> {
        let (shape, passed) = (self.trace.shape_until(index), &self.trace.points[..=index]);
        if !self.is_warm() {
            return Some((None, shape));
        }
        let connects = passed.iter().any(|point| point.event.op == Op::Open)
            && passed.iter().all(|point| point.event.role == Role::Db);
        connects.then(|| (Some(self.call().words().1), shape.without_sidecars()))
    }

    fn reader_chains(&self, setup: &Setup, shared: &mut BTreeSet<WayIn>) -> Vec<Chain> {
        let mut found = windows(self.trace);
        // A background task that ticks repeats itself.
        if let (true, Some(later)) =
            (self.trace.caller.is_background(), self.trace.snapshots.get(BACKGROUND_SNAPSHOTS))
        {
            found.retain(|window| self.is_at_learnt_size() || window.index < later.start);
            let first_reload = self
                .trace
                .snapshots
                .iter()
                .filter_map(|range| range.end.checked_sub(1))
                .take(BACKGROUND_SNAPSHOTS);
            found.extend(first_reload.map(|index| Window { index, gap: Gap::InsideSnapshot }));
        }
        let first_snapshot = self.trace.snapshots.first().map_or(0, |snapshot| snapshot.start);
        if self.is_at_learnt_size() {
            found.retain(|window| {
                window.gap < Gap::WhileAttaching && window.index >= first_snapshot
            });
            found.sort_by_key(|window| (window.gap, usize::MAX - window.index));
            found.truncate(WINDOWS_AT_SIZE);
        }
        found.retain(|window| {
            window.index >= first_snapshot
                || self.way_in(window.index).is_none_or(|way| shared.insert(way))
        });
        let experiments = |window: &Window| {
            let mut actions = decisive(setup, window.gap, self.trace.writer_open);
            // Only a change to rows that were read already can tear a read in pages.
            if self.is_at_learnt_size() && window.gap == Gap::BetweenSnapshots && setup.has_rows() {
                actions.insert(0, vec![rewrite()]);
            }
            actions
                .into_iter()
                .map(|inside| self.experiment(window.index, inside))
                .collect::<Vec<_>>()
        };
        let rank = match found.first().map(|window| window.gap) {
            _ if self.is_at_learnt_size() => Rank::LearntSize,
            Some(Gap::BetweenSnapshots | Gap::AmongUnlockedReads) => Rank::Unprotected,
            Some(Gap::AroundSidecarLook | Gap::AfterLook) => Rank::Look,
            _ => Rank::Protected,
        };
        self.chain(setup, rank, found.iter().flat_map(experiments).collect())
    }

    /// A write and a whole second request, inside the first. Each needs a cache that is about to be
    /// filled or a handle that is in use, so the first and last operations count too.
    fn concurrent_chains(&self, setup: &Setup) -> Vec<Chain> {
        let in_background = self.trace.caller.is_background();
        let is_request = setup.capabilities.concurrent
            && matches!(self.call(), Action::Reader(_, Request::Read(_)));
        let (points, Some(last)) = (&self.trace.points, self.trace.points.len().checked_sub(1))
        else {
            return Vec::new();
        };
        if !is_request && !in_background {
            return Vec::new();
        }
        let second = if in_background {
            self.last_read().map(|read| self.before()[read].clone())
        } else {
            Some(self.call().clone())
        };
        let windows = windows(self.trace)
            .into_iter()
            .filter(|window| !in_background && window.gap != Gap::WhileAttaching)
            .map(|window| window.index);
        let sleeps = (0..last)
            .filter(|index| points[*index].event.op == Op::Sleep)
            .take(BACKGROUND_SNAPSHOTS);
        let snapshot_end = self.trace.snapshots.last().map(|range| range.end - 1);
        let places: BTreeSet<_> =
            windows.chain(sleeps).chain(snapshot_end).chain([0, last]).collect();
        // The reader's own write may be all that clears its cache.
        let own = named_writes(setup)
            .into_iter()
            .zip(&setup.backend.writes)
            .filter(|(_, write)| matches!(write.how, How::Reader) && setup.has_rows());
        let cycle = decisive(setup, Gap::InsideSnapshot, self.trace.writer_open);
        let writes: Vec<_> = cycle.into_iter().chain(own.map(|(write, _)| vec![write])).collect();
        let experiments =
            places.into_iter().flat_map(|index| writes.iter().map(move |write| (index, write)));
        let experiments = experiments.map(|(index, write)| {
            self.experiment(index, write.iter().cloned().chain(second.clone()).collect())
        });
        let overtaking = second
            .iter()
            .filter(|_| !in_background)
            .flat_map(|second| self.overtaking(second, &writes[0]));
        self.chain(setup, Rank::Look, experiments.chain(overtaking).collect())
    }

    /// The second request comes before the write, and may wait for a handle that the first is using.
    /// It gets its turn when the first has ended, or is opening the database anew.
    fn overtaking(&self, second: &Action, write: &[Action]) -> Vec<Experiment> {
        let event = Event { op: Op::Open, role: Role::Db };
        let in_use =
            |window: &Window| matches!(window.gap, Gap::AmongUnlockedReads | Gap::InsideSnapshot);
        let Some(Window { index, .. }) =
            windows(self.trace).into_iter().filter(in_use).max_by_key(|window| window.index)
        else {
            return Vec::new();
        };
        let whole = self.experiment(index, [std::slice::from_ref(second), write].concat());
        let opened =
            self.trace.points[..index].iter().filter(|point| point.event == event).count() as u32;
        let reopening = |occurrence| {
            let mut experiment = whole.clone();
            let until = Some(Until::Point(Point { event, occurrence }));
            experiment.steps.insert(
                whole.steps.len() - 1,
                Step { until, ..Action::Resume(self.trace.caller).into() },
            );
            experiment
        };
        (opened + 1..=opened + REOPENINGS).map(reopening).chain([whole.clone()]).collect()
    }

    /// The first and the last operation of each kind fails.
    fn failing_chains(&self, setup: &Setup) -> Vec<Chain> {
        let points = &self.trace.points;
        let may_fail = |index: &usize| {
            setup.contract.has(Fault::IoErrors) && errno(points[*index].event.op).is_some()
        };
        let is_last = |index: usize| {
            points[index + 1..].iter().all(|later| later.event != points[index].event)
        };
        let fail = |index| {
            let mut experiment = self.experiment(index, vec![Action::Fail(1)]);
            experiment.steps.pop();
            experiment
        };
        let places = (0..points.len())
            .filter(may_fail)
            .filter(|index| points[*index].occurrence == 1 || is_last(*index));
        self.chain(setup, Rank::Fault, places.map(fail).collect())
    }

    fn writer_chains(&self, setup: &Setup) -> Vec<Chain> {
        let (ProcessId::Writer(number), Action::Writer(_, step)) =
            (self.trace.caller.process, self.call())
        else {
            return Vec::new();
        };
        let commits = matches!(step, WriterStep::Commit { .. });
        // Only a reader that has answered can have kept something of a commit.
        if commits && !self.is_warm() {
            return Vec::new();
        }
        let reads = setup.contract.reads.iter().map(|kind| Action::read(1, broad_read(*kind)));
        let reading: Vec<_> =
            (!self.is_warm()).then(|| open_reader(1)).into_iter().chain(reads).collect();
        let points = writer_windows(self.trace);
        let read_inside = points.iter().map(|index| self.experiment(*index, reading.clone()));
        let mut chains = self.chain(setup, Rank::Writer, read_inside.collect());
        for index in points
            .into_iter()
            .filter(|_| setup.contract.has(Fault::Kill) && (commits || !self.is_warm()))
            .take(1 + usize::from(commits))
        {
            let mut killed = self
                .experiment(index, [vec![Action::kill_writer(number)], reading.clone()].concat());
            killed.steps.pop();
            chains.extend(self.chain(setup, Rank::Writer, vec![killed]));
        }
        chains
    }
}
