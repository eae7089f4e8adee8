//! Calls a Rust backend.

use super::{Capabilities, ReaderDriver};
use crate::process::{Actor, Callee, CasePaths, Job, ProcessOptions, Reply, Threaded};
use crate::reader::{Backend, Reader, ReaderError};
use crate::schedule::broad_read;
use staleproof_intercept::thread_observer;
use staleproof_model::{Answer, ErrorKind, Outcome, Request};
use std::panic;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, Once};

pub struct InProcess(pub Arc<dyn Backend>);

impl ReaderDriver for InProcess {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            shares_process: true,
            is_persistent: true,
            judged_by_reference: false,
            concurrent: false,
        }
    }

    fn start(&self, options: ProcessOptions) -> crate::Result<Box<dyn Actor>> {
        let reader = LocalReader::new(self.0.clone());
        Ok(Box::new(Threaded::new(
            reader,
            options.launcher.obeys_file_modes,
            options.launcher.halt,
        )?))
    }
}

pub struct LocalReader {
    backend: Arc<dyn Backend>,
    open: Option<Box<dyn Reader>>,
    closed: Option<Box<dyn Reader>>,
    close_is_final: bool,
}

impl LocalReader {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        // A reader's panic becomes a finding. Printing it in thousands of cases would bury that.
        static QUIET_PANICS: Once = Once::new();
        QUIET_PANICS.call_once(|| {
            let outer = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if thread_observer().is_none() {
                    outer(info);
                }
            }));
        });
        let close_is_final = backend.contract().close_is_final;
        LocalReader { backend, open: None, closed: None, close_is_final }
    }

    pub fn answer(&mut self, request: &Request, path: &Path) -> Outcome {
        self.attempt(request, path).unwrap_or_else(|error| Outcome::Failed(error.0))
    }

    fn attempt(&mut self, request: &Request, path: &Path) -> Result<Outcome, ReaderError> {
        let absent = || ReaderError::new(ErrorKind::Closed, "the reader is not open");
        match request {
            Request::Open => self.open = Some(self.backend.open(path)?),
            Request::Read(read) => {
                return self.open.as_mut().ok_or_else(absent)?.read(read).map(Outcome::Answered);
            }
            Request::ForbiddenWrite => self.open.as_mut().ok_or_else(absent)?.write()?,
            Request::NamedWrite { name, serial } => {
                let reply = self.open.as_mut().ok_or_else(absent)?.apply(name, *serial)?;
                return Ok(Outcome::Answered(Answer::Output(reply)));
            }
            Request::Close => {
                let mut reader = self.open.take().ok_or_else(absent)?;
                reader.close()?;
                self.closed = self.close_is_final.then_some(reader);
            }
            Request::UseAfterClose => {
                let read = broad_read(self.backend.contract().reads[0]);
                self.closed.as_mut().ok_or_else(absent)?.read(&read)?;
            }
        }
        Ok(Outcome::Done)
    }
}

impl Callee for LocalReader {
    const TRUSTED: bool = false;

    fn call(&mut self, job: Job, paths: &CasePaths) -> Reply {
        let call = AssertUnwindSafe(|| match job {
            Job::Request(request) => Reply::Outcome(self.answer(&request, &paths.path)),
            Job::Inspect => {
                Reply::Facts(self.open.iter_mut().flat_map(|open| open.inspect()).collect())
            }
            Job::Settle => Reply::Facts(Vec::new()),
            Job::Reset | Job::Writer(_) => {
                (self.open, self.closed) = (None, None);
                Reply::Outcome(Outcome::Done)
            }
        });
        panic::catch_unwind(call).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
            let _ =
                panic::catch_unwind(AssertUnwindSafe(|| (self.open, self.closed) = (None, None)));
            Reply::Outcome(Outcome::Crashed(format!("panicked: {message}")))
        })
    }
}
