//! Readers look at the files as a paused writer has left them.

use crate::catalogue::steps::open_reader;
use crate::catalogue::{Aim, Entry, Interruption, PausedCall, Profile};
use crate::schedule::Action;

pub struct ReadsInsideWrites;

impl Entry for ReadsInsideWrites {
    fn interruptions(&self, profile: &Profile, call: &PausedCall) -> Vec<Interruption> {
        if call.caller.is_reader() {
            return Vec::new();
        }
        let mut all = vec![call.resumed_after(every_read(profile, call), Aim::WriterWindows)];
        if profile.reads.len() > 1 {
            all.extend(
                profile
                    .each_read(1)
                    .into_iter()
                    .map(|read| call.resumed_after(vec![read], Aim::Seldom)),
            );
        }
        let new_reader = [vec![open_reader(2)], profile.each_read(2), vec![profile.widest_read()]];
        all.push(call.resumed_after(new_reader.concat(), Aim::Seldom));
        all
    }
}

pub fn every_read(profile: &Profile, call: &PausedCall) -> Vec<Action> {
    let mut steps = profile.each_read(1);
    if call.last_read.is_none() {
        steps.insert(0, open_reader(1));
    }
    steps
}
