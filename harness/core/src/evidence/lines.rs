//! The trace's lines: one for each stretch in which one actor ran, and for each other step.

use super::{Observation, Observed, OngoingCall, walk};
use crate::files::Files;
use crate::redact::Redactor;
use crate::schedule::{Point, Times, WriterStep};
use crate::workload::WriterOutcome;
use staleproof_intercept::Role;
use staleproof_model::{ErrorKind, Outcome, Request, StateId};
use std::fmt;

/// Which part of a call a line shows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Part {
    #[default]
    Whole,
    First,
    Middle,
    Last,
    Skipped,
    /// The look that a fresh connection takes at the very end.
    Audit,
}

/// Line `n`, counted from 1, is the history's tick `n`.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// The step that was being carried out.
    pub step: usize,
    /// The step that began this call. It differs from `step` after a pause.
    pub call: usize,
    pub part: Part,
    /// The reader whose background it shows.
    pub background: Option<u8>,
    pub notes: Vec<Note>,
    pub points: Vec<Point>,
    pub paused_at: Option<Point>,
    pub files: Files,
    pub times: Times,
    pub facts: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// Why the step did not run.
    Because(String),
    /// Why a write did not succeed, perhaps in the program's own words.
    Failed(String),
    WaitsForLock,
    NeverReached(Point),
    MadeToFail(Point, i32),
    Committed {
        state: StateId,
        undid_doubt: bool,
    },
    InDoubt(StateId),
    BackupOf(StateId),
    NotCommitted,
    RewroteMainFile,
    RemovedSidecars,
    LeftSidecars,
    CleanedUp,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::Because(reason) | Note::Failed(reason) => f.write_str(reason),
            Note::MadeToFail(point, errno) => write!(
                f,
                "{} failed: {}",
                point.operation(),
                std::io::Error::from_raw_os_error(*errno)
            ),
            Note::WaitsForLock => f.write_str("waits for a lock"),
            Note::NeverReached(point) => write!(f, "never reached {point}"),
            Note::Committed { state, undid_doubt: false } => write!(f, "state {state}"),
            Note::Committed { state, .. } => write!(f, "state {state}, undoing what was in doubt"),
            Note::InDoubt(state) => write!(f, "state {state} is in doubt"),
            Note::BackupOf(state) => write!(f, "of state {state}"),
            Note::NotCommitted => f.write_str("not committed"),
            Note::RewroteMainFile => f.write_str("rewrote the main file"),
            Note::RemovedSidecars => f.write_str("removed the sidecars"),
            Note::LeftSidecars => f.write_str("left the sidecars"),
            Note::CleanedUp => f.write_str(
                "the reader has dropped its lock, as closing any handle on the file does; \
                 removed the sidecars, as older SQLite would",
            ),
        }
    }
}

impl Line {
    /// The notes in words.
    pub fn note(&self, redactor: &Redactor) -> String {
        let mut text = String::new();
        for note in &self.notes {
            let separator = match note {
                _ if text.is_empty() => "",
                Note::RemovedSidecars | Note::LeftSidecars => ", ",
                _ => "; ",
            };
            text += separator;
            text += &match note {
                Note::Failed(reason) => redactor.message(reason),
                note => note.to_string(),
            };
        }
        text
    }

    pub fn missed_point(&self) -> Option<Point> {
        self.notes
            .iter()
            .find_map(|note| if let Note::NeverReached(point) = note { Some(*point) } else { None })
    }

    pub fn cleaned_up(&self) -> bool {
        self.notes.contains(&Note::CleanedUp)
    }

    fn stop_short(&mut self) {
        self.part = if self.part == Part::Whole { Part::First } else { Part::Middle };
    }

    fn end_write(&mut self, call: &OngoingCall, outcome: &WriterOutcome, has_met_lock: bool) {
        let reason = match (outcome, call.writer_step()) {
            (WriterOutcome::Done, Some(WriterStep::Commit { .. })) => return,
            (WriterOutcome::Done, Some(WriterStep::Spill(_))) => {
                return self.notes.push(Note::NotCommitted);
            }
            (WriterOutcome::Done, step) => {
                if call.wrote_main_file {
                    self.notes.push(Note::RewroteMainFile);
                }
                return self.notes.extend(
                    match (step, call.files_at_call.has(Role::Wal), self.files.has(Role::Wal)) {
                        (Some(WriterStep::Close), true, false) => Some(Note::RemovedSidecars),
                        (Some(WriterStep::Close), _, true) => Some(Note::LeftSidecars),
                        _ => None,
                    },
                );
            }
            (WriterOutcome::Busy, _) => "busy",
            (WriterOutcome::Rejected(reason) | WriterOutcome::Failed(reason), _) => reason,
        };
        self.notes.insert(0, Note::Failed(reason.into()));
        // A busy checkpoint has still copied what it could.
        if self.part == Part::Whole
            && !has_met_lock
            && self.notes.len() == 1
            && !matches!(call.writer_step(), Some(WriterStep::Checkpoint(_)))
        {
            self.part = Part::Skipped;
        }
    }
}

pub fn lines(observations: &[Observed]) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    // A command that fails beside a peer is part of the story, and not a step that could not run.
    let mut has_met_lock = false;
    walk(observations, |now, at, what| {
        use Observation::*;
        if matches!(
            what,
            Began(..) | Step { .. } | Called(..) | ExcusesEnded | Observation::Time(_)
        ) {
            return;
        }
        let (step, files, times) = (now.step, now.files, now.times);
        lines.resize_with(at, || Line { step, call: step, files, times, ..Line::default() });
        let line = &mut lines[at - 1];
        line.files = what.change().map_or(line.files, |change| change.after);
        match what {
            Ran(caller, activity, _) => {
                let call = &now.calls[caller];
                line.part = if call.called == at { Part::Whole } else { Part::Last };
                line.background = caller.is_background().then_some(caller.number());
                line.notes.extend(
                    activity
                        .failed_with
                        .zip(activity.points.first())
                        .map(|(errno, point)| Note::MadeToFail(*point, errno)),
                );
                (line.call, line.points) = (call.step, activity.points.clone());
            }
            Paused(_, point) => {
                line.stop_short();
                line.paused_at = Some(*point);
            }
            Yielded | Blocked(_) => {
                line.stop_short();
                line.notes.push(Note::WaitsForLock);
            }
            Skipped(reason) => {
                (line.part, line.notes) = (Part::Skipped, vec![Note::Because(reason.clone())])
            }
            Printed(caller, Outcome::Failed(error)) => {
                has_met_lock = error.kind == ErrorKind::Busy || now.is_contended(*caller)
            }
            Wrote(caller, outcome) => {
                line.end_write(&now.calls[caller], outcome, std::mem::take(&mut has_met_lock))
            }
            Inspected(_, facts) => line.facts.clone_from(facts),
            NeverReached(point) => line.notes.push(Note::NeverReached(*point)),
            Committed { state, undid_doubt, .. } => line.notes.push(Note::Committed {
                state: *state,
                undid_doubt: *undid_doubt && now.a_writer_is_in_a_call(),
            }),
            Replied(caller, Outcome::Failed(error))
                if line.part == Part::Whole
                    && error.kind != ErrorKind::Busy
                    && !now.is_contended(*caller)
                    && line.notes.is_empty()
                    && matches!(now.calls[caller].request(), Some(Request::NamedWrite { .. })) =>
            {
                line.part = Part::Skipped
            }
            LeftInDoubt { state, .. } => line.notes.push(Note::InDoubt(*state)),
            BackedUp(state) => line.notes.push(Note::BackupOf(*state)),
            CleanedUp(_) => line.notes = vec![Note::CleanedUp],
            Times(times) => line.times = *times,
            Audited(_) => line.part = Part::Audit,
            _ => {}
        }
    });
    lines
}
