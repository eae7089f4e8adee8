//! A reader is sent a second request while a first, or its work in the background, is paused.

use super::commits::into_main_file;
use crate::catalogue::steps::grow;
use crate::catalogue::{Aim, Entry, Interruption, PausedCall, Profile};
use crate::schedule::Action;
use staleproof_model::Request;

pub struct SecondCalls;

impl Entry for SecondCalls {
    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        let second = match call.action {
            _ if call.caller.is_background() => call.last_read,
            Action::Reader(_, Request::Read(_)) if profile.concurrent => Some(call.action),
            _ => return Vec::new(),
        };
        let second = Vec::from_iter(second.cloned());
        let commit = into_main_file(profile, grow(), call.writer_open);
        let mut writes = vec![commit.clone()];
        // The reader's own write may be all that clears its cache.
        if profile.has_rows {
            let own = profile.writes.iter().filter(|write| write.is_readers);
            writes.extend(own.map(|write| vec![profile.write(write)]));
        }
        let mut all = Vec::new();
        for write in writes {
            all.push(call.resumed_after([write, second.clone()].concat(), Aim::WindowsAndEnds));
        }
        // Sent before the commit, it may wait for a handle that the first is using.
        if !call.caller.is_background() {
            all.push(call.resumed_after([second, commit].concat(), Aim::HandleInUse));
        }
        all
    }

    fn summary(&self, profile: &Profile) -> Option<&'static str> {
        (profile.concurrent && profile.pauses).then_some("overlapping reads")
    }
}
