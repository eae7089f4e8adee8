//! Running processes behind one interface, [`Actor`]: start a call, run it to a pause point or its end,
//! resume it, kill it. The drivers build their actors from these parts.

mod copies;
mod gate;
mod helper;
mod idle;
mod isolation;
mod launcher;
mod log;
mod placeholders;
mod program;
mod supervised;
mod threaded;
mod turns;
mod writer;

pub use copies::{Copies, RewoundProcesses};
pub use gate::Gate;
pub use helper::{Helper, become_helper, helper_is_available};
pub use isolation::{Isolation, real_path, runtime_caches};
pub use launcher::Launcher;
pub use log::{Log, last_lines};
pub use placeholders::Placeholders;
pub use program::Program;
pub use supervised::{Exit, MAX_REPLY_BYTES, Supervised};
pub use threaded::{Callee, Threaded};
pub use turns::errno;
pub use writer::{LocalWriter, WriterJob};

use crate::error::Result;
use crate::halt::Halt;
use crate::schedule::{Point, Slot, Until};
use crate::workload::WriterOutcome;
use serde::{Deserialize, Serialize};
use staleproof_intercept::{Effect, Folder, LockStage};
use staleproof_model::{Outcome, Request};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Where one case's database is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CasePaths {
    /// The path as actors are given it, which may lead through a link.
    pub path: PathBuf,
    pub folder: Arc<Folder>,
    /// The case's own folder, which holds that one.
    pub root: PathBuf,
    #[serde(skip)]
    pub sampler: Option<Arc<crate::source::Sampler>>,
}

/// Where and how one actor is to run.
pub struct ProcessOptions {
    /// The actor's number.
    pub number: u8,
    /// A path in scratch space that is the actor's own.
    pub own_path: std::path::PathBuf,
    pub launcher: Launcher,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    #[serde(skip)]
    Request(Request),
    Inspect,
    /// Lets a reader do what it does with no call, until it is quiet.
    Settle,
    Writer(WriterJob),
    /// Drops whatever the case left open.
    Reset,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    #[serde(skip)]
    Outcome(Outcome),
    Facts(Vec<(String, String)>),
    Writer(WriterOutcome),
}

/// On what conditions an actor runs until it next stops.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TurnOptions {
    pub slot: Slot,
    pub until: Option<Until>,
    /// Whether the operation at which it was paused is to fail.
    pub fails: bool,
    /// The harness's time, where the reader has a virtual clock.
    pub now: Option<Duration>,
    /// Whether its short timeouts may end late, so that a long step of the clock is quick.
    pub skips_ticks: bool,
    /// Whether it is an open reader after this call, whose background is ours to schedule.
    pub stays_open: bool,
    /// Whether a paused peer might hold a lock. If not, a wait for a lock ends at once.
    pub may_yield: bool,
    /// The virtual time of each file and of the folder, in the order of `Role`.
    pub times: [Duration; 5],
    pub timeout: Duration,
    /// Whether to stop after each transaction that it has written.
    pub stops_at_commits: bool,
    /// Whether to note where it reads the main file.
    pub lists_pages: bool,
    /// How long to wait after the reply for a commit, if the call has made none by then.
    pub awaits_late_commit: Duration,
    /// Set where the verdict may depend on how the call waits for a lock.
    pub waiting: Option<Waiting>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Waiting {
    /// The harness holds a peer that may have the lock. If not, the call's sleeps take real time.
    pub is_held_up: bool,
    /// How long the call must have slept before the lock's holder is let go on.
    pub lock_lasts: Duration,
    /// For one of the program's own writes: the longest that it may be idle for reasons of its own.
    pub own_idling: Option<Duration>,
}

impl TurnOptions {
    /// For a run outside any case, in which the files look as if they had just been written.
    pub fn undisturbed(timeout: Duration) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        TurnOptions { timeout, times: [now; 5], ..TurnOptions::default() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Stop<R = Reply> {
    Done(R),
    Paused(Point),
    /// It waits for a lock.
    Yielded,
    /// A second call waits for the first, and stands still until its next turn.
    Blocked,
    /// It has ended a transaction, and still holds the write lock.
    Committed,
    /// It has nothing more to do in the background.
    Quiet,
    /// Its time ran out. The actor cannot be used again.
    Stuck,
}

/// What an actor did between two stops.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub points: Vec<Point>,
    pub effects: Vec<Effect>,
    /// Each `Guarded` and `Releasing`, after the number of points that came before it.
    pub guards: Vec<(usize, Effect)>,
    /// How often it waited for a lock.
    pub waits: usize,
    /// How long it meant to sleep in those waits.
    pub slept: Duration,
    /// How often it was refused a lock that it could not do without.
    pub denied_locks: usize,
    /// Whether its last attempt at the main file's shared lock was refused, if it made one.
    pub lacks_shared_lock: Option<bool>,
    /// Each stage, after the number of points that came before it.
    pub write_locks: Vec<(usize, LockStage)>,
    /// How long the process has been idle since it took the write lock, if it still has that.
    pub idle_with_lock: Duration,
    /// Its changes to the other files in the folder, each after the number of points that came before it.
    pub other_changes: Vec<(usize, Point)>,
    /// Its reply is out, though it may have been paused since.
    pub has_replied: bool,
    /// It had replied and gone to sleep before it began to write.
    pub commits_late: bool,
    /// Of its reads of the main file.
    pub offsets: Vec<u64>,
    pub read_times: bool,
    /// What its virtual clock shows now.
    pub now: Option<Duration>,
    /// A timeout ended late.
    pub skipped_ticks: bool,
    /// It has asked for file events, now or earlier.
    pub watches: bool,
    /// The errno that an operation was made to fail with.
    pub failed_with: Option<i32>,
}

impl Activity {
    /// It created, mapped and removed no file.
    pub fn only_writes(&self) -> bool {
        use staleproof_intercept::Op::{Close, Map, Open, Remove};
        self.points.len() < turns::MAX_RECORDED
            && !self
                .points
                .iter()
                .any(|point| matches!(point.event.op, Open | Close | Map | Remove))
    }

    /// How often it took the write lock, other than to rebuild the WAL's index.
    pub fn transactions(&self) -> usize {
        let count = |wanted| self.write_locks.iter().filter(|(_, stage)| *stage == wanted).count();
        count(LockStage::Taken).saturating_sub(count(LockStage::Recovering))
    }

    /// Whether it took the write lock and has not given it up.
    pub fn keeps_write_lock(&self) -> bool {
        self.write_locks.last().is_some_and(|(_, stage)| *stage == LockStage::Taken)
    }

    /// Whether it began a snapshot after it had last given up the write lock.
    pub fn reads_after_transactions(&self) -> bool {
        let Some((released, _)) = self.write_locks.last() else { return false };
        self.guards
            .iter()
            .any(|(index, effect)| index > released && matches!(effect, Effect::Guarded(_)))
    }

    pub fn append(&mut self, later: Activity) {
        let offset = self.points.len();
        self.guards
            .extend(later.guards.into_iter().map(|(index, effect)| (offset + index, effect)));
        self.write_locks
            .extend(later.write_locks.into_iter().map(|(index, stage)| (offset + index, stage)));
        self.other_changes
            .extend(later.other_changes.into_iter().map(|(index, point)| (offset + index, point)));
        self.has_replied = later.has_replied;
        self.commits_late |= later.commits_late;
        self.points.extend(later.points);
        self.offsets.extend(later.offsets);
        self.slept += later.slept;
        self.denied_locks += later.denied_locks;
        self.lacks_shared_lock = later.lacks_shared_lock.or(self.lacks_shared_lock);
        self.idle_with_lock = later.idle_with_lock;
        self.effects.extend(later.effects);
        self.waits += later.waits;
        self.read_times |= later.read_times;
        self.skipped_ticks |= later.skipped_ticks;
        (self.now, self.watches, self.failed_with) =
            (later.now, later.watches, self.failed_with.or(later.failed_with));
    }
}

pub type Segment = (Stop, Activity);

/// Where a server listens.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub actual: std::net::SocketAddr,
    /// The one that it asked for.
    pub usual_port: u16,
}

/// Dropping an actor kills it: a real SIGKILL where it is a process.
pub trait Actor {
    fn start(&mut self, job: Job, paths: &CasePaths, turn_options: TurnOptions) -> Result<Segment>;
    fn resume(&mut self, turn_options: TurnOptions) -> Result<Segment>;

    fn address(&self) -> Option<Address> {
        None
    }

    /// The end of what a server logged during its last call, or has logged since.
    fn last_log(&mut self) -> Vec<String> {
        Vec::new()
    }
}

impl<R> Stop<R> {
    pub fn map(self, reply: impl FnOnce(R) -> Reply) -> Stop {
        match self {
            Stop::Done(raw) => Stop::Done(reply(raw)),
            Stop::Paused(point) => Stop::Paused(point),
            Stop::Yielded => Stop::Yielded,
            Stop::Blocked => Stop::Blocked,
            Stop::Committed => Stop::Committed,
            Stop::Quiet => Stop::Quiet,
            Stop::Stuck => Stop::Stuck,
        }
    }
}

/// The segment of a job that needed no work.
pub fn nothing() -> Segment {
    (Stop::Done(Reply::Facts(Vec::new())), Activity::default())
}

/// The segment of a slot whose process another slot has found dead.
pub fn ended(slot: Slot) -> Segment {
    let crashed = Stop::Done(Reply::Outcome(Outcome::Crashed("the process has ended".into())));
    (if slot == Slot::Background { Stop::Quiet } else { crashed }, Activity::default())
}

/// Waits a moment for a pipe, so that its caller can look at the halt in between.
pub fn await_ready(pipe: &impl std::os::fd::AsFd, flags: rustix::event::PollFlags) -> bool {
    let moment = gate::HALT_POLL.try_into().ok();
    let waits = &mut [rustix::event::PollFd::new(pipe, flags)];
    rustix::event::poll(waits, moment.as_ref()).is_ok_and(|ready| ready > 0)
}
