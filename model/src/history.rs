//! Everything that happened in one case, in the order the harness made it happen.

use crate::{Answer, Read, ReadError, Table, Witnesses};

/// A moment of a case: the number of the trace line on which something began or ended.
pub type Tick = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The commit returned at this moment.
    Acknowledged(Tick),
    /// The commit has not returned, or never will. Readers may see it or not.
    InDoubt,
}

#[derive(Clone, Debug)]
pub struct State {
    pub table: Table,
    pub started: Tick,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Open,
    Read(Read),
    Close,
    /// An attempt to write through the reader, which must fail.
    Write,
    /// A read after an explicit close, which must fail as closed.
    UseAfterClose,
}

impl Request {
    pub fn name(&self) -> String {
        match self {
            Request::Open => "open".into(),
            Request::Read(read) => read.kind().to_string(),
            Request::Close => "close".into(),
            Request::Write => "write".into(),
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

/// One call on a reader.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub called: Tick,
    pub returned: Tick,
    pub outcome: Outcome,
    pub witnesses: Witnesses,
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
}

#[derive(Clone, Debug)]
pub struct History {
    /// In commit order. State 0 is the start and is acknowledged before anything else.
    pub states: Vec<State>,
    /// What transactions held that were open or rolled back, each with the moment it began.
    pub drafts: Vec<(Tick, Table)>,
    /// In order of return.
    pub calls: Vec<Call>,
    pub effects: Vec<Effect>,
    /// Writer steps that were refused a lock, and whether a peer other than an idle reader
    /// could have held it.
    pub blocked_writes: Vec<(Tick, String, bool)>,
    /// Which of the texts written in this case a fresh connection found at the end.
    pub survivors: Option<(Tick, Vec<String>)>,
}

impl History {
    pub fn new(start: Table) -> Self {
        History {
            states: vec![State { table: start, started: 0, fate: Fate::Acknowledged(0) }],
            drafts: Vec::new(),
            calls: Vec::new(),
            effects: Vec::new(),
            blocked_writes: Vec::new(),
            survivors: None,
        }
    }

    /// The newest state whose commit was acknowledged by `moment`.
    pub fn acknowledged_by(&self, moment: Tick) -> usize {
        let started = &self.states[..=self.started_by(moment)];
        let known = |state: &State| matches!(state.fate, Fate::Acknowledged(at) if at <= moment);
        started.iter().rposition(known).unwrap_or(0)
    }

    /// The newest state whose commit had started by `moment`.
    pub fn started_by(&self, moment: Tick) -> usize {
        self.states.partition_point(|state| state.started <= moment) - 1
    }
}
