//! One of the program's own writes meets another, or a peer that holds the write lock.

use crate::catalogue::steps::open_reader;
use crate::catalogue::{Aim, Entry, Interruption, OwnWrite, PausedCall, Profile};
use crate::schedule::{Action, ProcessId, WriterStep};

pub struct OwnWrites;

/// A write that is to overtake another, and where it runs.
#[derive(Clone, Copy)]
pub struct Rival<'a> {
    pub write: &'a OwnWrite,
    pub process: ProcessId,
}

impl Entry for OwnWrites {
    fn applies(&self, profile: &Profile, _: bool) -> bool {
        !profile.own_writes.is_empty()
    }

    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        let paused = call.action.named_write();
        let Some(write) = profile.own_writes.iter().find(|write| Some(&*write.name) == paused)
        else {
            return Vec::new();
        };
        let mut all = Vec::new();
        for rival in rivals(profile, write) {
            let mut steps = opening(&[rival.process]);
            steps.push(Action::write_in(rival.process, &rival.write.name, None));
            all.push(call.resumed_after(steps, Aim::Often));
        }
        all
    }
}

/// Where a write runs when it is the first of two.
pub fn home(profile: &Profile, write: &OwnWrite) -> ProcessId {
    if write.is_readers {
        ProcessId::Reader(1)
    } else {
        ProcessId::Writer(profile.harness_writer())
    }
}

/// Each write that shares a table with this one, in each process in which it can overlap it.
pub fn rivals<'a>(profile: &'a Profile, first: &OwnWrite) -> Vec<Rival<'a>> {
    let mut rivals = Vec::new();
    for write in profile.own_writes.iter().filter(|other| other.conflicts_with(first)) {
        let mut add = |process| rivals.push(Rival { write, process });
        match (first.is_readers, write.is_readers) {
            (true, true) => {
                if profile.instances > 1 {
                    add(ProcessId::Reader(2));
                }
                if profile.concurrent {
                    add(ProcessId::Reader(1));
                }
            }
            (false, false) => add(ProcessId::Writer(profile.harness_writer() + 1)),
            _ => add(home(profile, write)),
        }
    }
    rivals
}

/// Starts those of the processes that do not start by themselves.
pub fn opening(processes: &[ProcessId]) -> Vec<Action> {
    let readers = (1..=2).filter(|number| processes.contains(&ProcessId::Reader(*number)));
    readers.map(open_reader).collect()
}

/// The harness takes the write lock, in a process that this write leaves free.
pub fn lock_beside(profile: &Profile, write: &OwnWrite) -> Action {
    Action::Writer(profile.harness_writer() + u8::from(!write.is_readers), WriterStep::Lock)
}
