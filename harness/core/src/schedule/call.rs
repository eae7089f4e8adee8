//! Processes, the operations that they run, and the calls that are runs of those.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A process as steps name it, numbered from 1. Any can be started, paused, killed and started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ProcessId {
    /// A copy of the program under `[reader]`. It may write too.
    Reader(u8),
    /// The harness's writer, the application's, or a command that writes.
    Writer(u8),
}

/// A process has room for two calls at once, and for the work that it does with no call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
pub enum Slot {
    #[default]
    First,
    Second,
    Background,
}

/// Where a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller {
    pub process: ProcessId,
    pub slot: Slot,
}

impl ProcessId {
    pub fn number(self) -> u8 {
        let (ProcessId::Reader(number) | ProcessId::Writer(number)) = self;
        number
    }

    pub fn is_reader(self) -> bool {
        matches!(self, ProcessId::Reader(_))
    }

    pub fn slot(self, slot: Slot) -> Caller {
        Caller { process: self, slot }
    }
}

impl Slot {
    pub const ALL: [Slot; 3] = [Slot::First, Slot::Second, Slot::Background];

    /// For a request and its reply. It is unique with `serial`, and tells the slot.
    pub fn id(self, serial: u64) -> u64 {
        if self == Slot::Second { 2 * serial + 1 } else { 2 * serial }
    }

    pub fn of_id(id: u64) -> Slot {
        if id % 2 == 1 { Slot::Second } else { Slot::First }
    }
}

impl Caller {
    pub fn reader(number: u8) -> Self {
        ProcessId::Reader(number).slot(Slot::First)
    }

    pub fn writer(number: u8) -> Self {
        ProcessId::Writer(number).slot(Slot::First)
    }

    pub fn background(number: u8) -> Self {
        ProcessId::Reader(number).slot(Slot::Background)
    }

    pub fn number(self) -> u8 {
        self.process.number()
    }

    pub fn is_reader(self) -> bool {
        self.process.is_reader()
    }

    pub fn is_background(self) -> bool {
        self.slot == Slot::Background
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ProcessId::Reader(number) => write!(f, "r{number}"),
            ProcessId::Writer(number) => write!(f, "w{number}"),
        }
    }
}
