//! A pass-through SQLite VFS that reports to the calling thread's observer.
//!
//! The observer runs outside the delegated call, never within it: SQLite holds a process-wide
//! mutex around some system calls, and pausing there would block every peer.

use crate::{Effect, Event, LockStage, Observer, Op, Order, Role, Task};
use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};
use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

thread_local! {
    static OBSERVER: RefCell<Option<Arc<dyn Observer>>> = const { RefCell::new(None) };
}

/// The index's locks begin with those for writing, checkpointing and recovery.
const WAL_WRITE: c_int = 0;
const WAL_RECOVER: c_int = 2;
const FIRST_READ_MARK: c_int = 3;

static REAL: AtomicPtr<sqlite3_vfs> = AtomicPtr::new(std::ptr::null_mut());

/// Runs `work` with the thread's SQLite file operations shown to `observer`, or to nobody.
pub fn observe_thread<T>(observer: Option<Arc<dyn Observer>>, work: impl FnOnce() -> T) -> T {
    let outer = OBSERVER.replace(observer);
    let value = work();
    OBSERVER.set(outer);
    value
}

pub fn thread_observer() -> Option<Arc<dyn Observer>> {
    OBSERVER.try_with(|observer| observer.borrow().clone()).ok().flatten()
}

/// Announces an operation that the calling thread is about to do by other means than SQLite.
pub fn operate(op: Op, path: &Path) -> std::io::Result<Option<Role>> {
    let role =
        thread_observer().and_then(|observer| Some(observer.folder()?.resolve(path, true)?.0));
    announce(op, role).map_or(Ok(role), |errno| Err(std::io::Error::from_raw_os_error(errno)))
}

/// Makes the shim the process's default VFS. Threads with no observer notice nothing.
pub fn install_shim() {
    static INSTALL: Once = Once::new();
    // SAFETY: the default VFS lives for the whole process, and so does the leaked copy. The
    // methods left in the copy are those of the Unix VFS, which ignore their VFS argument.
    INSTALL.call_once(|| unsafe {
        let real = ffi::sqlite3_vfs_find(std::ptr::null());
        REAL.store(real, Ordering::Release);
        let shim = sqlite3_vfs {
            szOsFile: (*real).szOsFile + size_of::<File>() as c_int,
            zName: c"staleproof".as_ptr(),
            xOpen: Some(open),
            xDelete: Some(delete),
            xAccess: Some(access),
            xSleep: Some(sleep),
            ..*real
        };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(shim)), 1);
    });
}

/// The real file follows this header in the same allocation.
#[repr(C, align(8))]
struct File {
    base: sqlite3_file,
    role: Option<Role>,
}

/// Returns the errno with which the operation is to fail, if any.
fn announce(op: Op, role: Option<Role>) -> Option<i32> {
    let (role, observer) = (role?, thread_observer()?);
    if let Order::Fail(errno) = obey(&*observer, observer.before(Task::OWN, Event { op, role })) {
        Some(errno)
    } else {
        None
    }
}

fn obey(observer: &dyn Observer, order: Order) -> Order {
    if order == Order::Park { observer.await_release(Task::OWN) } else { order }
}

fn report(effect: Effect) {
    if let Some(observer) = thread_observer() {
        observer.after(effect);
    }
}

/// # Safety
/// `name` is null or a C string that outlives the result.
unsafe fn path<'a>(name: *const c_char) -> Option<&'a Path> {
    // SAFETY: as the caller promises.
    (!name.is_null())
        .then(|| Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes())))
}

/// SQLite has resolved the links in every name that it passes to a VFS.
fn role_of(path: Option<&Path>) -> Option<Role> {
    thread_observer()?.folder()?.role(path?)
}

macro_rules! real_vfs {
    ($method:ident($($argument:expr),*)) => {{
        let real = REAL.load(Ordering::Acquire);
        (*real).$method.map_or(ffi::SQLITE_MISUSE, |method| method(real, $($argument),*))
    }};
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: ffi::sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes a valid name, and szOsFile aligned bytes: our header and the real
    // file. A file that has methods gets closed even if opening failed, so ours mirror the real's.
    unsafe {
        let role = role_of(path(name));
        let fails = announce(Op::Open, role).is_some();
        let inner: *mut sqlite3_file = file.cast::<File>().add(1).cast();
        (*inner).pMethods = std::ptr::null();
        let status = if fails {
            ffi::SQLITE_CANTOPEN
        } else {
            real_vfs!(xOpen(name, inner, flags, granted))
        };
        let writable = |flags| flags & ffi::SQLITE_OPEN_READWRITE != 0;
        let demoted = status == ffi::SQLITE_OK
            && writable(flags)
            && granted.as_ref().is_some_and(|granted| !writable(*granted));
        if let Some(role) = role
            && (demoted || is_denial(status))
        {
            report(Effect::Denied(role));
        }
        let methods =
            if (*inner).pMethods.is_null() { std::ptr::null() } else { &raw const METHODS };
        file.cast::<File>().write(File { base: sqlite3_file { pMethods: methods }, role });
        status
    }
}

unsafe extern "C" fn delete(_: *mut sqlite3_vfs, name: *const c_char, sync: c_int) -> c_int {
    // SAFETY: SQLite passes a valid name.
    unsafe {
        let role = role_of(path(name));
        announce(Op::Remove, role);
        let status = real_vfs!(xDelete(name, sync));
        if let (ffi::SQLITE_OK, Some(_), Some(path)) = (status, role, path(name)) {
            report(Effect::Removed(path.into()));
        }
        status
    }
}

unsafe extern "C" fn access(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    flags: c_int,
    result: *mut c_int,
) -> c_int {
    // SAFETY: SQLite's arguments are passed on unchanged.
    unsafe {
        if announce(Op::Stat, role_of(path(name))).is_some() {
            return ffi::SQLITE_IOERR_ACCESS;
        }
        real_vfs!(xAccess(name, flags, result))
    }
}

unsafe extern "C" fn sleep(_: *mut sqlite3_vfs, microseconds: c_int) -> c_int {
    let length = Duration::from_micros(microseconds.unsigned_abs().into());
    if let Some(observer) = thread_observer().filter(|observer| observer.shortens_waits()) {
        obey(&*observer, observer.waits(Task::OWN, length));
        return microseconds;
    }
    report(Effect::Sleeps(length));
    // SAFETY: the real VFS is installed before the shim is.
    unsafe { real_vfs!(xSleep(microseconds)) }
}

fn own(op: Op, role: Role) -> Option<Event> {
    Some(Event { op, role })
}

fn shm(op: Op, role: Role) -> Option<Event> {
    (role == Role::Db).then_some(Event { op, role: Role::Shm })
}

fn effect(event: Event, status: c_int) -> Option<Effect> {
    match (event.op, status & 0xff) {
        (Op::Write | Op::Truncate, ffi::SQLITE_OK) => Some(Effect::Wrote(event.role)),
        (_, ffi::SQLITE_BUSY) => Some(Effect::LockRefused),
        (Op::Map, _) if is_denial(status) => Some(Effect::Denied(event.role)),
        _ => None,
    }
}

fn report_guard(guard: Option<Event>, op: Op, effect: fn(Role) -> Effect) {
    if let Some(event) = guard.filter(|event| event.op == op) {
        report(effect(event.role));
    }
}

fn wal_lock_stage(op: Op, locks: std::ops::Range<c_int>, flags: c_int) -> Option<LockStage> {
    if flags & ffi::SQLITE_SHM_EXCLUSIVE == 0 {
        return None;
    }
    match op {
        Op::Lock if locks.contains(&WAL_WRITE) => Some(LockStage::Asking),
        Op::Lock if locks.contains(&WAL_RECOVER) => Some(LockStage::Recovering),
        Op::Unlock if locks.contains(&WAL_WRITE) => Some(LockStage::Releasing),
        _ => None,
    }
}

fn is_denial(status: c_int) -> bool {
    matches!(status & 0xff, ffi::SQLITE_READONLY | ffi::SQLITE_CANTOPEN)
}

/// Defines the method table. Each entry says which event, if any, a call on a watched file is,
/// when it takes or releases a guard, and what else it is about to do.
macro_rules! methods {
    ($($method:ident($($argument:ident: $type:ty),*) => $event:expr $(, guard: $guard:expr)? $(, intent: $intent:expr)?;)*) => {
        static METHODS: sqlite3_io_methods = sqlite3_io_methods {
            iVersion: 3,
            xShmBarrier: Some(barrier),
            $($method: Some({
                unsafe extern "C" fn method(file: *mut sqlite3_file, $($argument: $type),*) -> c_int {
                    // SAFETY: only `open` hands out this table, so `file` is our header followed
                    // by an open real file. SQLite's arguments are passed on unchanged.
                    unsafe {
                        let event: Option<Event> = (*file.cast::<File>()).role.and_then($event);
                        let guard = if false $(|| $guard)? { event } else { None };
                        let intent: Option<Effect> = None $(.or(event.and_then($intent)))?;
                        let asks_to_write = intent == Some(Effect::WriteLock(LockStage::Asking));
                        intent.into_iter().for_each(report);
                        report_guard(guard, Op::Unlock, Effect::Releasing);
                        if event.and_then(|event| announce(event.op, Some(event.role))).is_some() {
                        return ffi::SQLITE_IOERR;
                    }
                        // Watched files are scratch, so they need not reach the disk.
                        if event.is_some_and(|event| event.op == Op::Sync) {
                            return ffi::SQLITE_OK;
                        }
                        let inner: *mut sqlite3_file = file.cast::<File>().add(1).cast();
                        let real = (*(*inner).pMethods).$method;
                        let status = real.map_or(ffi::SQLITE_IOERR, |real| real(inner, $($argument),*));
                        event.and_then(|event| effect(event, status)).into_iter().for_each(report);
                        if status == ffi::SQLITE_OK {
                            report_guard(guard, Op::Lock, Effect::Guarded);
                        }
                        if asks_to_write {
                            let stage = if status == ffi::SQLITE_OK { LockStage::Taken } else { LockStage::Refused };
                            report(Effect::WriteLock(stage));
                        }
                        status
                    }
                }
                method
            }),)*
        };
    };
}

methods! {
    xClose() => |role| own(Op::Close, role);
    xRead(buffer: *mut c_void, size: c_int, offset: i64) => |role| own(Op::Read, role),
        intent: |event| (event.role == Role::Db).then_some(Effect::ReadsAt(offset.unsigned_abs()));
    xWrite(buffer: *const c_void, size: c_int, offset: i64) => |role| own(Op::Write, role);
    xTruncate(size: i64) => |role| own(Op::Truncate, role);
    xSync(flags: c_int) => |role| own(Op::Sync, role);
    xFileSize(size: *mut i64) => |role| own(Op::Size, role);
    xLock(level: c_int) => |role| own(Op::Lock, role), guard: level == ffi::SQLITE_LOCK_SHARED,
        intent: |_| (level == ffi::SQLITE_LOCK_RESERVED).then_some(Effect::WriteLock(LockStage::Asking));
    xUnlock(level: c_int) => |role| own(Op::Unlock, role), guard: level == ffi::SQLITE_LOCK_NONE,
        intent: |_| Some(Effect::WriteLock(LockStage::Releasing));
    xCheckReservedLock(result: *mut c_int) => |role| own(Op::Lock, role);
    xFileControl(control: c_int, argument: *mut c_void) =>
        |role| if control == ffi::SQLITE_FCNTL_HAS_MOVED { own(Op::Stat, role) } else { None };
    xSectorSize() => |_| None;
    xDeviceCharacteristics() => |_| None;
    xShmMap(region: c_int, size: c_int, extend: c_int, mapped: *mut *mut c_void) =>
        |role| shm(Op::Map, role);
    xShmLock(offset: c_int, count: c_int, flags: c_int) =>
        |role| shm(if flags & ffi::SQLITE_SHM_UNLOCK == 0 { Op::Lock } else { Op::Unlock }, role),
        guard: offset >= FIRST_READ_MARK && flags & ffi::SQLITE_SHM_SHARED != 0,
        intent: |event| wal_lock_stage(event.op, offset..offset + count, flags).map(Effect::WriteLock);
    xShmUnmap(remove: c_int) => |role| shm(if remove == 0 { Op::Close } else { Op::Remove }, role);
    xFetch(offset: i64, size: c_int, page: *mut *mut c_void) => |role| own(Op::Map, role);
    xUnfetch(offset: i64, page: *mut c_void) => |_| None;
}

unsafe extern "C" fn barrier(file: *mut sqlite3_file) {
    // SAFETY: as for the other methods.
    unsafe {
        announce(Op::Barrier, (*file.cast::<File>()).role.map(|_| Role::Shm));
        let inner: *mut sqlite3_file = file.cast::<File>().add(1).cast();
        if let Some(real) = (*(*inner).pMethods).xShmBarrier {
            real(inner);
        }
    }
}
