//! What stands for the tracer on systems that it does not support.

use crate::supervisor::Shared;
use crate::{Observer, Refusal};
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};

const REASON: &str = "tracing needs Linux on x86-64 or AArch64";

#[derive(Default)]
pub struct Doorbell;

impl Doorbell {
    pub fn ring(&self, _: &std::thread::JoinHandle<()>) {}
}

pub fn tracing_refusal() -> Option<Refusal> {
    Some(Refusal::Whole(REASON.into()))
}

pub(crate) fn start(_: &Command, _: [OwnedFd; 3], _: &Shared) -> io::Result<rustix::process::Pid> {
    Err(io::Error::other(REASON))
}

pub(crate) fn follow(_: i32, _: &dyn Observer, _: &Shared, _: &Doorbell) -> ExitStatus {
    unreachable!("no child is traced where `start` fails")
}
