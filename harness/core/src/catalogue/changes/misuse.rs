//! Calls that the contract promises to refuse: a write through the reader, and a read after close.

use crate::catalogue::{Entry, Profile, Script};
use crate::schedule::Action;
use staleproof_model::Request;

pub struct Misuse;

impl Entry for Misuse {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let mut changes = Vec::new();
        if profile.refuses_writes {
            changes.push(vec![Action::Reader(1, Request::ForbiddenWrite)]);
        }
        if profile.close_is_final {
            let requests = [Request::Close, Request::UseAfterClose, Request::Open];
            changes.push(requests.map(|request| Action::Reader(1, request)).into());
        }
        if changes.is_empty() { Vec::new() } else { vec![Script::warm(profile, changes)] }
    }
}
