//! Gives a system call other arguments, or answers it, and leaves no trace of that in the task.

use super::registers::{self, Arguments};
use super::thread::Thread;

/// Room for each of a call's two paths.
const SLOT_BYTES: u64 = libc::PATH_MAX as u64;

/// What is to become of a call.
pub enum Rewrite {
    Unchanged,
    /// It is left out, and returns this.
    Answer(i64),
    Replace(Vec<Replacement>),
    /// Another call is made in its place, and it returns `result` if that succeeds.
    Substitute {
        number: i64,
        arguments: Arguments,
        result: i64,
    },
    /// Another call is made first.
    Precede {
        number: i64,
        arguments: Arguments,
    },
}

/// New contents for an argument that is a pointer.
pub struct Replacement {
    pub place: usize,
    pub bytes: Vec<u8>,
    /// The next argument is their length.
    pub has_length: bool,
}

impl Rewrite {
    pub fn failure(errno: i32) -> Self {
        Rewrite::Answer(-i64::from(errno))
    }

    pub fn of_error(error: &std::io::Error) -> Self {
        Rewrite::failure(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

enum Stage {
    /// The call is made again once the task has a buffer.
    Mapping,
    Preceding,
    Replaced,
    Substituted(i64),
}

/// One task's.
#[derive(Default)]
pub struct Rewriter {
    /// Memory that the task has mapped for us. Its stack will not do, since Go's are small.
    buffer: Option<u64>,
    /// With the number and the arguments of the call as the task made it.
    in_flight: Option<(Stage, i64, Arguments)>,
}

impl Rewriter {
    pub fn awaits_result(&self) -> bool {
        self.in_flight.is_some()
    }

    /// At the entry. Returns the arguments with which the call goes on, if it does.
    pub fn apply(
        &mut self,
        thread: Thread,
        number: i64,
        original: Arguments,
        rewrite: Rewrite,
    ) -> Option<Arguments> {
        self.in_flight = None;
        match (rewrite, self.buffer) {
            (Rewrite::Unchanged, _) => return Some(original),
            (Rewrite::Answer(result), _) => registers::skip(thread, result),
            (Rewrite::Substitute { number: other, arguments, result }, _) => {
                registers::substitute(thread, other, arguments);
                self.in_flight = Some((Stage::Substituted(result), number, original));
            }
            (Rewrite::Precede { number: other, arguments }, _) => {
                registers::substitute(thread, other, arguments);
                self.in_flight = Some((Stage::Preceding, number, original));
            }
            (Rewrite::Replace(_), None) => {
                let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
                let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
                let arguments = [0, 2 * SLOT_BYTES, protection, flags, u64::MAX, 0];
                registers::substitute(thread, libc::SYS_mmap, arguments);
                self.in_flight = Some((Stage::Mapping, number, original));
            }
            (Rewrite::Replace(replacements), Some(buffer)) => {
                match replace(thread, buffer, original, &replacements) {
                    Ok(arguments) => {
                        self.in_flight = Some((Stage::Replaced, number, original));
                        return Some(arguments);
                    }
                    Err(errno) => registers::skip(thread, -i64::from(errno)),
                }
            }
        }
        None
    }

    /// For a call that is left out after all. Returns its own arguments, if it was given others.
    pub fn cancel(&mut self) -> Option<Arguments> {
        self.in_flight.take().map(|(_, _, original)| original)
    }

    /// At the exit. With `repeats`, the task makes its call once more.
    pub fn leave(&mut self, thread: Thread, result: i64, repeats: bool) {
        let Some((stage, number, original)) = self.in_flight.take() else { return };
        let result = match stage {
            Stage::Mapping if result > 0 => {
                self.buffer = Some(result as u64);
                None
            }
            Stage::Preceding => None,
            _ if repeats => None,
            Stage::Substituted(own) if result >= 0 => Some(own),
            _ => Some(result),
        };
        registers::edit(thread, |registers| match result {
            Some(result) => {
                registers.set_arguments(original);
                registers.set_result(result);
            }
            None => registers.repeat(number, original),
        });
    }
}

fn replace(
    thread: Thread,
    buffer: u64,
    mut arguments: Arguments,
    replacements: &[Replacement],
) -> Result<Arguments, i32> {
    for (Replacement { place, bytes, has_length }, slot) in replacements.iter().zip(0..2) {
        arguments[*place] = buffer + slot * SLOT_BYTES;
        if bytes.len() as u64 > SLOT_BYTES {
            return Err(libc::ENAMETOOLONG);
        } else if !thread.write(arguments[*place], bytes) {
            return Err(libc::EFAULT);
        } else if *has_length {
            arguments[place + 1] = bytes.len() as u64;
        }
    }
    registers::edit(thread, |registers| registers.set_arguments(arguments)).ok_or(libc::EIO)?;
    Ok(arguments)
}
