//! Readers and writers behind one interface: start a call, run it to a pause point or its end,
//! resume it, kill it. The drivers build their actors from these parts.

mod errand;
mod gate;
mod helper;
mod log;
mod supervised;
mod threaded;
mod writer;

pub use errand::{Errands, run_to_end};
pub use gate::Gate;
pub use helper::{Helper, become_helper, helper_is_available};
pub use log::{Log, last_lines};
pub use supervised::{Ending, MAX_REPLY_BYTES, Supervised, Supervision};
pub use threaded::{Callee, Threaded};
pub use writer::{LocalWriter, WriterJob, WriterOutcome};

use crate::error::Result;
use crate::halt::Halt;
use crate::schedule::{Point, Until};
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Effect, Folder};
use staleproof_model::{Outcome, Request};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Where one case's database is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// The path as actors are given it, which may lead through a link.
    pub path: PathBuf,
    pub folder: Arc<Folder>,
    /// The case's own folder, which holds that one.
    pub root: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    #[serde(skip)]
    Reader(Request),
    Inspect,
    Writer(WriterJob),
    /// A named write that is a command, with its number in the case.
    Errand(String, usize),
    /// Drops whatever the case left open.
    Reset,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    #[serde(skip)]
    Reader(Outcome),
    Facts(Vec<(String, String)>),
    Writer(WriterOutcome),
}

/// On what conditions an actor runs until it next stops.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub until: Option<Until>,
    /// Whether a paused peer might hold a lock. If not, a wait for a lock ends at once.
    pub may_yield: bool,
    /// The virtual time of each file and of the folder, in the order of `Role`.
    pub times: [Duration; 5],
    pub patience: Duration,
    /// Whether to stop after each transaction that it has written.
    pub stops_at_commits: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Stop<R = Reply> {
    Done(R),
    Paused(Point),
    /// It waits for a lock.
    Yielded,
    /// It has ended a transaction, and still holds the write lock.
    Committed,
    /// Its patience ran out. The actor cannot be used again.
    Stuck,
}

/// What an actor did between two stops.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub points: Vec<Point>,
    pub effects: Vec<Effect>,
    /// Each `Guarded` and `Releasing`, after the number of points that came before it.
    pub guards: Vec<(usize, Effect)>,
    pub read_times: bool,
}

impl Activity {
    pub fn append(&mut self, later: Activity) {
        let offset = self.points.len();
        self.guards
            .extend(later.guards.into_iter().map(|(index, effect)| (offset + index, effect)));
        self.points.extend(later.points);
        self.effects.extend(later.effects);
        self.read_times |= later.read_times;
    }
}

pub type Segment = (Stop, Activity);

/// Dropping an actor kills it: a real SIGKILL where it is a process.
pub trait Actor {
    fn start(&mut self, job: Job, site: &Site, terms: Terms) -> Result<Segment>;
    fn resume(&mut self, terms: Terms) -> Result<Segment>;
}

impl<R> Stop<R> {
    pub fn map(self, reply: impl FnOnce(R) -> Reply) -> Stop {
        match self {
            Stop::Done(raw) => Stop::Done(reply(raw)),
            Stop::Paused(point) => Stop::Paused(point),
            Stop::Yielded => Stop::Yielded,
            Stop::Committed => Stop::Committed,
            Stop::Stuck => Stop::Stuck,
        }
    }
}

/// The segment of a job that needed no work.
pub fn nothing() -> Segment {
    (Stop::Done(Reply::Facts(Vec::new())), Activity::default())
}

/// Waits a moment for a pipe, so that its caller can look at the halt in between.
pub fn await_ready(pipe: &impl std::os::fd::AsFd, flags: rustix::event::PollFlags) -> bool {
    let moment = gate::HALT_POLL.try_into().ok();
    let waits = &mut [rustix::event::PollFd::new(pipe, flags)];
    rustix::event::poll(waits, moment.as_ref()).is_ok_and(|ready| ready > 0)
}
