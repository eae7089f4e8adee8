//! A writer dies with no chance to clean up, between its steps or inside one.

use super::sidecars;
use crate::Fault;
use crate::catalogue::changes::reads_inside_writes::every_read;
use crate::catalogue::steps::{grow, open, plain_changes};
use crate::catalogue::{Aim, Entry, Interruption, PausedCall, Profile, Requirement, Script};
use crate::schedule::{Action, Edit, ProcessId, Schedule, WriterStep};
use staleproof_model::Request;

pub struct Kill;

impl Entry for Kill {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let mut killed = killed_after_commit();
        if profile.has(Fault::Sidecars) {
            killed.push(Action::Files(sidecars::REMOVE_SHM));
        }
        let spill = Action::Writer(2, WriterStep::Spill(vec![Edit::Rewrite]));
        let uncommitted = vec![Action::open_writer(2), spill, Action::kill_writer(2)];
        let mut scripts = vec![
            Script::warm(profile, vec![killed.clone()]),
            Script::cold(profile, killed),
            Script::warm(profile, vec![uncommitted]).optional(),
            Script::warm(profile, plain_changes()).after(killed_after_commit()).optional(),
        ];
        if profile.has(Fault::Sidecars) {
            let damage = [sidecars::GARBLE_SHM, sidecars::JUNK_WAL].map(Action::Files);
            let damaged = damage.clone().map(|edit| [killed_after_commit(), vec![edit]].concat());
            scripts.push(Script::cold(profile, [killed_after_commit(), damage.into()].concat()));
            scripts.push(Script::warm(profile, damaged.into()).optional());
        }
        scripts
    }

    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        if call.caller.is_reader() {
            return Vec::new();
        }
        let steps = [vec![Action::Kill(call.caller.process)], every_read(profile, call)].concat();
        vec![Interruption { steps, aim: Aim::FirstWriterWindows }]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("kills")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Helper]
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Kill(_))
    }

    fn without(&self, schedule: &Schedule) -> Vec<Schedule> {
        let closed = schedule.replacing(|action| match *action {
            Action::Kill(ProcessId::Writer(number)) => {
                Some(Action::Writer(number, WriterStep::Close))
            }
            Action::Kill(ProcessId::Reader(number)) => Some(Action::Reader(number, Request::Close)),
            _ => None,
        });
        vec![schedule.dropping(|_, action| self.owns(action)), closed]
    }
}

/// Leaves both sidecars, with a commit that only the WAL holds.
fn killed_after_commit() -> Vec<Action> {
    vec![open(), grow(), Action::kill_writer(1)]
}
