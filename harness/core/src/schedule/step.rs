//! One thing that an actor or the file system does. Every step may be attempted in every state.

use super::{Caller, Point, ProcessId, Slot, Until};
use serde::{Deserialize, Serialize};
use staleproof_model::{Read, Request};
use strum::{Display, IntoStaticStr, VariantArray};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub until: Option<Until>,
    /// Names and values that the step's result must show.
    pub expect: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// A `get` of no ids stands for every id that the case has used.
    Reader(u8, Request),
    Inspect(u8),
    Writer(u8, WriterStep),
    /// With the first slot, it means whichever of the process's calls is paused, the first first.
    Resume(Caller),
    Kill(ProcessId),
    /// A kill of the program itself, after which it must recover when it is started again.
    Crash(ProcessId),
    Files(FileStep),
    Stat(Times),
    /// Time passes. If `r1` is paused in the background on the way, it stops there.
    Clock(std::time::Duration),
    /// The reader does what it does with no call. That also comes by itself before any other step.
    Settle(u8),
    /// The reader resumes, and the operation at which it was paused fails.
    Fail(u8),
}

/// What a call is a run of.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Request(Request),
    Inspect,
    Settle,
    Write(WriterStep),
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriterStep {
    Open {
        exclusive: bool,
    },
    /// A bare commit leaves out `on_commit`.
    Commit {
        edits: Vec<Edit>,
        bare: bool,
    },
    /// Begins a transaction, forces its pages to disk and leaves it open.
    Spill(Vec<Edit>),
    Rollback,
    /// Takes the write lock, sleeps once and gives it up. It is paused in that sleep to hold the lock.
    Lock,
    Checkpoint(Checkpoint),
    Vacuum,
    Close,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Values left out are generated: unique, and as long as the ones they replace.
    Put {
        id: String,
        text: Option<String>,
        vector: Option<Vec<f32>>,
    },
    Delete(String),
    /// A same-length update of every row.
    Rewrite,
    Grow(usize),
    Shrink(usize),
    /// One of the backend's own writes. It is always a step's only edit.
    Named {
        name: String,
        times: usize,
        /// What `{n}` is the first time. With `None` it is the case's next number.
        number: Option<usize>,
    },
}

impl Edit {
    pub fn named(name: &str) -> Self {
        Edit::Named { name: name.into(), times: 1, number: None }
    }

    pub fn put(id: impl Into<String>) -> Self {
        Edit::Put { id: id.into(), text: None, vector: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Checkpoint {
    Passive,
    Full,
    Restart,
    Truncate,
}

/// The name of an edit of the files, which the catalogue describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStep(pub &'static str);

/// How file times behave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Display, IntoStaticStr, VariantArray)]
pub enum Times {
    #[default]
    #[strum(serialize = "thaw")]
    Running,
    #[strum(serialize = "freeze")]
    Frozen,
    #[strum(serialize = "coarsen")]
    Coarse,
}

impl WriterStep {
    /// The named write that it makes, and how many times.
    pub fn named(&self) -> Option<(&str, usize)> {
        if let [Edit::Named { name, times, .. }] = self.edits() {
            Some((name, *times))
        } else {
            None
        }
    }

    pub fn edits(&self) -> &[Edit] {
        if let WriterStep::Commit { edits, .. } | WriterStep::Spill(edits) = self {
            edits
        } else {
            &[]
        }
    }
}

impl Operation {
    pub fn request(&self) -> Option<&Request> {
        if let Operation::Request(request) = self { Some(request) } else { None }
    }

    /// The name and the number of the backend's write that it makes, in whichever process.
    pub fn named_write(&self) -> Option<(&str, usize)> {
        match self {
            Operation::Request(Request::NamedWrite { name, serial }) => Some((name, *serial)),
            Operation::Write(WriterStep::Commit { edits, .. }) => match &edits[..] {
                [Edit::Named { name, number, .. }] => Some((name, number.unwrap_or_default())),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether a program may make or migrate its database in it: as it opens, or in a read.
    pub fn may_be_start(&self) -> bool {
        matches!(self, Operation::Request(Request::Open | Request::Read(_)))
    }

    pub fn writer_step(&self) -> Option<&WriterStep> {
        if let Operation::Write(step) = self { Some(step) } else { None }
    }
}

impl Step {
    pub fn paused(action: Action, point: Point) -> Self {
        Step { until: Some(Until::Point(point)), ..action.into() }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Step { action, until: None, expect: Vec::new() }
    }
}

impl Action {
    pub fn read(reader: u8, read: Read) -> Self {
        Action::Reader(reader, Request::Read(read))
    }

    pub fn open_writer(writer: u8) -> Self {
        Action::Writer(writer, WriterStep::Open { exclusive: false })
    }

    pub fn commit(writer: u8, edits: Vec<Edit>) -> Self {
        Action::Writer(writer, WriterStep::Commit { edits, bare: false })
    }

    pub fn write(writer: u8, name: &str) -> Self {
        Action::commit(writer, vec![Edit::named(name)])
    }

    /// With `None`, the write gets the case's next number.
    pub fn write_in(process: ProcessId, name: &str, number: Option<usize>) -> Self {
        let name = name.into();
        match process {
            ProcessId::Reader(reader) => Action::Reader(
                reader,
                Request::NamedWrite { name, serial: number.unwrap_or_default() },
            ),
            ProcessId::Writer(writer) => {
                Action::commit(writer, vec![Edit::Named { name, times: 1, number }])
            }
        }
    }

    pub fn resume(process: ProcessId) -> Self {
        Action::Resume(process.slot(Slot::First))
    }

    pub fn kill_writer(writer: u8) -> Self {
        Action::Kill(ProcessId::Writer(writer))
    }

    pub fn process(&self) -> Option<ProcessId> {
        match *self {
            Action::Reader(reader, _)
            | Action::Inspect(reader)
            | Action::Settle(reader)
            | Action::Fail(reader) => Some(ProcessId::Reader(reader)),
            Action::Writer(writer, _) => Some(ProcessId::Writer(writer)),
            Action::Resume(caller) => Some(caller.process),
            Action::Kill(process) | Action::Crash(process) => Some(process),
            Action::Files(_) | Action::Stat(_) | Action::Clock(_) => None,
        }
    }

    /// Whom an `until` on this step would pause.
    pub fn pauses(&self) -> Option<ProcessId> {
        if let Action::Clock(_) = self { Some(ProcessId::Reader(1)) } else { self.process() }
    }

    /// The number of its process.
    pub fn number_mut(&mut self) -> Option<&mut u8> {
        match self {
            Action::Reader(number, _)
            | Action::Inspect(number)
            | Action::Writer(number, _)
            | Action::Settle(number)
            | Action::Fail(number) => Some(number),
            Action::Kill(process)
            | Action::Crash(process)
            | Action::Resume(Caller { process, .. }) => {
                let (ProcessId::Reader(number) | ProcessId::Writer(number)) = process;
                Some(number)
            }
            Action::Files(_) | Action::Stat(_) | Action::Clock(_) => None,
        }
    }

    /// The name of the backend's write that it makes, in whichever process.
    pub fn named_write(&self) -> Option<&str> {
        match self {
            Action::Reader(_, Request::NamedWrite { name, .. }) => Some(name),
            Action::Writer(_, step) => step.named().map(|(name, _)| name),
            _ => None,
        }
    }

    pub fn edits_mut(&mut self) -> Option<&mut Vec<Edit>> {
        match self {
            Action::Writer(_, WriterStep::Commit { edits, .. } | WriterStep::Spill(edits)) => {
                Some(edits)
            }
            _ => None,
        }
    }

    pub fn is_read(&self) -> bool {
        matches!(self, Action::Reader(_, Request::Read(_)))
    }

    pub fn commits(&self) -> bool {
        matches!(self, Action::Writer(_, WriterStep::Commit { .. }))
    }

    pub fn opens(&self) -> bool {
        matches!(
            self,
            Action::Reader(_, Request::Open) | Action::Writer(_, WriterStep::Open { .. })
        )
    }

    pub fn can_pause(&self) -> bool {
        matches!(
            self,
            Action::Reader(..)
                | Action::Writer(..)
                | Action::Resume(_)
                | Action::Clock(_)
                | Action::Settle(_)
        )
    }

    /// The kinds of step that this one counts as in a report: several for a commit, one per shape.
    pub fn kinds(&self) -> Vec<String> {
        let one = match self {
            Action::Reader(_, request) => format!("reader {}", request.name()),
            Action::Inspect(_) => "reader inspect".into(),
            Action::Resume(caller) if !caller.is_reader() => "writer resume".into(),
            Action::Resume(_) => "reader resume".into(),
            Action::Clock(_) => "clock".into(),
            Action::Settle(_) => "reader settle".into(),
            Action::Fail(_) => "reader fail".into(),
            Action::Kill(ProcessId::Reader(_)) => "reader kill".into(),
            Action::Kill(ProcessId::Writer(_)) => "writer kill".into(),
            Action::Crash(_) => "crash".into(),
            Action::Files(step) => format!("files {}", step.0),
            Action::Stat(times) => format!("stat {times}"),
            Action::Writer(_, WriterStep::Spill(_)) => "writer spill".into(),
            Action::Writer(_, WriterStep::Commit { edits, .. }) => {
                let shape = |edit: &Edit| match edit {
                    Edit::Named { .. } => "writer write",
                    Edit::Put { .. } => "writer commit put",
                    Edit::Delete(_) => "writer commit delete",
                    Edit::Rewrite => "writer commit rewrite",
                    Edit::Grow(_) => "writer commit grow",
                    Edit::Shrink(_) => "writer commit shrink",
                };
                return edits.iter().map(|edit| shape(edit).into()).collect();
            }
            Action::Writer(_, step) => format!("writer {step}"),
        };
        vec![one]
    }
}
