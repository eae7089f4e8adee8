//! The end of what a process has logged.

use crate::text::excerpt;
use rustix::event::{PollFd, PollFlags, poll};
use std::io::{ErrorKind, PipeReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const TAIL_BYTES: usize = 256 << 10;
const TAIL_LINES: usize = 8;
/// More than a pipe holds, so that one look takes in all that was written before it.
const READS_PER_LOOK: usize = 16;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    bytes: Vec<u8>,
    pipes: Vec<Arc<PipeReader>>,
    sampler: Option<Arc<crate::source::Sampler>>,
}

impl Kept {
    /// Returns whether the pipe is still open.
    fn take_in(&mut self, mut pipe: &PipeReader) -> bool {
        let mut buffer = [0; 8192];
        for _ in 0..READS_PER_LOOK {
            match pipe.read(&mut buffer) {
                Ok(0) => return false,
                Ok(length) => {
                    if let Some(sampler) = &self.sampler {
                        sampler.take_stderr(&buffer[..length]);
                    }
                    self.bytes.extend(&buffer[..length]);
                }
                Err(error) => {
                    return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
                }
            }
            self.bytes.drain(..self.bytes.len().saturating_sub(TAIL_BYTES));
        }
        true
    }
}

impl Log {
    pub fn new(sampler: Option<Arc<crate::source::Sampler>>) -> Self {
        Log(Arc::new(Mutex::new(Kept { sampler, ..Kept::default() })))
    }

    /// Keeps reading the pipe, so that the process never blocks on it.
    pub fn follow(&self, pipe: PipeReader) -> std::io::Result<()> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let (pipe, log) = (Arc::new(pipe), self.clone());
        self.lock().pipes.push(pipe.clone());
        let follow = move || {
            while log.lock().take_in(&pipe) {
                let _ = poll(&mut [PollFd::new(&*pipe, PollFlags::IN)], None);
            }
        };
        std::thread::Builder::new().spawn(follow).map(drop)
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, bytes: &[u8]) {
        let mut kept = self.lock();
        kept.bytes.extend(bytes);
        let excess = kept.bytes.len().saturating_sub(TAIL_BYTES);
        kept.bytes.drain(..excess);
    }

    /// What has been logged since this was last called.
    pub fn take(&self) -> String {
        let mut kept = self.lock();
        for pipe in kept.pipes.clone() {
            kept.take_in(&pipe);
        }
        String::from_utf8_lossy(&std::mem::take(&mut kept.bytes)).into()
    }
}

/// Made safe to print. Of a stack in Node's or Java's form only the ends are kept, since the error
/// stands above it.
pub fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_frame = |index: usize| {
        lines
            .get(index)
            .is_some_and(|line| line.starts_with("    at ") || line.starts_with("\tat "))
    };
    let is_inner = |index: usize| index > 0 && (index - 1..=index + 1).all(is_frame);
    let lines: Vec<_> =
        (0..lines.len()).filter(|index| !is_inner(*index)).map(|index| lines[index]).collect();
    let (earlier, tail) = lines.split_at(lines.len().saturating_sub(TAIL_LINES));
    let names_error =
        |line: &&&str| line.split(' ').next().is_some_and(|word| word.ends_with("Error:"));
    // A library may print a long statement below its error.
    let error = if tail.iter().any(|line| names_error(&line)) {
        None
    } else {
        earlier.iter().rfind(names_error)
    };
    error.into_iter().chain(tail).map(|line| excerpt(line, 300)).collect()
}
