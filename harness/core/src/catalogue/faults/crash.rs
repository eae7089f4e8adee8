//! The program dies inside one of its own writes or its first start, and must recover when it is
//! started again. The kernel keeps all that it has written, so this is no loss of power.

use crate::catalogue::{Aim, Entry, Interruption, PausedCall, Profile, Requirement};
use crate::schedule::Action;

pub struct Crash;

impl Entry for Crash {
    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        let paused = call.action.named_write();
        if profile.own_writes.iter().all(|write| Some(&*write.name) != paused) {
            return Vec::new();
        }
        vec![Interruption { steps: vec![Action::Crash(call.caller.process)], aim: Aim::Seldom }]
    }

    fn summary(&self, _: &Profile) -> Option<&'static str> {
        Some("crashes")
    }

    fn requirements(&self) -> &'static [Requirement] {
        &[Requirement::Tracing]
    }

    fn applies(&self, profile: &Profile, is_listed: bool) -> bool {
        let writes = !profile.own_writes.is_empty() || profile.first_start.is_some();
        is_listed && writes && !profile.in_process
    }

    fn owns(&self, action: &Action) -> bool {
        matches!(action, Action::Crash(_))
    }
}
