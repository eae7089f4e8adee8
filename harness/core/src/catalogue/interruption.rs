//! What peers or the harness do while a call is paused.

use crate::schedule::{Action, Caller};

pub struct PausedCall<'a> {
    pub caller: Caller,
    /// The step that began it.
    pub action: &'a Action,
    /// Whether `w1` is open.
    pub writer_open: bool,
    /// The reader's last read before it. With none, the reader may not even be open.
    pub last_read: Option<&'a Action>,
}

/// The sweep tries each at every point of the call, and the fuzzer at random ones.
#[derive(Clone)]
pub struct Interruption {
    /// They include the step that ends the pause.
    pub steps: Vec<Action>,
    pub aim: Aim,
}

/// Where in a call the essentials try an interruption.
#[derive(Clone, PartialEq)]
pub enum Aim {
    /// In a reader's windows of these kinds.
    Windows(Vec<Gap>),
    /// In a reader's windows and sleeps, and at its first and last operations.
    WindowsAndEnds,
    /// At the last page that a reader reads.
    HandleInUse,
    /// At the first and the last operation of each kind that can fail.
    FallibleOperations,
    /// In each window of a writer.
    WriterWindows,
    /// In a writer's first windows, each in a case of its own.
    FirstWriterWindows,
    /// Nowhere. The sweep tries it from every starting state.
    Often,
    /// Nowhere. The sweep tries it from its main starting states.
    Seldom,
}

/// A kind of window. In order of how likely a fault is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    BetweenSnapshots,
    /// Among page reads, or inside a copy, that no lock protects.
    AmongUnlockedReads,
    /// Beside a look at whether a sidecar exists, or at its size.
    AroundSidecarLook,
    AfterLook,
    /// SQLite's own way from the main file's lock to a snapshot.
    WhileAttaching,
    /// All points there are alike, so one stands for them.
    InsideSnapshot,
}

impl Interruption {
    pub fn is_aimed_at(&self, gap: Gap) -> bool {
        matches!(&self.aim, Aim::Windows(gaps) if gaps.contains(&gap))
    }
}

impl PausedCall<'_> {
    /// An interruption after whose steps the call goes on.
    pub fn resumed_after(&self, mut steps: Vec<Action>, aim: Aim) -> Interruption {
        steps.push(Action::resume(self.caller.process));
        Interruption { steps, aim }
    }
}
