//! The seccomp filters that stop a child only at the calls in which the tracer has an interest.

use super::calls::CALLS;
use super::changes::CHANGES;
use super::time::{Form, Kind, TIMED, Timed};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;
use std::sync::LazyLock;

type Compiled<T> = Result<T, BackendError>;

pub static FILTERS: LazyLock<Compiled<[BpfProgram; 2]>> = LazyLock::new(|| {
    let observed = CALLS.iter().map(|(number, _)| *number);
    let guarded = CHANGES.iter().map(|(number, _)| *number);
    // Operations through io_uring would be invisible. Programs fall back when it is missing.
    let hidden = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
    Ok([
        compile(hidden, SeccompAction::Errno(libc::ENOSYS as u32))?,
        stopping_at(observed.chain(guarded))?,
    ])
});

/// Added for a child that has a virtual clock.
pub static TIME_FILTER: LazyLock<Compiled<BpfProgram>> = LazyLock::new(|| {
    let traced = TIMED.iter().map(|(number, call)| Ok((*number, time_rules(*call)?)));
    compile(traced.collect::<Compiled<_>>()?, SeccompAction::Trace(0))
});

/// Added for a child that has an overlay.
pub static OVERLAY_FILTER: LazyLock<Compiled<BpfProgram>> =
    LazyLock::new(|| stopping_at(super::paths::numbers()));

/// Added for a child whose sockets are confined.
pub static SOCKET_FILTER: LazyLock<Compiled<BpfProgram>> =
    LazyLock::new(|| stopping_at(super::sockets::CALLS.into_iter()));

/// Added for a child that may be rewound, which must be seen to name any file.
pub static REWIND_FILTER: LazyLock<Compiled<BpfProgram>> = LazyLock::new(|| {
    let numbers = super::rewind::CALLS.concat().into_iter().chain(super::paths::numbers());
    compile(numbers.map(|number| (number, Vec::new())).collect(), SeccompAction::Trace(0))
});

fn stopping_at(numbers: impl Iterator<Item = i64>) -> Compiled<BpfProgram> {
    let traced = numbers.map(|number| Ok((number, rules(number)?)));
    compile(traced.collect::<Compiled<_>>()?, SeccompAction::Trace(0))
}

/// A wait with no timeout does not stop.
fn time_rules(call: Timed) -> Compiled<Vec<SeccompRule>> {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Gt, Le, MaskedEq, Ne};
    let Timed::Wait(kind, form, place) = call else { return Ok(Vec::new()) };
    let test = |size, test, value| SeccompCondition::new(place as u8, size, test, value);
    let futex = |command: i32| {
        let is_command = SeccompCondition::new(
            1,
            Dword,
            MaskedEq(libc::FUTEX_CMD_MASK as u32 as u64),
            command as u64,
        )?;
        SeccompRule::new(vec![is_command, test(Qword, Ne, 0)?])
    };
    Ok(match (kind, form) {
        (Kind::Futex, _) => vec![futex(libc::FUTEX_WAIT)?, futex(libc::FUTEX_WAIT_BITSET)?],
        (_, Form::Milliseconds) => {
            vec![SeccompRule::new(vec![test(Dword, Gt, 0)?, test(Dword, Le, i32::MAX as u64)?])?]
        }
        _ => vec![SeccompRule::new(vec![test(Qword, Ne, 0)?])?],
    })
}

fn compile(rules: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) -> Compiled<BpfProgram> {
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, action, machine)?.try_into()
}

/// The call stops if any rule holds, or if there is none.
fn rules(number: i64) -> Compiled<Vec<SeccompRule>> {
    let rule = |argument, test, value: i32| {
        let size = SeccompCmpArgLen::Dword;
        SeccompRule::new(vec![SeccompCondition::new(argument, size, test, value as u64)?])
    };
    match number {
        // The standard streams carry the protocol. A write to the database through one of them
        // is no pause point, but shows in the file.
        libc::SYS_write | libc::SYS_writev => Ok(vec![rule(0, SeccompCmpOp::Gt, 2)?]),
        // With no address, it is a plain `send`.
        libc::SYS_sendto => Ok(vec![rule(5, SeccompCmpOp::Gt, 0)?]),
        libc::SYS_mmap => Ok(vec![rule(3, SeccompCmpOp::MaskedEq(libc::MAP_ANONYMOUS as u64), 0)?]),
        libc::SYS_fcntl => {
            let posix = [libc::F_GETLK, libc::F_SETLK, libc::F_SETLKW];
            let by_handle = [libc::F_OFD_GETLK, libc::F_OFD_SETLK, libc::F_OFD_SETLKW];
            posix.into_iter().chain(by_handle).map(|lock| rule(1, SeccompCmpOp::Eq, lock)).collect()
        }
        _ => Ok(Vec::new()),
    }
}
