//! Facts and settings of the calling process and thread.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Declares a function that runs before `main` in every program that links the calling crate.
#[macro_export]
macro_rules! before_main {
    ($name:ident, $function:path) => {
        // SAFETY: the loader calls each pointer in this section once, with no other thread yet.
        #[used]
        #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
        #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
        static $name: extern "C" fn() = $function;
    };
}

/// SQLite's memory statistics take one mutex at every allocation, so workers would queue for it.
extern "C" fn configure_sqlite() {
    // SAFETY: this option takes one int, and before `main` no other thread can be using SQLite.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}

before_main!(CONFIGURE_SQLITE, configure_sqlite);

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Lock {
    Unlocked,
    Shared,
    Exclusive,
}

/// The strongest lock that another process holds on the file.
///
/// This opens and closes the file, which drops every lock that the calling process has on it.
pub fn strongest_lock(path: &Path) -> io::Result<Lock> {
    let file = match std::fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Lock::Unlocked),
        file => file?,
    };
    for (wanted, held) in [(libc::F_RDLCK, Lock::Exclusive), (libc::F_WRLCK, Lock::Shared)] {
        // SAFETY: all zeros is a valid flock that spans the whole file; F_GETLK only fills it in.
        let conflict = unsafe {
            let mut lock: libc::flock = std::mem::zeroed();
            lock.l_type = wanted as _;
            if libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &raw mut lock) < 0 {
                return Err(io::Error::last_os_error());
            }
            lock.l_type != libc::F_UNLCK as libc::c_short
        };
        if conflict {
            return Ok(held);
        }
    }
    Ok(Lock::Unlocked)
}

/// Takes away root's right to ignore file modes, from this thread and from what it starts.
pub fn obey_file_modes() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
        let mut sets = capabilities(None)?;
        if sets.permitted.contains(CapabilitySet::DAC_OVERRIDE) {
            // Or else root would regain it at exec.
            rustix::thread::set_no_new_privs(true)?;
            for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
                set.remove(CapabilitySet::DAC_OVERRIDE);
            }
            set_capabilities(None, sets)?;
        }
    }
    #[cfg(not(target_os = "linux"))]
    if rustix::process::geteuid().is_root() {
        return Err(io::Error::other("root can write to a read-only folder"));
    }
    Ok(())
}

/// The core that the scheduler has chosen for this thread, and so probably an idle one.
pub fn current_core() -> usize {
    #[cfg(target_os = "linux")]
    return rustix::thread::sched_getcpu();
    #[cfg(not(target_os = "linux"))]
    0
}

/// Keeps this thread and all it starts on the `index`th allowed core. Only one actor runs at a
/// time, and a hand-off within a core costs a fraction of one between cores.
pub fn pin_to_core(index: usize) {
    #[cfg(target_os = "linux")]
    if let Ok(allowed) = rustix::thread::sched_getaffinity(None) {
        use rustix::thread::CpuSet;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
        let mut one = CpuSet::new();
        one.set(cores[index % cores.len()]);
        // Pinning only saves time, so a refusal is no error.
        let _ = rustix::thread::sched_setaffinity(None, &one);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = index;
}

/// The cores on which a thread may run.
pub(crate) struct Cores(#[cfg(target_os = "linux")] Option<rustix::thread::CpuSet>);

impl Cores {
    pub fn current() -> Self {
        Cores(
            #[cfg(target_os = "linux")]
            rustix::thread::sched_getaffinity(None).ok(),
        )
    }

    /// Moves the task there, or with 0 the calling thread. That only saves time, so it may fail.
    pub fn give_to(&self, _task: i32) {
        #[cfg(target_os = "linux")]
        if let Some(cores) = &self.0 {
            let _ = rustix::thread::sched_setaffinity(rustix::process::Pid::from_raw(_task), cores);
        }
    }
}
