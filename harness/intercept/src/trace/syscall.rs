//! One task's system call, from its entry to its exit: the event that it is, and the changes that
//! the tracer makes to it.

use super::calls::{CALLS, Call, Target, Transfer};
use super::changes;
use super::locate::{Located, locate};
use super::locks::{BusyHandler, BusySleep, RangeLock, is_wal_backoff, lock_type};
use super::registers::{self, Arguments};
use super::rewrite::{Rewrite, Rewriter};
use super::sockets::{self, SocketCall};
use super::split::Split;
use super::thread::{SyscallInfo, Thread};
use super::time::{self, Entered, Form, Waiting};
use crate::{Effect, Event, Folder, Guard, LockStage, Observer, Op, Order, Role, Task};
use crate::{Overlay, Sockets, VirtualClock};
use std::mem::offset_of;
use std::time::Duration;

/// Longer sleeps are not waits for a lock.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The offsets of `stx_ctime` and `stx_mtime`, the same on every machine.
const STATX_TIMES: [u64; 2] = [0x60, 0x70];

/// What remains to be done once a call has returned.
enum Pending {
    OnSuccess(Effect),
    Open(Role),
    /// With the lock, unless it is on the whole file.
    SetLock(Option<RangeLock>),
    /// A blocking lock, tried without blocking.
    TriedLock,
    /// The address of the `flock` that describes the conflict.
    GetLock(u64),
    /// The addresses of the two times in the result.
    Times(Role, [u64; 2]),
    RestoreDuration(u64, [u8; 16]),
    /// A sleep so short that the task counts as running.
    Nap,
    Piece(Split),
    Wait(Waiting),
    Listening,
}

/// Why a call is being made again.
enum Repeat {
    Piece(Split),
    /// The lock was refused. If no peer could be let to release it, the call is now to block.
    Lock {
        blocks: bool,
    },
}

/// What the tracer remembers about one task.
#[derive(Default)]
pub(super) struct Syscall {
    /// The call as the task made it, but with any paths and addresses that were put in.
    number: i64,
    arguments: Arguments,
    place: [u64; 2],
    pending: Option<Pending>,
    rewriter: Rewriter,
    /// A `bind` has failed as invalid, and is being made again with another address.
    binds_again: bool,
    /// A signal handler may make other calls first, so the place is kept with it.
    repeat: Option<([u64; 2], Repeat)>,
    /// A lock was refused, and the task has not slept since.
    refused: bool,
    busy_handler: BusyHandler,
    last: Option<Event>,
    /// It was kept from changing a database that is not a copy.
    pub was_stopped: bool,
    /// It is reading file events.
    pub listens: bool,
    /// To be sent at the exit. At the entry, one would restart a copy for ever.
    pub signal: Option<i32>,
}

/// What a call's entry is to the observer.
enum Entry {
    Operation(Op, Role),
    /// With the length of the sleep.
    WaitForLock(Duration),
    OtherFileChange(Op),
    Listen,
}

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub observer: &'a dyn Observer,
    pub guard: &'a Guard,
    pub clock: Option<&'a VirtualClock>,
    pub overlay: Option<&'a Overlay>,
    pub sockets: Option<&'a Sockets>,
    /// Whether the process has asked for file events.
    pub watches: bool,
}

impl Syscall {
    pub fn awaits_result(&self) -> bool {
        self.pending.is_some() || self.signal.is_some() || self.rewriter.awaits_result()
    }

    pub fn naps(&self) -> bool {
        matches!(self.pending, Some(Pending::Nap | Pending::RestoreDuration(..)))
    }

    pub fn has_used_database(&self) -> bool {
        self.last.is_some()
    }

    pub fn is_watch(&self) -> bool {
        self.number == libc::SYS_inotify_add_watch
    }

    /// At the entry, before `enter`. Returns what the overlay and the sockets make of the call.
    pub fn begin(&mut self, thread: Thread, call: &SyscallInfo, context: Context) -> Rewrite {
        let (number, arguments) = (call.number_or_result, &call.arguments);
        let is_repeated = (self.number, self.arguments[0]) == (number, arguments[0]);
        (self.number, self.arguments, self.place) = (number, *arguments, call.place);
        self.pending = None;
        match (context.sockets, context.overlay) {
            (Some(sockets), overlay) if sockets::CALLS.contains(&number) => {
                let call = SocketCall { sockets, overlay, thread, arguments };
                let is_new_bind = number == libc::SYS_bind && !is_repeated;
                let first = if is_new_bind { call.reuse_of_given_port() } else { None };
                first.unwrap_or_else(|| call.rewrite(number, self.binds_again))
            }
            (_, Some(overlay)) => super::files::rewrite(overlay, thread, number, arguments),
            _ => Rewrite::Unchanged,
        }
    }

    pub fn enter(&mut self, thread: Thread, rewrite: Rewrite, context: Context) -> Order {
        let (observer, task) = (context.observer, Task(thread.0));
        let is_write = [libc::SYS_write, libc::SYS_writev].contains(&self.number);
        // Only some filters stop at a write to a standard stream, so it is never a pause point.
        if is_write && self.arguments[0] as u32 <= 2 {
            return Order::Proceed;
        }
        match self.rewriter.apply(thread, self.number, self.arguments, rewrite) {
            Some(arguments) => self.arguments = arguments,
            None => return Order::Proceed,
        }
        if let Some(database) =
            changes::endangered(context.guard, thread, self.number, &self.arguments)
        {
            observer.after(Effect::Endangered(database));
            self.was_stopped = true;
            return Order::Fail(libc::EROFS);
        }
        match observer.folder().and_then(|folder| self.decode(thread, &folder, context)) {
            Some(Entry::Operation(op, role)) => {
                return observer.before(task, *self.last.insert(Event { op, role }));
            }
            Some(Entry::OtherFileChange(op)) => return observer.changes_other_file(task, op),
            Some(Entry::WaitForLock(sleep)) => return observer.waits(task, sleep),
            Some(Entry::Listen) => return observer.listens(task),
            None => {}
        }
        match context.clock.and_then(|clock| {
            time::enter(thread, self.number, self.arguments, self.place[1], clock)
        }) {
            Some(Entered::Waits(waiting)) => self.pending = Some(Pending::Wait(waiting)),
            Some(Entered::SetsTimer(call)) => observer.after(Effect::RealTimer(call.into())),
            None => {}
        }
        Order::Proceed
    }

    /// At the entry, in place of the call.
    pub fn fail(&mut self, thread: Thread, errno: i32) {
        let result = match self.pending.take() {
            Some(Pending::Piece(mut split)) => split.advance((-errno).into()),
            _ => None,
        };
        let arguments = self.rewriter.cancel().unwrap_or(self.arguments);
        registers::edit(thread, |registers| registers.set_arguments(arguments));
        registers::skip(thread, result.unwrap_or((-errno).into()));
    }

    fn decode(&mut self, thread: Thread, folder: &Folder, context: Context) -> Option<Entry> {
        let (number, arguments, observer) = (self.number, self.arguments, context.observer);
        let repeat = self.repeat.take_if(|(place, _)| *place == self.place).map(|(_, why)| why);
        let locate = |target, follow| locate(thread, folder, target, &arguments, follow);
        match CALLS.iter().find(|(known, _)| *known == number)?.1 {
            Call::Plain(op, target) => {
                let Some(Located { role, path, .. }) = locate(target, op != Op::Remove) else {
                    let arrives = locate(changes::new_name(number)?, false)?.role == Role::Other;
                    return arrives.then_some(Entry::OtherFileChange(op));
                };
                let changes_it = match op {
                    // A second database's index is rebuilt after a crash.
                    _ if role != Role::Other || path.to_string_lossy().ends_with("-shm") => false,
                    Op::Open => changes::creates(thread, number, &arguments, &path),
                    _ => matches!(op, Op::Write | Op::Truncate | Op::Remove),
                };
                self.pending = match op {
                    Op::Write | Op::Truncate => Some(Pending::OnSuccess(Effect::Wrote(role))),
                    Op::Remove if path.parent() == Some(folder.path()) => {
                        Some(Pending::OnSuccess(Effect::Removed(path)))
                    }
                    Op::Open | Op::Stat => Some(Pending::Open(role)),
                    _ => None,
                };
                Some(if changes_it {
                    Entry::OtherFileChange(op)
                } else {
                    Entry::Operation(op, role)
                })
            }
            Call::Stat { target, buffer, flags } => {
                let times = [offset_of!(libc::stat, st_mtime), offset_of!(libc::stat, st_ctime)];
                let follow = follows(number, flags.map_or(0, |index| arguments[index]));
                let times = times.map(|at| arguments[buffer].wrapping_add(at as u64));
                Some(self.stat(locate(target, follow)?, times))
            }
            Call::Statx => {
                let file = locate(Target::PathAt(0), follows(number, arguments[2]))?;
                Some(self.stat(file, STATX_TIMES.map(|at| arguments[4].wrapping_add(at))))
            }
            Call::Watch => {
                observer.after(Effect::Watches);
                None
            }
            Call::Move(transfer)
                if context.watches
                    && thread
                        .file(arguments[transfer.source] as i32)
                        .is_some_and(|file| file.as_os_str() == "anon_inode:inotify") =>
            {
                (self.listens, self.pending) = (true, Some(Pending::Listening));
                Some(Entry::Listen)
            }
            Call::Move(transfer) => {
                let by_descriptor = |index| locate(Target::Descriptor(index), true);
                let written = transfer.destination.and_then(by_descriptor).map(|file| file.role);
                if let Some(role) = written.filter(|role| *role != Role::Other) {
                    self.pending = Some(Pending::OnSuccess(Effect::Wrote(role)));
                    return Some(Entry::Operation(Op::Write, role));
                }
                let source = by_descriptor(transfer.source).filter(|it| it.role != Role::Other);
                let Some(source) = source else {
                    return written.map(|_| Entry::OtherFileChange(Op::Write));
                };
                if number == libc::SYS_pread64 && source.role == Role::Db {
                    observer.after(Effect::ReadsAt(arguments[3]));
                }
                self.shorten(thread, transfer, &source, folder, repeat);
                Some(Entry::Operation(Op::Read, source.role))
            }
            call @ (Call::Control | Call::Flock) => {
                let role = locate(Target::Descriptor(0), true).map(|file| file.role);
                let op = self.lock(thread, matches!(call, Call::Flock), role.is_some(), repeat)?;
                if matches!(call, Call::Control)
                    && let Some(lock) = RangeLock::read(thread, role?, arguments[2])
                {
                    self.announce_lock(op, lock, observer);
                }
                Some(Entry::Operation(op, role?))
            }
            Call::Sleep(argument) => {
                let absolute = argument == 2 && arguments[1] & libc::TIMER_ABSTIME as u64 != 0;
                self.sleep(thread, arguments[argument], absolute, context)
            }
            Call::Select if arguments[0] == 0 => self.sleep(thread, arguments[4], false, context),
            Call::Select => None,
        }
    }

    fn announce_lock(&mut self, op: Op, lock: RangeLock, observer: &dyn Observer) {
        if let Some(Pending::SetLock(pending)) = &mut self.pending {
            *pending = Some(lock);
            if lock.asks_for_write_lock() {
                observer.after(Effect::WriteLock(LockStage::Asking));
            }
        }
        if op != Op::Unlock {
            return;
        }
        if lock.releases_write_lock() {
            observer.after(Effect::WriteLock(LockStage::Releasing));
        }
        if let Some(role) = lock.guarded_file() {
            observer.after(Effect::Releasing(role));
        }
    }

    fn stat(&mut self, Located { role, by_path, .. }: Located, times: [u64; 2]) -> Entry {
        self.pending = (role != Role::Other).then_some(Pending::Times(role, times));
        Entry::Operation(if by_path { Op::Stat } else { Op::Size }, role)
    }

    fn shorten(
        &mut self,
        thread: Thread,
        transfer: Transfer,
        source: &Located,
        folder: &Folder,
        repeat: Option<Repeat>,
    ) {
        let length = self.arguments[transfer.length];
        let split = match repeat {
            Some(Repeat::Piece(split)) => Some(split),
            _ if length <= folder.page_size || !Role::FILES.contains(&source.role) => None,
            _ => (source.path.metadata().ok())
                .and_then(|file| Split::of(transfer, length, file.len(), folder.page_size)),
        };
        if let Some(split) = split {
            registers::edit(thread, |all| all.set_arguments(split.next_piece(self.arguments)));
            self.pending = Some(Pending::Piece(split));
        }
    }

    /// A blocking lock, on any file, is first tried without blocking: its holder may be paused.
    fn lock(
        &mut self,
        thread: Thread,
        is_flock: bool,
        watched: bool,
        repeat: Option<Repeat>,
    ) -> Option<Op> {
        let command = self.arguments[1] as i32;
        let (unlocks, immediate) = match command {
            _ if is_flock => (command & libc::LOCK_UN != 0, command | libc::LOCK_NB),
            libc::F_GETLK | libc::F_OFD_GETLK => {
                self.pending = watched.then_some(Pending::GetLock(self.arguments[2]));
                return Some(Op::Lock);
            }
            _ => {
                let immediate = match command {
                    libc::F_SETLKW => libc::F_SETLK,
                    libc::F_OFD_SETLKW => libc::F_OFD_SETLK,
                    _ => command,
                };
                (lock_type(thread, self.arguments[2])? == libc::F_UNLCK, immediate)
            }
        };
        if unlocks {
            return Some(Op::Unlock);
        }
        if immediate == command {
            self.pending = watched.then_some(Pending::SetLock(None));
        } else if !matches!(repeat, Some(Repeat::Lock { blocks: true })) {
            let mut arguments = self.arguments;
            arguments[1] = immediate as u64;
            registers::edit(thread, |registers| registers.set_arguments(arguments));
            self.pending = Some(Pending::TriedLock);
        }
        repeat.is_none().then_some(Op::Lock)
    }

    /// Only a wait for a lock becomes a yield. Runtimes sleep for reasons of their own.
    fn sleep(
        &mut self,
        thread: Thread,
        address: u64,
        absolute: bool,
        context: Context,
    ) -> Option<Entry> {
        let original = thread.bytes::<16>(address)?;
        let mut length = Form::Timespec.read(thread, address)?;
        if absolute {
            let real =
                || rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().ok();
            length = length.saturating_sub(context.clock.map(VirtualClock::now).or_else(real)?);
        }
        let observer = context.observer;
        let handler = match self.busy_handler.recognise(length) {
            sleep if observer.counts_every_wait() => sleep,
            _ => BusySleep::No,
        };
        self.pending = (length.is_zero() || handler == BusySleep::Perhaps).then_some(Pending::Nap);
        let backs_off = self.last.is_some_and(|last| matches!(last.role, Role::Shm | Role::Wal))
            && is_wal_backoff(length);
        let waits =
            backs_off || handler == BusySleep::Yes || (self.refused && observer.was_refused());
        if !waits || length > LONGEST_WAIT {
            return None;
        }
        self.refused = false;
        if !backs_off && !observer.shortens_waits() {
            observer.after(Effect::Sleeps(length));
            return None;
        }
        if !thread.write(address, &[0; 16]) {
            return None;
        }
        if let Some(clock) = context.clock {
            clock.advance_to(clock.now() + length);
        }
        self.pending = Some(Pending::RestoreDuration(address, original));
        Some(Entry::WaitForLock(length))
    }

    pub fn leave(&mut self, thread: Thread, Context { observer, clock, .. }: Context) -> Order {
        if let Some(signal) = self.signal.take() {
            thread.signal(signal);
        }
        let (pending, Some(info)) = (self.pending.take(), thread.syscall()) else {
            return Order::Proceed;
        };
        let result = info.number_or_result;
        let failed_with = |errors: &[i32]| errors.iter().any(|errno| -i64::from(*errno) == result);
        if self.rewriter.awaits_result() {
            self.binds_again =
                self.number == libc::SYS_bind && failed_with(&[libc::EINVAL]) && !self.binds_again;
            self.rewriter.leave(thread, result, self.binds_again);
        }
        let Some(pending) = pending else { return Order::Proceed };
        let conflict = failed_with(&[libc::EAGAIN, libc::EACCES]);
        match pending {
            Pending::SetLock(lock) if conflict => {
                self.note_refusal(observer);
                if lock.is_some_and(RangeLock::asks_for_write_lock) {
                    observer.after(Effect::WriteLock(LockStage::Refused));
                } else if lock.is_some_and(RangeLock::asks_for_shared_lock) {
                    observer.after(Effect::SharedLockRefused);
                }
            }
            Pending::SetLock(Some(lock)) if result == 0 => {
                if let Some(role) = lock.guarded_file() {
                    observer.after(Effect::Guarded(role));
                } else if lock.asks_for_write_lock() {
                    observer.after(Effect::WriteLock(LockStage::Taken));
                } else if lock.begins_recovery() {
                    observer.after(Effect::WriteLock(LockStage::Recovering));
                }
            }
            Pending::GetLock(address) if lock_type(thread, address) == Some(libc::F_WRLCK) => {
                self.note_refusal(observer);
            }
            Pending::TriedLock if conflict => {
                observer.after(Effect::LockRefused);
                let order = observer.waits(Task(thread.0), Duration::ZERO);
                self.again(thread, Repeat::Lock { blocks: order != Order::Park });
                return order;
            }
            Pending::TriedLock => self.finish(thread, result),
            Pending::Wait(waiting) => self.finish(
                thread,
                clock.map_or(result, |clock| waiting.leave(thread, &self.arguments, result, clock)),
            ),
            Pending::Listening => self.listens = false,
            Pending::Piece(mut split) => match split.advance(result) {
                Some(whole) => self.finish(thread, whole),
                None => self.again(thread, Repeat::Piece(split)),
            },
            Pending::Open(role) if failed_with(&[libc::EACCES, libc::EROFS, libc::EPERM]) => {
                observer.after(Effect::Denied(role));
            }
            Pending::OnSuccess(effect) if result >= 0 => observer.after(effect),
            Pending::Times(role, addresses) if result >= 0 => {
                let time = observer.time(role);
                let fields = [time.as_secs(), time.subsec_nanos().into()].map(u64::to_ne_bytes);
                for address in addresses {
                    thread.write(address, fields.as_flattened());
                }
            }
            Pending::RestoreDuration(address, original) => drop(thread.write(address, &original)),
            _ => {}
        }
        Order::Proceed
    }

    fn note_refusal(&mut self, observer: &dyn Observer) {
        self.refused = true;
        observer.after(Effect::LockRefused);
    }

    fn again(&mut self, thread: Thread, why: Repeat) {
        registers::edit(thread, |registers| registers.repeat(self.number, self.arguments));
        self.repeat = Some((self.place, why));
    }

    /// The caller may rely on a call's leaving its arguments' registers as they were.
    fn finish(&self, thread: Thread, result: i64) {
        registers::edit(thread, |registers| {
            registers.set_arguments(self.arguments);
            registers.set_result(result);
        });
    }
}

fn follows(_number: i64, flags: u64) -> bool {
    #[cfg(target_arch = "x86_64")]
    if _number == libc::SYS_lstat {
        return false;
    }
    flags & libc::AT_SYMLINK_NOFOLLOW as u64 == 0
}
