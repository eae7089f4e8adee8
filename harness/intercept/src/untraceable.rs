//! What stands for the tracer on systems that it does not support.

use crate::Observer;
use std::io;
use std::process::{Command, ExitStatus};

pub fn prepare(_: &mut Command) -> io::Result<()> {
    Err(io::Error::other("tracing needs Linux on x86-64 or AArch64"))
}

pub fn follow(_: i32, _: &dyn Observer, _: &std::sync::atomic::AtomicI32) -> ExitStatus {
    unreachable!("no child is traced where `prepare` fails")
}
