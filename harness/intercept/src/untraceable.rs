//! What stands for the tracer on systems that it does not support.

use crate::shared::{Ending, Shared};
use crate::{Observer, Refusal};
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};

const REASON: &str = "tracing needs Linux on x86-64 or AArch64";

#[derive(Default)]
pub(crate) struct Rewinder {}

impl Rewinder {
    pub fn new(_: &Shared, _: &[OwnedFd; 3]) -> Self {
        Rewinder {}
    }

    pub fn ending(&self) -> Ending {
        Ending::Gone
    }

    pub fn resume(&mut self, _: &Shared, _: [OwnedFd; 3]) -> io::Result<()> {
        Err(io::Error::other(REASON))
    }

    pub fn discard(self) {}
}

pub fn tracing_refusal() -> Option<Refusal> {
    Some(Refusal::Whole(REASON.into()))
}

pub(crate) fn start(_: &Command, _: [OwnedFd; 3], _: &Shared) -> io::Result<rustix::process::Pid> {
    Err(io::Error::other(REASON))
}

pub(crate) fn follow(_: i32, _: &dyn Observer, _: &Shared, _: &mut Rewinder) -> ExitStatus {
    unreachable!("no child is traced where `start` fails")
}
