//! Everything that happened in one case, in the order the harness made it happen.

use crate::{Answer, Excuses, Read, ReadError};

/// A moment of a case: the number of the trace line on which something began or ended.
pub type Tick = usize;

/// A state's place in commit order.
pub type StateId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The commit returned at this moment.
    Acknowledged(Tick),
    /// The commit has not returned, or never will. Readers may see it or not.
    InDoubt,
}

#[derive(Clone, Debug)]
pub struct State {
    pub started: Tick,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Open,
    Read(Read),
    Close,
    /// An attempt to write through the reader, which must fail.
    ForbiddenWrite,
    /// A read after an explicit close, which must fail as closed.
    UseAfterClose,
    /// One of the program's own writes, with its number in the case.
    NamedWrite {
        name: String,
        serial: usize,
    },
}

impl Request {
    /// It gets its number when it is called.
    pub fn named_write(name: &str) -> Self {
        Request::NamedWrite { name: name.into(), serial: 0 }
    }

    /// Whether the two differ in their arguments at most.
    pub fn is_same_operation(&self, other: &Request) -> bool {
        match (self, other) {
            (Request::Read(ours), Request::Read(theirs)) => ours.kind() == theirs.kind(),
            (Request::NamedWrite { name: ours, .. }, Request::NamedWrite { name: theirs, .. }) => {
                ours == theirs
            }
            _ => self == other,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Request::Open => "open".into(),
            Request::Read(read) => read.kind().to_string(),
            Request::Close => "close".into(),
            Request::ForbiddenWrite => "write".into(),
            Request::NamedWrite { name, .. } => format!("write {name}"),
            Request::UseAfterClose => "reuse".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Answered(Answer),
    Failed(ReadError),
    /// A panic, a dead process or a broken protocol.
    Crashed(String),
    /// No answer within the limit, with no peer in the way.
    Hung,
}

/// One call of the user's code.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub called: Tick,
    pub returned: Tick,
    pub outcome: Outcome,
    pub waits: Waits,
    /// The states that it committed.
    pub commits: Vec<StateId>,
    pub excuses: Excuses,
    /// Set if the reader may lag.
    pub lag: Option<Lag>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lag {
    /// The answer must show every commit that was acknowledged by this moment.
    pub due: Tick,
    /// Which reader answered, counting each opening apart.
    pub session: usize,
}

impl Call {
    pub fn due(&self) -> Tick {
        self.lag.map_or(self.called, |lag| lag.due)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Created,
    Changed,
    Removed,
}

/// Something a reader did to a file in the database's folder.
#[derive(Clone, Debug)]
pub struct Effect {
    pub at: Tick,
    pub during: String,
    pub touch: Touch,
    pub file: String,
    pub is_sidecar: bool,
    /// Whether it is what a checkpoint, a recovery or a last close does.
    pub is_housekeeping: bool,
    /// Whether it is what a commit does.
    pub is_commit: bool,
}

#[derive(Clone, Debug)]
pub struct History {
    /// In commit order. State 0 is the start and is acknowledged before anything else.
    pub states: Vec<State>,
    /// In order of return.
    pub calls: Vec<Call>,
    pub effects: Vec<Effect>,
    /// Writer steps that were refused a lock, and whether a peer other than an idle reader
    /// could have held it.
    pub blocked_writes: Vec<(Tick, String, bool)>,
    /// The states that break one of the backend's SQL invariants, each as a message.
    pub broken: Vec<(Tick, String)>,
    /// When the files were found damaged, and how.
    pub corrupted: Option<(Tick, String)>,
    /// Which of the texts written in this case a fresh connection found at the end.
    pub survivors: Option<(Tick, Vec<String>)>,
}

impl Default for History {
    fn default() -> Self {
        History {
            states: vec![State { started: 0, fate: Fate::Acknowledged(0) }],
            calls: Vec::new(),
            effects: Vec::new(),
            blocked_writes: Vec::new(),
            broken: Vec::new(),
            corrupted: None,
            survivors: None,
        }
    }
}

impl History {
    /// The newest state whose commit was acknowledged by `moment`.
    pub fn acknowledged_by(&self, moment: Tick) -> StateId {
        let started = &self.states[..=self.started_by(moment)];
        let known = |state: &State| matches!(state.fate, Fate::Acknowledged(at) if at <= moment);
        started.iter().rposition(known).unwrap_or(0)
    }

    /// The newest state whose commit had started by `moment`.
    pub fn started_by(&self, moment: Tick) -> StateId {
        self.states.partition_point(|state| state.started <= moment) - 1
    }
}

/// How a call met other connections' locks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waits {
    /// It slept for a lock, or asked for one again.
    pub has_waited: bool,
    /// Its last request for the write lock was refused.
    pub lacks_write_lock: bool,
    /// The harness held a peer up meanwhile, for longer than that would have taken by itself.
    pub was_held_up: bool,
}
