//! The seccomp filters that stop a child only at the calls in which the tracer has an interest.

use super::calls::CALLS;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;
use std::sync::LazyLock;

type Compiled<T> = Result<T, BackendError>;

pub static FILTERS: LazyLock<Compiled<[BpfProgram; 2]>> = LazyLock::new(|| {
    let traced = CALLS.iter().map(|(number, _)| Ok((*number, rules(*number)?)));
    // Operations through io_uring would be invisible. Programs fall back when it is missing.
    let hidden = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
    Ok([
        compile(hidden, SeccompAction::Errno(libc::ENOSYS as u32))?,
        compile(traced.collect::<Compiled<_>>()?, SeccompAction::Trace(0))?,
    ])
});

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
        libc::SYS_mmap => Ok(vec![rule(3, SeccompCmpOp::MaskedEq(libc::MAP_ANONYMOUS as u64), 0)?]),
        libc::SYS_fcntl => {
            let posix = [libc::F_GETLK, libc::F_SETLK, libc::F_SETLKW];
            let by_handle = [libc::F_OFD_GETLK, libc::F_OFD_SETLK, libc::F_OFD_SETLKW];
            posix.into_iter().chain(by_handle).map(|lock| rule(1, SeccompCmpOp::Eq, lock)).collect()
        }
        _ => Ok(Vec::new()),
    }
}
