//! Saves a program that is starting, and later puts it back to that instant in place of a new start.
//!
//! The snapshot is taken just before the program first touches its case: a file in the scratch
//! folder, its input, or a connection. Until then it has done what it would do in any case. Each
//! error in this module is a reason why the program cannot be rewound, and must start cold.

mod descriptors;
mod freeze;
mod memory;
mod process;
mod remote;
mod startup;
mod threads;

pub(super) use startup::{CALLS, Startup};

use super::thread::Thread;
use crate::process::Cores;
use crate::shared::{Ending, Shared};
use process::SavedProcess;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// What becomes of one child, from one execution to the next.
#[derive(Default)]
pub(crate) enum Rewinder {
    #[default]
    Off,
    Starting(Startup),
    Running(Snapshot),
    Rewound(Snapshot),
    Refused(String),
}

pub(crate) struct Snapshot {
    processes: Vec<SavedProcess>,
    startup: Startup,
    /// Of a virtual clock.
    time: Option<Duration>,
    /// How many ports it had bound.
    ports: usize,
}

fn refusal<T>(reason: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(reason.into()))
}

impl Snapshot {
    fn threads(&self) -> impl Iterator<Item = &threads::SavedThread> {
        self.processes.iter().flat_map(|process| &process.threads)
    }

    /// The tasks go on from where they were saved.
    fn release(&self, shared: &Shared) -> io::Result<()> {
        for saved in self.threads() {
            saved.restore()?;
            shared.roster.add(saved.thread.0);
        }
        for saved in self.threads() {
            saved.thread.resume(false, 0);
        }
        Ok(())
    }
}

impl Rewinder {
    /// For a child that is about to be started with these streams.
    pub(crate) fn new(shared: &Shared, streams: &[OwnedFd; 3]) -> Self {
        if !shared.rewinds {
            return Rewinder::Off;
        } else if !cfg!(target_arch = "x86_64") {
            return Rewinder::Refused("copies need an x86-64 processor".into());
        }
        Rewinder::Starting(Startup::new(shared, streams))
    }

    /// How the last execution has left the child.
    pub(crate) fn ending(&self) -> Ending {
        match self {
            Rewinder::Off | Rewinder::Starting(_) => Ending::Gone,
            Rewinder::Running(_) => Ending::Refused("a signal ended it".into()),
            Rewinder::Refused(reason) => Ending::Refused(reason.clone()),
            Rewinder::Rewound(snapshot) => Ending::Rewound {
                lookups: Arc::clone(&snapshot.startup.lookups),
                bytes: snapshot.processes.iter().map(SavedProcess::size).sum(),
            },
        }
    }

    /// Begins the next execution, on new streams.
    pub(crate) fn resume(&mut self, shared: &Shared, streams: [OwnedFd; 3]) -> io::Result<()> {
        let Rewinder::Rewound(snapshot) = self else { return refusal("it is not rewound") };
        let streams = streams.map(File::from);
        for (mut stream, printed) in streams[1..].iter().zip(&snapshot.startup.printed) {
            // Nobody reads yet.
            rustix::io::ioctl_fionbio(stream, true)?;
            stream.write_all(printed)?;
        }
        for process in &snapshot.processes {
            process.connect(&streams)?;
        }
        if let (Some(clock), Some(time)) = (&shared.clock, snapshot.time) {
            clock.advance_to(time);
        }
        if let Some(sockets) = &shared.sockets {
            sockets.resume();
        }
        let cores = Cores::current();
        for saved in snapshot.threads() {
            cores.give_to(saved.thread.0);
        }
        snapshot.release(shared)?;
        if let Rewinder::Rewound(snapshot) = std::mem::take(self) {
            *self = Rewinder::Running(snapshot);
        }
        Ok(())
    }

    /// Kills a child that is rewound, and waits for it.
    pub(crate) fn discard(self) {
        let Rewinder::Rewound(snapshot) = self else { return };
        for process in &snapshot.processes {
            Thread(process.id).kill();
        }
        while super::wait().is_some() {}
    }

    pub(super) fn startup(&mut self) -> Option<&mut Startup> {
        if let Rewinder::Starting(startup) = self { Some(startup) } else { None }
    }

    fn snapshot(&self) -> Option<&Snapshot> {
        if let Rewinder::Running(snapshot) = self { Some(snapshot) } else { None }
    }

    /// The tasks with which an execution begins, besides the first.
    pub(super) fn tasks(&self) -> Vec<i32> {
        self.snapshot().into_iter().flat_map(Snapshot::threads).map(|it| it.thread.0).collect()
    }

    /// Something has become of this task that cannot be undone.
    pub(super) fn lose(&mut self, id: i32, reason: &str) {
        if self.tasks().contains(&id) {
            *self = Rewinder::Refused(reason.into());
        }
    }
}
