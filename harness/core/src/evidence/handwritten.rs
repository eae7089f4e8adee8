//! Builds lists of observations for the tests of this module.

use super::{FileState, Files, Look, Observation, Observed, Work};
use crate::actor::{Activity, WriterOutcome};
use crate::schedule::{Point, Schedule, Start, Until, Who, WriterStep};
use staleproof_intercept::{Effect, Role};
use staleproof_model::{Answer, Outcome, Read, Request};

pub const R1: Who = Who::Reader(1);
pub const W1: Who = Who::Writer(1);

/// The sizes of the database, the WAL, the index and the journal.
pub type Sizes = [Option<u64>; 4];
pub const CLEAN: Sizes = [Some(8192), None, None, None];
pub const LIVE: Sizes = [Some(8192), Some(4152), Some(32768), None];
pub const GROWN: Sizes = [Some(12288), None, None, None];

fn files(sizes: Sizes) -> Files {
    Files(sizes.map(|size| Some(FileState { size: size?, inode: 1, modified: (0, 0) })))
}

/// From a list such as "stat db, read db", numbering each among its like.
pub fn points(operations: &str) -> Vec<Point> {
    let mut points: Vec<Point> = Vec::new();
    for operation in operations.split_terminator(", ") {
        let schedule: Schedule = format!("r1 scan until {operation} #1").parse().unwrap();
        let Some(Until::Point(Point { event, .. })) = schedule.steps[0].until else {
            unreachable!()
        };
        let earlier = points.iter().filter(|point| point.event == event).count();
        points.push(Point { event, occurrence: earlier as u32 + 1 });
    }
    points
}

pub struct Story(pub Vec<Observed>);

impl Story {
    pub fn new() -> Self {
        Story::starting(Start::default())
    }

    pub fn starting(start: Start) -> Self {
        Story(vec![Observed { at: 1, what: Observation::Began(start, files(CLEAN)) }])
    }

    /// A line holds one stretch, with the call before it and the reply after it.
    pub fn then(mut self, what: Observation) -> Self {
        let last = self.0.last().unwrap();
        let line_has_run = self.0.iter().any(|it| it.at == last.at && it.what.look().is_some());
        let begins_line =
            line_has_run && matches!(what, Observation::Called(..) | Observation::Ran(..));
        self.0.push(Observed { at: last.at + usize::from(begins_line), what });
        self
    }

    pub fn scan(self) -> Self {
        self.then(Observation::Called(R1, Work::Request(Request::Read(Read::Scan)).into()))
    }

    /// Brackets enclose a snapshot.
    pub fn run(self, who: Who, operations: &str, effects: &[Effect], after: Sizes) -> Self {
        let last_look = self.0.iter().rev().find_map(|it| it.what.look());
        let (before, after) = (last_look.map_or(files(CLEAN), |look| look.after), files(after));
        let changed = [0, 1, 2, 3].map(|index| before.0[index] != after.0[index]);
        let guards = operations.split(", ").enumerate().flat_map(|(index, operation)| {
            let begins = operation.contains('[').then_some((index + 1, Effect::Guarded(Role::Shm)));
            begins
                .into_iter()
                .chain(operation.contains(']').then_some((index, Effect::Releasing(Role::Shm))))
        });
        let activity = Activity {
            points: points(&operations.replace(['[', ']'], "")),
            effects: effects.into(),
            guards: guards.collect(),
            ..Activity::default()
        };
        self.then(Observation::Ran(
            who,
            activity,
            Look { before, after, changed, ..Look::default() }.into(),
        ))
    }

    pub fn reply(self) -> Self {
        self.then(Observation::Replied(R1, Outcome::Answered(Answer::Rows(Vec::new()))))
    }

    /// A whole call of the reader that leaves the files as `after`.
    pub fn read(self, after: Sizes) -> Self {
        self.scan().run(R1, "read db", &[], after).reply()
    }

    pub fn attempt(self, step: WriterStep, after: Sizes, outcome: WriterOutcome) -> Self {
        let called = self.then(Observation::Called(W1, Work::Write(step).into()));
        called.run(W1, "", &[], after).then(Observation::Wrote(W1, outcome))
    }

    pub fn write(self, step: WriterStep, after: Sizes) -> Self {
        self.attempt(step, after, WriterOutcome::Done)
    }

    /// Opens the writer and commits.
    pub fn commit(self) -> Self {
        let open = self.write(WriterStep::Open { exclusive: false }, LIVE);
        open.write(WriterStep::Commit { edits: Vec::new(), bare: false }, LIVE)
    }
}
