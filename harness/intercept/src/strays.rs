//! An untraced child can leave its process group, but it keeps its environment.

use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The variable that marks a process as ours. Its value is the owner's scratch folder.
pub const OWNER: &str = "STALEPROOF_OWNER";

/// A stray may fork while it is being looked for.
const MAX_ROUNDS: usize = 8;

/// Kills every process that was started with this mark. Without `/proc` it finds none.
pub fn kill_strays(owner: &Path) {
    let mark = [OWNER.as_bytes(), b"=", owner.as_os_str().as_bytes()].concat();
    let marked = |entry: std::fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = std::fs::read(entry.path().join("environ")).ok()?;
        environment.split(|byte| *byte == 0).any(|variable| variable == mark).then_some(id)
    };
    for _ in 0..MAX_ROUNDS {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let killed =
            entries.filter_map(marked).filter(|id| kill_process(*id, Signal::KILL).is_ok());
        if killed.count() == 0 {
            return;
        }
    }
}
