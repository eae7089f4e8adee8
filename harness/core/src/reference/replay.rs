//! Runs calls undisturbed, on a fresh process and a clean copy of a state.

use crate::error::{Doing, Error, Result};
use crate::image::Image;
use crate::process::{Job, ProcessOptions, Reply, Stop, TurnOptions};
use crate::schedule::ProcessId;
use crate::scratch::Scratch;
use crate::setup::{Setup, Workspace};
use crate::sql::connect;
use staleproof_intercept::{Effect, Role};
use staleproof_model::{Outcome, Request};

pub struct Reference<'a> {
    pub setup: &'a Setup,
    workspace: Workspace,
}

pub struct Replay {
    /// How the program started.
    pub start: Outcome,
    /// One for each call. There is none after a failed start or a crash.
    pub replies: Vec<ReplayedCall>,
    /// It holds the state that follows.
    pub copy: Scratch,
}

pub struct ReplayedCall {
    pub outcome: Outcome,
    pub has_written: bool,
}

impl<'a> Reference<'a> {
    pub fn new(setup: &'a Setup, workspace: Workspace) -> Self {
        Reference { setup, workspace }
    }

    fn copy_of(&self, state: &Image) -> Result<Scratch> {
        self.workspace.copy_of(state, self.setup.file(), None)
    }

    pub fn vacuumed(&self, state: &Image) -> Result<Image> {
        let copy = self.copy_of(state)?;
        let path = copy.path(Role::Db);
        // If the schema does not allow it here, a case's own VACUUM is skipped too.
        let _ = connect(path, &self.setup.halt).doing("open", path)?.execute_batch("VACUUM");
        Image::load(path, state)
    }

    pub fn replay(&self, state: &Image, calls: &[Request]) -> Result<Replay> {
        let (setup, copy) = (self.setup, self.copy_of(state)?);
        if let Some(answer) = setup.backend.driver.answer_from(&copy.paths.path) {
            let reply =
                |_| ReplayedCall { outcome: Outcome::Answered(answer.clone()), has_written: false };
            return Ok(Replay {
                start: Outcome::Done,
                replies: calls.iter().map(reply).collect(),
                copy,
            });
        }
        let launcher = setup.launcher(&self.workspace);
        let own_path = self.workspace.own_path(ProcessId::Reader(1));
        let options = ProcessOptions { number: 1, own_path, launcher };
        let mut program = setup.backend.driver.start(options)?;
        let turn_options = TurnOptions::undisturbed(setup.timeout);
        let mut call = |request: &Request| {
            let (stop, activity) =
                program.start(Job::Request(request.clone()), &copy.paths, turn_options)?;
            let Stop::Done(Reply::Outcome(outcome)) = stop else {
                return Err(Error::Inconclusive(format!(
                    "{} does not finish within {:.0?} on a clean copy of the database",
                    request.name(),
                    setup.timeout
                )));
            };
            let wrote = |role| activity.effects.contains(&Effect::Wrote(role));
            Ok(ReplayedCall { outcome, has_written: wrote(Role::Db) || wrote(Role::Wal) })
        };
        let start = call(&Request::Open)?.outcome;
        let mut is_running = start == Outcome::Done;
        let mut replies = Vec::new();
        for request in calls {
            if !is_running {
                break;
            }
            let reply = call(request)?;
            is_running = !matches!(reply.outcome, Outcome::Crashed(_));
            replies.push(reply);
        }
        // A reader in this process is let go of properly. A process is simply ended.
        if is_running && setup.capabilities.shares_process {
            call(&Request::Close)?;
        }
        drop(program);
        Ok(Replay { start, replies, copy })
    }
}
