//! Makes a child traceable between its fork and its exec.

use super::syscall::CALLS;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

const CANNOT_EXECUTE: i32 = 126;

static FILTERS: LazyLock<Result<[BpfProgram; 2], seccompiler::BackendError>> =
    LazyLock::new(|| {
        let compile = |rules, action| {
            let machine = std::env::consts::ARCH.try_into()?;
            SeccompFilter::new(rules, SeccompAction::Allow, action, machine)?.try_into()
        };
        let mut traced = BTreeMap::new();
        for (number, _) in CALLS {
            // The standard streams carry the protocol, not the database.
            let beyond_streams =
                SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Gt, 2)?;
            let rule = (*number == libc::SYS_write).then(|| SeccompRule::new(vec![beyond_streams]));
            traced.insert(*number, rule.transpose()?.into_iter().collect());
        }
        // Operations through io_uring would be invisible. Programs fall back when it is missing.
        let hidden = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
        Ok([
            compile(hidden, SeccompAction::Errno(libc::ENOSYS as u32))?,
            compile(traced, SeccompAction::Trace(0))?,
        ])
    });

/// C strings with the null-terminated pointer array that `execve` wants.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<usize>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let owned: Vec<_> =
            strings.map(|text| CString::new(text.as_ref().as_bytes())).collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr() as usize).chain([0]).collect();
        Ok(Strings { _owned: owned, pointers })
    }
}

/// The hook does the exec itself. If that failed in the standard library, its report to the
/// parent would be a filtered call with no tracer attached yet, and both would wait forever.
pub fn prepare(command: &mut Command) -> io::Result<()> {
    let filters = FILTERS.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    let arguments = Strings::new([command.get_program()].into_iter().chain(command.get_args()))?;
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    variables
        .extend(command.get_envs().filter_map(|(key, value)| Some((key.into(), value?.into()))));
    let environment =
        Strings::new(variables.into_iter().map(|(key, value)| [key, value].join(OsStr::new("="))))?;
    let hook = move || {
        let (arguments, environment) = (&arguments, &environment);
        // SAFETY: PTRACE_TRACEME reads no argument. Both arrays end in null and point at strings
        // that this closure owns.
        unsafe {
            if libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) < 0 {
                return Err(io::Error::last_os_error());
            }
            for filter in filters {
                seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
            }
            let program = arguments.pointers[0] as *const _;
            libc::execve(
                program,
                arguments.pointers.as_ptr().cast(),
                environment.pointers.as_ptr().cast(),
            );
            libc::_exit(CANNOT_EXECUTE)
        }
    };
    // SAFETY: the hook only makes system calls; everything it needs was allocated before the fork.
    unsafe { command.pre_exec(hook) };
    Ok(())
}
