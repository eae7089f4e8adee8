//! Which process plays a writer.

use super::{BackendSpec, How};
use crate::driver::{AdapterProcess, writing_commands};
use crate::error::Result;
use crate::process::{Actor, Helper, LocalWriter, ProcessOptions, Threaded};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriterKind {
    /// The harness's writer, on a thread. It cannot be killed.
    InProcess,
    /// The harness's writer, in a child process.
    Helper,
    /// The command under `[writer]`. It only opens, commits and closes.
    Application,
    /// The named writes that are commands, each a process of its own.
    Commands,
}

impl WriterKind {
    /// For every step of this writer but a command.
    pub fn of(backend: &BackendSpec, number: u8, in_child: bool) -> Self {
        if number == 1 && backend.writer.is_some() {
            WriterKind::Application
        } else if in_child {
            WriterKind::Helper
        } else {
            WriterKind::InProcess
        }
    }

    pub fn start(self, backend: &BackendSpec, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        let halt = options.launcher.halt.clone();
        Ok(match self {
            WriterKind::InProcess => {
                let writer =
                    LocalWriter::new(backend.database.clone(), backend.workload, halt.clone());
                Box::new(Threaded::new(writer, false, halt)?)
            }
            WriterKind::Helper => {
                Box::new(Helper::writer(&backend.database, backend.workload, halt)?)
            }
            WriterKind::Application => {
                let program = backend.writer.clone().expect("it is chosen only if there is one");
                Box::new(AdapterProcess::new(program, None, options))
            }
            WriterKind::Commands => {
                let commands = backend.writes.iter().filter_map(|write| match &write.how {
                    How::Run(program) => Some((write.name.clone(), program.clone())),
                    _ => None,
                });
                writing_commands(commands.collect(), backend.patterns.clone(), options)
            }
        })
    }
}
