//! The system calls that read the time or wait for it, as a virtual clock answers them.
//!
//! A wait is made endless at its entry. To end it the tracer interrupts the task, and turns the
//! interruption into the result that a timeout would have given.

use super::registers::{self, Arguments, RESTARTS};
use super::thread::Thread;
use crate::{Task, VirtualClock};
use std::time::Duration;

/// Starts the call again from its own arguments, unless a handler has run.
const ERESTARTNOHAND: i64 = -514;
/// Below the part of the stack that a function may use without moving its pointer.
const SPARE_STACK: u64 = 160;
const CENTURY: u64 = 100 * 365 * 24 * 3600;
/// The real-time, monotonic, boot-time and atomic clocks, with their variants.
const SYSTEM_CLOCKS: [i32; 9] = [0, 1, 4, 5, 6, 7, 8, 9, 11];

/// How a duration is written.
#[derive(Clone, Copy)]
pub enum Form {
    Milliseconds,
    Timespec,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Timeval,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sleep,
    Select,
    /// It reports the time that was left.
    Ppoll,
    Poll,
    Futex,
    Signal,
}

#[derive(Clone, Copy)]
pub enum Timed {
    ClockTime,
    TimeOfDay,
    #[cfg(target_arch = "x86_64")]
    Seconds,
    /// With the place of the timeout among the arguments.
    Wait(Kind, Form, usize),
    /// Sets a timer that the kernel runs by itself. With the place of its setting.
    Timer(&'static str, usize),
}

pub const TIMED: &[(i64, Timed)] = &[
    (libc::SYS_clock_gettime, Timed::ClockTime),
    (libc::SYS_gettimeofday, Timed::TimeOfDay),
    (libc::SYS_nanosleep, Timed::Wait(Kind::Sleep, Form::Timespec, 0)),
    (libc::SYS_clock_nanosleep, Timed::Wait(Kind::Sleep, Form::Timespec, 2)),
    (libc::SYS_pselect6, Timed::Wait(Kind::Select, Form::Timespec, 4)),
    (libc::SYS_ppoll, Timed::Wait(Kind::Ppoll, Form::Timespec, 2)),
    (libc::SYS_epoll_pwait, Timed::Wait(Kind::Poll, Form::Milliseconds, 3)),
    (libc::SYS_epoll_pwait2, Timed::Wait(Kind::Poll, Form::Timespec, 3)),
    (libc::SYS_futex, Timed::Wait(Kind::Futex, Form::Timespec, 3)),
    (libc::SYS_rt_sigtimedwait, Timed::Wait(Kind::Signal, Form::Timespec, 2)),
    (libc::SYS_timerfd_settime, Timed::Timer("timerfd_settime", 2)),
    (libc::SYS_timer_settime, Timed::Timer("timer_settime", 2)),
    (libc::SYS_setitimer, Timed::Timer("setitimer", 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_time, Timed::Seconds),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_select, Timed::Wait(Kind::Select, Form::Timeval, 4)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_poll, Timed::Wait(Kind::Poll, Form::Milliseconds, 2)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_epoll_wait, Timed::Wait(Kind::Poll, Form::Milliseconds, 3)),
];

pub enum Entered {
    Waits(Waiting),
    SetsTimer(&'static str),
}

#[derive(Clone, Copy)]
pub struct Waiting {
    kind: Kind,
    form: Form,
    place: usize,
    is_absolute: bool,
}

impl Form {
    fn nanoseconds(self) -> u64 {
        if let Form::Timeval = self { 1000 } else { 1 }
    }

    /// `None` for no timeout, and for one that the kernel will refuse.
    pub fn read(self, thread: Thread, argument: u64) -> Option<Duration> {
        if let Form::Milliseconds = self {
            return u64::try_from(argument as i32).ok().map(Duration::from_millis);
        }
        let bytes = thread.bytes::<16>(argument)?;
        let [seconds, part] =
            [0, 1].map(|index| u64::try_from(i64::from_ne_bytes(bytes.as_chunks().0[index])).ok());
        Duration::from_secs(seconds?)
            .checked_add(Duration::from_nanos(part?.checked_mul(self.nanoseconds())?))
    }

    fn write(self, thread: Thread, address: u64, time: Duration) -> bool {
        let fields = [time.as_secs(), u64::from(time.subsec_nanos()) / self.nanoseconds()];
        address != 0 && thread.write(address, fields.map(u64::to_ne_bytes).as_flattened())
    }
}

pub fn enter(
    thread: Thread,
    number: i64,
    mut arguments: Arguments,
    stack: u64,
    clock: &VirtualClock,
) -> Option<Entered> {
    let is_system_clock = SYSTEM_CLOCKS.contains(&(arguments[0] as i32));
    let result = match TIMED.iter().find(|(known, _)| *known == number)?.1 {
        Timed::ClockTime => (is_system_clock
            && Form::Timespec.write(thread, arguments[1], clock.read()))
        .then_some(0)?,
        Timed::TimeOfDay => Form::Timeval.write(thread, arguments[0], clock.read()).then_some(0)?,
        #[cfg(target_arch = "x86_64")]
        Timed::Seconds => {
            let seconds = clock.read().as_secs();
            thread.write(arguments[0], &seconds.to_ne_bytes());
            seconds as i64
        }
        Timed::Timer(name, place) => {
            let is_armed = thread.bytes::<16>(arguments[place].wrapping_add(16))? != [0; 16];
            return is_armed.then_some(Entered::SetsTimer(name));
        }
        Timed::Wait(kind, form, place) => {
            let is_absolute = match number {
                libc::SYS_clock_nanosleep => {
                    is_system_clock.then_some(arguments[1] as i32 & libc::TIMER_ABSTIME != 0)?
                }
                libc::SYS_futex => {
                    arguments[1] as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET
                }
                _ => false,
            };
            let given = form.read(thread, arguments[place])?;
            let length = if is_absolute { given.saturating_sub(clock.now()) } else { given };
            let spare = stack - SPARE_STACK;
            arguments[place] = match (kind, form) {
                // The kernel would measure a past deadline against its own clock.
                _ if length.is_zero() => {
                    (is_absolute && form.write(thread, spare, length)).then_some(spare)?
                }
                (Kind::Sleep, _) => {
                    form.write(thread, spare, Duration::from_secs(CENTURY)).then_some(spare)?
                }
                (_, Form::Milliseconds) => u64::MAX,
                _ => 0,
            };
            registers::edit(thread, |registers| registers.set_arguments(arguments));
            clock.begin_wait(Task(thread.0), length);
            return Some(Entered::Waits(Waiting { kind, form, place, is_absolute }));
        }
    };
    registers::skip(thread, result);
    None
}

impl Waiting {
    /// At the call's exit. Returns the result that the task is to see.
    pub fn leave(
        self,
        thread: Thread,
        arguments: &Arguments,
        result: i64,
        clock: &VirtualClock,
    ) -> i64 {
        let Some(wait) = clock.end_wait(Task(thread.0)) else { return result };
        let is_interrupted = RESTARTS.contains(&result) || result == -i64::from(libc::EINTR);
        let timed_out = is_interrupted && wait.is_over;
        let left =
            if timed_out { Duration::ZERO } else { wait.deadline.saturating_sub(clock.now()) };
        match self.kind {
            Kind::Select | Kind::Ppoll => self.form.write(thread, arguments[self.place], left),
            Kind::Sleep if is_interrupted && !self.is_absolute => {
                self.form.write(thread, arguments[self.place + 1], left)
            }
            _ => false,
        };
        match self.kind {
            _ if !timed_out => {
                if RESTARTS.contains(&result) {
                    ERESTARTNOHAND
                } else {
                    result
                }
            }
            Kind::Futex => -i64::from(libc::ETIMEDOUT),
            Kind::Signal => -i64::from(libc::EAGAIN),
            Kind::Select => {
                let none_ready =
                    vec![0; (arguments[0] as u32 as usize).min(1 << 20).div_ceil(64) * 8];
                for set in &arguments[1..4] {
                    thread.write(*set, &none_ready);
                }
                0
            }
            Kind::Sleep | Kind::Poll | Kind::Ppoll => 0,
        }
    }
}

/// Just after an exec: hides the vDSO, through which the time is read with no system call.
pub fn hide_vdso(thread: Thread) -> Option<()> {
    let word = |address| thread.bytes(address).map(u64::from_ne_bytes);
    let stack = thread.syscall()?.place[1];
    // The count of arguments, those, the environment and the auxiliary vector follow one another.
    let mut address = stack + 8 * (word(stack)? + 2);
    while word(address)? != 0 {
        address += 8;
    }
    address += 8;
    while word(address)? != libc::AT_NULL {
        if word(address)? == libc::AT_SYSINFO_EHDR {
            thread.write(address, &libc::AT_IGNORE.to_ne_bytes());
        }
        address += 16;
    }
    Some(())
}
