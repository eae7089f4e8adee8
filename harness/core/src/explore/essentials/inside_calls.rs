//! The catalogue's interruptions, each at the points of a probed call at which it aims.

use super::experiment::{Chain, Experiment, Rank};
use super::probes::{ProbeRun, Purpose};
use crate::catalogue::steps::{close, open, rewrite};
use crate::catalogue::{self, Aim, Gap, Interruption, PausedCall, Profile};
use crate::evidence::{Shape, Trace, Window, windows, writer_windows};
use crate::process::errno;
use crate::schedule::{Action, Point, Step};
use staleproof_intercept::{Event, Op, Role};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// At a learnt size only the last windows are new.
const WINDOWS_AT_SIZE: usize = 6;
const REOPENINGS: u32 = 4;
/// A background task that ticks repeats itself after so many.
const BACKGROUND_SNAPSHOTS: usize = 4;

/// The operations up to a window before the first snapshot, with their call if not all calls share them.
type Prefix<'a> = (Option<&'a Action>, Shape);

/// A call of a probe, with all that came before it.
struct ProbedCall<'a> {
    profile: &'a Profile,
    run: &'a ProbeRun,
    trace: &'a Trace,
}

pub fn chains(profile: &Profile, runs: &[ProbeRun]) -> Vec<Chain> {
    let mut calls = Vec::new();
    for run in runs.iter().filter(|run| run.purpose != Purpose::OwnWrite) {
        calls.extend(run.traces.iter().map(|trace| ProbedCall { profile, run, trace }));
    }
    calls.sort_by_key(|call| !call.is_preferred());
    let mut planned: Vec<&ProbedCall> = Vec::new();
    let mut prefixes = Vec::new();
    let mut chains = Vec::new();
    for call in &calls {
        if planned.iter().any(|other| call.is_like(other)) {
            continue;
        }
        planned.push(call);
        if call.trace.caller.is_reader() {
            chains.extend(call.in_windows(&mut prefixes));
        }
        if call.is_at_learnt_size() {
            continue;
        }
        if call.trace.caller.is_reader() {
            chains.extend(call.with_second_calls());
            chains.extend(call.at_fallible_operations());
        } else {
            chains.extend(call.in_writer_windows());
        }
    }
    chains
}

impl<'a> ProbedCall<'a> {
    fn action(&self) -> &'a Action {
        &self.run.actions[self.trace.step]
    }

    fn before(&self) -> &'a [Action] {
        &self.run.actions[..self.trace.step]
    }

    fn is_at_learnt_size(&self) -> bool {
        self.run.purpose == Purpose::LearntSize
    }

    fn last_read(&self) -> Option<usize> {
        self.before().iter().rposition(Action::is_read)
    }

    fn is_warm(&self) -> bool {
        self.last_read().is_some()
    }

    /// Of two calls that are alike, a warm one's experiments can share a start. At a learnt size a
    /// cold one saves a long read.
    fn is_preferred(&self) -> bool {
        if self.is_at_learnt_size() { !self.is_warm() } else { self.is_warm() }
    }

    fn is_like(&self, other: &ProbedCall) -> bool {
        // With no snapshot, the number of pages decides where a pause can tear.
        let unlocked_length =
            |call: &ProbedCall| call.trace.snapshots.is_empty().then_some(call.trace.points.len());
        self.action() == other.action()
            && self.run.start.rows == other.run.start.rows
            && unlocked_length(self) == unlocked_length(other)
            && (self.trace.caller.is_reader() || self.is_warm() == other.is_warm())
            && self.trace.shape() == other.trace.shape()
    }

    fn interruptions(&self) -> Vec<Interruption> {
        let call = PausedCall {
            caller: self.trace.caller,
            action: self.action(),
            writer_open: self.trace.writer_open,
            last_read: self.last_read().map(|index| &self.before()[index]),
        };
        catalogue::interruptions(self.profile, &call)
    }

    /// For each of these points, each interruption with this aim.
    fn experiments(&self, aim: Aim, indexes: impl IntoIterator<Item = usize>) -> Vec<Experiment> {
        let mut interruptions = self.interruptions();
        interruptions.retain(|interruption| interruption.aim == aim);
        let mut experiments = Vec::new();
        for index in indexes {
            experiments.extend(interruptions.iter().map(|it| self.experiment(index, &it.steps)));
        }
        experiments
    }

    fn experiment(&self, index: usize, actions: &[Action]) -> Experiment {
        let point = self.trace.points[index];
        let mut steps = vec![Step::paused(self.action().clone(), point)];
        steps.extend(actions.iter().cloned().map(Step::from));
        Experiment { steps, aim: Some((point, self.trace.shape_until(index))) }
    }

    fn chains(&self, rank: Rank, experiments: Vec<Experiment>) -> Vec<Chain> {
        let caller = self.trace.caller;
        // The read shows whether the last experiment has poisoned a cache, and warms the reader again.
        let since_read = self.last_read().map_or(&[][..], |read| &self.before()[read..]);
        let had_writer =
            self.run.traces.iter().any(|it| Some(it.step) == self.last_read() && it.writer_open);
        let between = [&[if had_writer { open() } else { close() }], since_read].concat();
        let mut start = self.run.start;
        if !caller.is_reader() {
            start = catalogue::start_for_paused_writer(self.profile, start);
        }
        // A different read in between would warm what this one must find cold.
        let is_request = caller.is_reader() && !caller.is_background();
        let can_share_start =
            self.is_warm() && (!is_request || since_read.first() == Some(self.action()));
        Chain { rank, start, before: self.before().into(), between, experiments }
            .divided(self.profile, can_share_start)
    }

    /// What a window before the first snapshot has in common with others. Cold reads all begin alike.
    /// A warm one that connects anew has seen nothing of the sidecars until it looks at one.
    fn prefix(&self, index: usize) -> Option<Prefix<'a>> {
        let (shape, passed) = (self.trace.shape_until(index), &self.trace.points[..=index]);
        if !self.is_warm() {
            return Some((None, shape));
        }
        let connects = passed.iter().any(|point| point.event.op == Op::Open)
            && passed.iter().all(|point| point.event.role == Role::Db);
        connects.then(|| (Some(self.action()), shape.without_sidecars()))
    }

    /// Those that no call with one of the known `prefixes` has already had.
    fn new_windows(&self, prefixes: &mut Vec<Prefix<'a>>) -> Vec<Window> {
        let snapshots = &self.trace.snapshots;
        let mut found = windows(self.trace);
        if self.trace.caller.is_background()
            && let Some(later) = snapshots.get(BACKGROUND_SNAPSHOTS)
        {
            found.retain(|window| self.is_at_learnt_size() || window.index < later.start);
            let ends = snapshots[..BACKGROUND_SNAPSHOTS].iter().map(|range| range.end - 1);
            found.extend(ends.map(|index| Window { index, gap: Gap::InsideSnapshot }));
        }
        let first_snapshot = snapshots.first().map_or(0, |snapshot| snapshot.start);
        if self.is_at_learnt_size() {
            found.retain(|window| {
                window.gap < Gap::WhileAttaching && window.index >= first_snapshot
            });
            found.sort_by_key(|window| (window.gap, Reverse(window.index)));
            found.truncate(WINDOWS_AT_SIZE);
        }
        let mut new = Vec::new();
        for window in found {
            if window.index < first_snapshot
                && let Some(prefix) = self.prefix(window.index)
            {
                if prefixes.contains(&prefix) {
                    continue;
                }
                prefixes.push(prefix);
            }
            new.push(window);
        }
        new
    }

    fn in_windows(&self, prefixes: &mut Vec<Prefix<'a>>) -> Vec<Chain> {
        let (found, interruptions) = (self.new_windows(prefixes), self.interruptions());
        let mut experiments = Vec::new();
        for window in &found {
            // Only a change to rows that were read already can tear a read in pages.
            if self.is_at_learnt_size()
                && window.gap == Gap::BetweenSnapshots
                && self.profile.has_rows
            {
                let steps = [rewrite(), Action::resume(self.trace.caller.process)];
                experiments.push(self.experiment(window.index, &steps));
            }
            let aimed = interruptions.iter().filter(|it| it.is_aimed_at(window.gap));
            experiments.extend(aimed.map(|it| self.experiment(window.index, &it.steps)));
        }
        let rank = match found.first().map(|window| window.gap) {
            _ if self.is_at_learnt_size() => Rank::LearntSize,
            Some(Gap::BetweenSnapshots | Gap::AmongUnlockedReads) => Rank::Unprotected,
            Some(Gap::AroundSidecarLook | Gap::AfterLook) => Rank::Look,
            _ => Rank::Protected,
        };
        self.chains(rank, experiments)
    }

    /// A second call needs a cache that is about to be filled or a handle that is in use, so the
    /// first and last operations count too.
    fn with_second_calls(&self) -> Vec<Chain> {
        let points = &self.trace.points;
        let Some(last) = points.len().checked_sub(1) else { return Vec::new() };
        let mut indexes = BTreeSet::from([0, last]);
        if !self.trace.caller.is_background() {
            let found = windows(self.trace).into_iter().filter(|it| it.gap != Gap::WhileAttaching);
            indexes.extend(found.map(|window| window.index));
        }
        let sleeps = (0..last).filter(|index| points[*index].event.op == Op::Sleep);
        indexes.extend(sleeps.take(BACKGROUND_SNAPSHOTS));
        indexes.extend(self.trace.snapshots.last().map(|range| range.end - 1));
        let mut experiments = self.experiments(Aim::WindowsAndEnds, indexes);
        experiments.extend(self.while_handle_is_in_use());
        self.chains(Rank::Look, experiments)
    }

    /// A call that waits for the handle gets its turn when this one has ended, or is opening the
    /// database anew.
    fn while_handle_is_in_use(&self) -> Vec<Experiment> {
        let in_use =
            |window: &Window| matches!(window.gap, Gap::AmongUnlockedReads | Gap::InsideSnapshot);
        let Some(index) = windows(self.trace).into_iter().filter(in_use).map(|it| it.index).max()
        else {
            return Vec::new();
        };
        let event = Event { op: Op::Open, role: Role::Db };
        let opened =
            self.trace.points[..index].iter().filter(|point| point.event == event).count() as u32;
        let mut experiments = Vec::new();
        for whole in self.experiments(Aim::HandleInUse, [index]) {
            for occurrence in opened + 1..=opened + REOPENINGS {
                let resume = Action::resume(self.trace.caller.process);
                let mut reopening = whole.clone();
                reopening.steps.insert(
                    whole.steps.len() - 1,
                    Step::paused(resume, Point { event, occurrence }),
                );
                experiments.push(reopening);
            }
            experiments.push(whole);
        }
        experiments
    }

    fn at_fallible_operations(&self) -> Vec<Chain> {
        let points = &self.trace.points;
        let is_chosen = |index: &usize| {
            let point = points[*index];
            let is_last = || points[index + 1..].iter().all(|later| later.event != point.event);
            errno(point.event.op).is_some() && (point.occurrence == 1 || is_last())
        };
        self.chains(
            Rank::Fault,
            self.experiments(Aim::FallibleOperations, (0..points.len()).filter(is_chosen)),
        )
    }

    fn in_writer_windows(&self) -> Vec<Chain> {
        // Only a reader that has answered can have kept something of a commit.
        let first_windows = match (self.action().commits(), self.is_warm()) {
            (true, false) => return Vec::new(),
            (true, true) => 2,
            (false, false) => 1,
            (false, true) => 0,
        };
        let indexes = writer_windows(self.trace);
        let mut chains =
            self.chains(Rank::Writer, self.experiments(Aim::WriterWindows, indexes.clone()));
        for experiment in
            self.experiments(Aim::FirstWriterWindows, indexes.into_iter().take(first_windows))
        {
            chains.extend(self.chains(Rank::Writer, vec![experiment]));
        }
        chains
    }
}
