//! Turns a story into the observations that a case would record.
//!
//! A story is scenario lines separated by `;`. After a `:` come a step's operations, in which
//! brackets enclose a snapshot, braces a hold of the write lock, and `...` is a pause.
//! After ` + ` come remarks: sizes such as
//! `wal=0` and `-shm`, effects, and how the call ended. A writer's step changes the files as
//! SQLite would, unless it is `inert` or does not succeed.

use crate::catalogue::faults::{replace, sidecars};
use crate::evidence::{CaseState, FileChange, Observation, Observed};
use crate::files::{FileState, Files};
use crate::process::Activity;
use crate::schedule::{
    Action, Caller, Operation, Point, ProcessId, Schedule, Slot, Until, WriterStep,
};
use crate::workload::WriterOutcome;
use staleproof_intercept::{Effect, LockStage, Role};
use staleproof_model::{Answer, ErrorKind, Outcome, ReadError, Request};
use std::collections::BTreeMap;
use std::time::Duration;

const PHRASES: [(&str, &str); 6] = [
    ("WARM", "r1 open; r1 scan"),
    ("CYCLE", "COMMIT; w1 close"),
    ("COMMIT", "w1 open; w1 commit put a"),
    ("LOAD", "open db, read db, SNAPSHOT"),
    ("ATTACH", "open db, lock db, open wal, SNAPSHOT"),
    ("SNAPSHOT", "[lock shm, read db, read db, unlock shm]"),
];
const ROLES: [&str; 4] = ["db", "wal", "shm", "journal"];

#[derive(Default)]
struct Story {
    observations: Vec<Observed>,
    now: CaseState,
    lines: usize,
    states: usize,
    /// Of each call so far.
    points: BTreeMap<Caller, Vec<Point>>,
}

fn parse(line: &str) -> Schedule {
    line.parse().expect(line)
}

pub fn observe(story: &str) -> Vec<Observed> {
    let text = PHRASES.iter().fold(story.to_string(), |text, (name, it)| text.replace(name, it));
    let (starts, steps): (Vec<_>, Vec<_>) =
        text.split(';').map(str::trim).partition(|line| line.starts_with("start"));
    let mut story = Story::default();
    let files = edited(Files::default(), ["db=8192"]).after;
    story
        .record(Observation::Began(parse(&format!("{}\nr1 open", starts.join("\n"))).start, files));
    let mut time = Duration::from_secs(1000);
    for (index, line) in steps.into_iter().enumerate() {
        let (line, remarks) = line.split_once(" + ").unwrap_or((line, ""));
        let (line, operations) = line.split_once(':').unwrap_or((line, ""));
        let step = parse(line).steps.remove(0);
        let reader = if let Action::Reader(number, _) = step.action { Some(number) } else { None };
        story.record(Observation::Step { index, reader });
        if text.contains("clock") {
            story.record(Observation::Time(time));
        }
        if let Action::Clock(span) = step.action {
            time += span;
        }
        let until = if let Some(Until::Point(point)) = step.until { Some(point) } else { None };
        story.step(step.action, until, operations, &remarks.split(' ').collect::<Vec<_>>());
        story.lines += 1;
    }
    story.observations
}

/// Besides sizes, it knows `wrote-db`, `new-db` for another inode, and `rewritten-db` for bytes
/// that changed with no traced write.
fn edited<'a>(before: Files, remarks: impl IntoIterator<Item = &'a str>) -> FileChange {
    let mut change = FileChange { before, after: before, ..FileChange::default() };
    for remark in remarks {
        change.created.extend(remark.strip_prefix("created=").map(String::from));
        let (name, size) = remark.split_once('=').unwrap_or((remark, ""));
        let (verb, role) = name.split_once('-').unwrap_or(("size", name));
        let Some(role) = ROLES.iter().position(|name| *name == role) else { continue };
        let file = &mut change.after.0[role];
        match verb {
            "size" => {
                *file = Some(FileState { size: size.parse().unwrap(), inode: 1, modified: (0, 0) })
            }
            "" => *file = None,
            "new" => file.as_mut().unwrap().inode += 1,
            "rewritten" => change.rewritten[role] = true,
            _ => {}
        }
        change.changed[role] |= verb == "wrote" || *file != before.0[role];
    }
    change
}

impl Story {
    fn record(&mut self, what: Observation) {
        let observed = Observed { at: self.lines + 1, what };
        self.now.advance(&observed);
        self.observations.push(observed);
    }

    fn step(&mut self, action: Action, until: Option<Point>, operations: &str, remarks: &[&str]) {
        let (files, fails) = (self.now.files, matches!(action, Action::Fail(_)));
        if remarks.contains(&"final") {
            self.record(Observation::ExcusesEnded);
        }
        let (caller, operation) = match action {
            _ if remarks.contains(&"skipped") => {
                return self.record(Observation::Skipped("cannot".into()));
            }
            Action::Reader(number, request) => (
                self.now.free_slot(ProcessId::Reader(number)).unwrap(),
                Some(Operation::Request(request)),
            ),
            Action::Inspect(number) => (Caller::reader(number), Some(Operation::Inspect)),
            Action::Settle(number) => (Caller::background(number), Some(Operation::Settle)),
            Action::Writer(number, step) => (Caller::writer(number), Some(Operation::Write(step))),
            Action::Resume(caller) => (self.now.resumed(caller).unwrap(), None),
            Action::Fail(number) => (Caller::reader(number), None),
            Action::Kill(process) | Action::Crash(process) => {
                let caller = process.slot(Slot::First);
                if self.now.is_committing(caller) {
                    self.states += 1;
                    let matters = !remarks.contains(&"inert");
                    self.record(Observation::LeftInDoubt { state: self.states, matters });
                }
                return self.record(Observation::Killed(process, edited(files, []).into()));
            }
            Action::Files(replace::BACKUP) => {
                return self.record(Observation::BackedUp(self.states));
            }
            Action::Files(step) => {
                let change = match step {
                    sidecars::CREATE_WAL => "wal=0",
                    sidecars::REMOVE_WAL => "-wal",
                    sidecars::JUNK_WAL => "wal=5000",
                    sidecars::CREATE_SHM => "shm=0",
                    sidecars::REMOVE_SHM => "-shm",
                    sidecars::GARBLE_SHM => "wrote-shm",
                    _ => "wrote-db -wal -shm",
                };
                let change = edited(files, change.split(' '));
                return self.record(Observation::Edited(step, change.into()));
            }
            Action::Stat(times) => return self.record(Observation::Times(times)),
            Action::Clock(_) => return self.record(Observation::Passed),
        };
        if let Some(operation) = operation {
            self.points.remove(&caller);
            self.record(Observation::Called(caller, operation.into()));
        }
        let pauses = operations.ends_with("...");
        let has = |remark| remarks.contains(&remark);
        let is_done = !pauses && !["busy", "error", "stuck", "yields"].into_iter().any(has);
        let usual =
            if is_done && !has("inert") { self.usual_changes(caller) } else { String::new() };
        let change = edited(files, usual.split(' ').chain(remarks.iter().copied()));
        let mut activity = self.activity(caller, operations.trim_end_matches("..."), remarks);
        activity.failed_with = fails.then_some(5);
        self.record(Observation::Ran(caller, activity, change.into()));
        if pauses {
            self.record(Observation::Paused(
                caller,
                until.unwrap_or_else(|| point("read db", &[])),
            ));
        } else {
            self.end(caller, remarks);
            if let Some(point) = until {
                self.record(Observation::NeverReached(point));
            }
        }
    }

    fn usual_changes(&self, caller: Caller) -> String {
        let wal = self.now.files.size(Role::Wal).unwrap_or(0);
        match self.now.calls[&caller].writer_step() {
            Some(WriterStep::Commit { .. }) if self.now.start.rollback_journal => "wrote-db".into(),
            _ if self.now.start.rollback_journal => String::new(),
            Some(WriterStep::Open { .. }) => format!("wal={wal} shm=32768"),
            Some(WriterStep::Commit { .. } | WriterStep::Spill(_)) => format!("wal={}", wal + 4120),
            Some(WriterStep::Checkpoint(_)) => "wrote-db wal=0".into(),
            Some(WriterStep::Close) if wal > 0 => "wrote-db -wal -shm".into(),
            Some(WriterStep::Close) => "-wal -shm".into(),
            _ => String::new(),
        }
    }

    fn activity(&mut self, caller: Caller, operations: &str, remarks: &[&str]) -> Activity {
        let mut activity = Activity { watches: remarks.contains(&"watches"), ..Default::default() };
        let earlier = self.points.entry(caller).or_default();
        let operations = operations.split(',').map(str::trim).filter(|it| !it.is_empty());
        for (index, operation) in operations.enumerate() {
            let point = point(operation.trim_matches(['[', ']', '{', '}']), earlier);
            let role = point.event.role;
            if operation.contains('[') {
                activity.guards.push((index + 1, Effect::Guarded(role)));
            }
            if operation.contains(']') {
                activity.guards.push((index, Effect::Releasing(role)));
            }
            if operation.contains('{') {
                activity
                    .write_locks
                    .extend([(index, LockStage::Asking), (index + 1, LockStage::Taken)]);
            }
            if operation.contains('}') {
                activity.write_locks.push((index, LockStage::Releasing));
            }
            activity.points.push(point);
            earlier.push(point);
        }
        activity.effects.extend(remarks.iter().filter_map(|remark| match *remark {
            "refused" => Some(Effect::LockRefused),
            "denied" => Some(Effect::Denied(Role::Wal)),
            _ => match remark.strip_prefix("wrote-") {
                Some(role) => Some(Effect::Wrote(point(&format!("write {role}"), &[]).event.role)),
                None => Some(Effect::Removed(remark.strip_prefix("removed=")?.into())),
            },
        }));
        activity
    }

    fn end(&mut self, caller: Caller, remarks: &[&str]) {
        let has = |remark| remarks.contains(&remark);
        let failed = |kind| Outcome::Failed(ReadError::new(kind, "no"));
        let operation = self.now.calls[&caller].operation.clone();
        if has("yields") {
            return self.record(Observation::Yielded);
        } else if has("stuck") {
            return self.record(Observation::Stuck(caller));
        }
        for remark in remarks {
            if *remark == "commits" {
                self.commit(caller);
            } else if *remark == "breaks" {
                self.record(Observation::Broke("broken".into()));
            }
        }
        let ending = match &*operation {
            Operation::Inspect => Observation::Inspected(caller, vec![("rows".into(), "1".into())]),
            Operation::Settle => Observation::Settled(caller),
            Operation::Write(_) if has("busy") => Observation::Wrote(caller, WriterOutcome::Busy),
            Operation::Write(_) if has("error") => {
                Observation::Wrote(caller, WriterOutcome::Failed("no".into()))
            }
            Operation::Write(_) => {
                if self.now.is_committing(caller) {
                    self.commit(caller);
                }
                Observation::Wrote(caller, WriterOutcome::Done)
            }
            Operation::Request(request) => Observation::Replied(
                caller,
                match request {
                    _ if has("busy") => failed(ErrorKind::Busy),
                    _ if has("error") => failed(ErrorKind::Other),
                    _ if has("crashes") => Outcome::Crashed("no".into()),
                    _ if has("hangs") => Outcome::Hung,
                    Request::Read(_) => Outcome::Answered(Answer::Rows(Vec::new())),
                    _ => Outcome::Done,
                },
            ),
        };
        self.record(ending);
        if has("cleans-up") {
            self.record(Observation::CleanedUp(edited(self.now.files, ["-wal", "-shm"]).into()));
        } else if has("audited") {
            self.lines += 1;
            self.record(Observation::Audited(Vec::new()));
        }
    }

    fn commit(&mut self, caller: Caller) {
        self.states += 1;
        self.record(Observation::Committed {
            by: Some(caller),
            state: self.states,
            undid_doubt: self.now.in_doubt,
        });
    }
}

fn point(operation: &str, earlier: &[Point]) -> Point {
    let until = parse(&format!("r1 scan until {operation} #1")).steps[0].until;
    let Some(Until::Point(Point { event, .. })) = until else { unreachable!() };
    Point { event, occurrence: earlier.iter().filter(|it| it.event == event).count() as u32 + 1 }
}
