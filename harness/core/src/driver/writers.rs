//! Who plays a writer: the harness, here or in a helper process, or the application.

use super::Place;
use super::adapter::Process;
use crate::actor::{Actor, Errands, Helper, LocalWriter, Threaded};
use crate::backend::{Program, Subject};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriterCapabilities {
    /// It is the user's code. It only opens, commits and closes, and how far it got is unknown.
    pub is_foreign: bool,
    pub is_killable: bool,
    /// It keeps a connection from one step to the next.
    pub stays: bool,
}

pub trait WriterDriver {
    fn capabilities(&self) -> WriterCapabilities;
    fn start(&self, place: Place) -> Result<Box<dyn Actor>>;
}

/// With `apart`, the harness's own writers run in helper processes. An `errand` is a named write
/// that is a command.
pub fn writer_for(
    subject: &Subject,
    number: u8,
    apart: bool,
    errand: bool,
) -> Box<dyn WriterDriver + '_> {
    match &subject.writer {
        _ if errand => Box::new(Commands(subject)),
        Some(program) if number == 1 => Box::new(Application(program)),
        _ => Box::new(Own { subject, apart }),
    }
}

struct Own<'a> {
    subject: &'a Subject,
    apart: bool,
}

impl WriterDriver for Own<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities { is_foreign: false, is_killable: self.apart, stays: true }
    }

    fn start(&self, Place { halt, .. }: Place) -> Result<Box<dyn Actor>> {
        let Subject { database, workload, .. } = self.subject;
        if self.apart {
            return Ok(Box::new(Helper::writer(database, *workload, halt)?));
        }
        let writer = LocalWriter::new(database.clone(), *workload, halt.clone());
        Ok(Box::new(Threaded::new(writer, false, halt)?))
    }
}

struct Application<'a>(&'a Program);

impl WriterDriver for Application<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities { is_foreign: true, is_killable: true, stays: true }
    }

    fn start(&self, place: Place) -> Result<Box<dyn Actor>> {
        Ok(Box::new(Process::new(self.0.clone(), None, place)))
    }
}

struct Commands<'a>(&'a Subject);

impl WriterDriver for Commands<'_> {
    fn capabilities(&self) -> WriterCapabilities {
        WriterCapabilities { is_foreign: true, is_killable: true, stays: false }
    }

    fn start(&self, place: Place) -> Result<Box<dyn Actor>> {
        Ok(Box::new(Errands::new(&self.0.writes, place)))
    }
}
