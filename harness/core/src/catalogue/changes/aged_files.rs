//! Some readers cache only files that have been left alone for a while.

use crate::catalogue::steps::{cycle, grow, open, rewrite};
use crate::catalogue::{Entry, Profile, Reads, Script};

pub struct AgedFiles;

impl Entry for AgedFiles {
    fn scripts(&self, profile: &Profile) -> Vec<Script> {
        let script = |change| {
            Script::warm(profile, vec![change])
                .on(Reads::Cached)
                .with_start(|start| start.aged = true)
        };
        vec![script(vec![open(), grow()]), script(cycle(rewrite())).optional()]
    }
}
