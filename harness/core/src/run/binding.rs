//! Binds a step to an operation that the backend has, and to the process that can run it.
//!
//! A scenario is written for any backend. Its commit of rows may have to become a named write, and
//! a named write may be one that only the reader's own process can make.

use crate::backend::How;
use crate::evidence::CaseState;
use crate::schedule::{Action, Caller, Edit, ProcessId, Step, WriterStep};
use crate::setup::Setup;
use staleproof_model::{Read, ReadKind, Request};
use std::collections::BTreeMap;

/// Only a change of size lists more edits than this.
const FEW_EDITS: usize = 2;

pub struct Binder<'a> {
    setup: &'a Setup,
    /// A write that stands for a commit of rows should change this read's answer.
    last_read: Option<ReadKind>,
    /// Where each writer's last step has gone, if the reader makes it.
    moved: BTreeMap<ProcessId, Caller>,
}

impl<'a> Binder<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Binder { setup, last_read: None, moved: BTreeMap::new() }
    }

    pub fn bind(&mut self, mut step: Step, state: &CaseState) -> Step {
        match &mut step.action {
            Action::Reader(_, Request::Read(read)) => {
                if let Read::Query(name) = read {
                    *name = self.setup.query(name).unwrap_or(name);
                }
                self.last_read = Some(read.kind());
            }
            Action::Writer(number, write) => {
                let writer = ProcessId::Writer(*number);
                self.moved.remove(&writer);
                if let WriterStep::Commit { edits, .. } | WriterStep::Spill(edits) = write {
                    self.replace_edits(edits);
                }
                if let (WriterStep::Commit { .. }, [Edit::Named { name, number, .. }]) =
                    (&*write, write.edits())
                    && let Some(How::Reader) = self.setup.write(name)
                {
                    step.action = Action::write_in(ProcessId::Reader(1), name, *number);
                    if let (Some(_), Some(caller)) =
                        (step.until, state.free_slot(ProcessId::Reader(1)))
                    {
                        self.moved.insert(writer, caller);
                    }
                }
            }
            Action::Resume(caller) => {
                if let Some(moved) = self.moved.get(&caller.process) {
                    *caller = *moved;
                }
            }
            Action::Crash(process) => {
                if let Some(moved) = self.moved.get(process) {
                    *process = moved.process;
                }
            }
            _ => {}
        }
        step
    }

    fn replace_edits(&self, edits: &mut Vec<Edit>) {
        let setup = self.setup;
        let count = if edits.len() > FEW_EDITS { edits.len() } else { 1 };
        if matches!(edits[..], [Edit::Named { .. }]) {
            return;
        }
        if !setup.has_rows() {
            let (name, times) = match setup.effects.growers.first() {
                Some(grower) if count > 1 => (grower, count),
                _ => (
                    setup.effects.changing(self.last_read).unwrap_or(&setup.backend.writes[0].name),
                    1,
                ),
            };
            *edits = vec![Edit::Named { name: name.clone(), times, number: None }];
        } else if setup.is_append_only() {
            let growth = edits.iter().find(|edit| matches!(edit, Edit::Grow(_)));
            *edits = vec![growth.cloned().unwrap_or(Edit::Grow(count))];
        }
    }
}
