//! Who plays a writer: the harness, here or in a helper process, or the application.

use crate::backend::BackendSpec;
use crate::driver::AdapterProcess;
use crate::error::Result;
use crate::process::{Actor, Errands, Helper, LocalWriter, ProcessOptions, Program, Threaded};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriterCapabilities {
    /// It is the user's code. It only opens, commits and closes, and how far it got is unknown.
    pub is_users_code: bool,
    pub is_killable: bool,
    /// It keeps a connection from one step to the next.
    pub stays_open: bool,
}

pub trait WriterDriver {
    fn capabilities(&self) -> WriterCapabilities;
    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>>;
}

/// With `writers_in_children`, the harness's own writers run in helper processes. An `errand` is a named write
/// that is a command.
pub fn writer_for(
    backend: &BackendSpec,
    number: u8,
    writers_in_children: bool,
    errand: bool,
) -> Box<dyn WriterDriver + '_> {
    match &backend.writer {
        _ if errand => Box::new(Commands(backend)),
        Some(program) if number == 1 => Box::new(Application(program)),
        _ => Box::new(Own { backend, writers_in_children }),
    }
}

struct Own<'a> {
    backend: &'a BackendSpec,
    writers_in_children: bool,
}

impl WriterDriver for Own<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities {
            is_users_code: false,
            is_killable: self.writers_in_children,
            stays_open: true,
        }
    }

    fn start(&self, ProcessOptions { halt, .. }: ProcessOptions) -> Result<Box<dyn Actor>> {
        let BackendSpec { database, workload, .. } = self.backend;
        if self.writers_in_children {
            return Ok(Box::new(Helper::writer(database, *workload, halt)?));
        }
        let writer = LocalWriter::new(database.clone(), *workload, halt.clone());
        Ok(Box::new(Threaded::new(writer, false, halt)?))
    }
}

struct Application<'a>(&'a Program);

impl WriterDriver for Application<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities { is_users_code: true, is_killable: true, stays_open: true }
    }

    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        Ok(Box::new(AdapterProcess::new(self.0.clone(), None, options)))
    }
}

struct Commands<'a>(&'a BackendSpec);

impl WriterDriver for Commands<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities { is_users_code: true, is_killable: true, stays_open: false }
    }

    fn start(&self, options: ProcessOptions) -> Result<Box<dyn Actor>> {
        Ok(Box::new(Errands::new(&self.0.writes, options)))
    }
}
