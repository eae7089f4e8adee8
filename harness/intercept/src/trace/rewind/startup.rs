//! Watches a program start, up to the call with which it first depends on its case.

use crate::overlay::Lookups;
use crate::shared::Shared;
use crate::trace::locate::named_file;
use crate::trace::paths;
use crate::trace::registers::Arguments;
use crate::trace::rewrite::Rewrite;
use crate::trace::thread::Thread;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

/// What it has printed must fit into a new pipe.
const MAX_PRINTED_BYTES: usize = 32 << 10;

/// The snapshot comes before these: each takes a request, or makes something that cannot be saved.
const ENDS_STARTUP: &[i64] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_inotify_init1,
    libc::SYS_timerfd_create,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_inotify_init,
];

/// A child that may be rewound also stops at these, whatever their arguments.
pub const CALLS: [&[i64]; 2] =
    [ENDS_STARTUP, &[libc::SYS_write, libc::SYS_writev, libc::SYS_exit, libc::SYS_exit_group]];

pub struct Startup {
    scratch: PathBuf,
    /// Its input, output and errors, as `/proc` names them.
    pub(super) streams: [PathBuf; 3],
    /// To its output and its errors.
    pub(super) printed: [Vec<u8>; 2],
    pub(super) lookups: Arc<Lookups>,
}

impl Startup {
    pub(super) fn new(shared: &Shared, streams: &[OwnedFd; 3]) -> Self {
        let name = |stream: &OwnedFd| {
            std::fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd())).unwrap_or_default()
        };
        Startup {
            scratch: shared.guard.scratch.clone(),
            streams: streams.each_ref().map(name),
            printed: Default::default(),
            lookups: Arc::new(Lookups::new(shared.overlay.as_ref())),
        }
    }

    /// For a call's entry. `rewrite` is what an overlay makes of it.
    pub(in crate::trace) fn ends_at(
        &mut self,
        thread: Thread,
        number: i64,
        arguments: &Arguments,
        rewrite: &Rewrite,
    ) -> bool {
        let descriptor = || thread.file(arguments[0] as i32);
        match number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => {
                descriptor().as_ref() == Some(&self.streams[0])
            }
            libc::SYS_write | libc::SYS_writev => {
                let file = descriptor();
                let stream = self.streams[1..].iter().position(|it| Some(it) == file.as_ref());
                stream.is_some_and(|it| self.keep_printed(it, thread, number, arguments).is_none())
            }
            libc::SYS_getdents64 => {
                if let (Some(folder), Some(lookups)) = (descriptor(), self.own_lookups()) {
                    lookups.note_listing(&folder);
                }
                false
            }
            _ => {
                ENDS_STARTUP.contains(&number)
                    || self.leads_to_scratch(rewrite)
                    || self.names_scratch(thread, number, arguments)
            }
        }
    }

    fn own_lookups(&mut self) -> Option<&mut Lookups> {
        Arc::get_mut(&mut self.lookups)
    }

    fn leads_to_scratch(&self, rewrite: &Rewrite) -> bool {
        let Rewrite::Replace(replacements) = rewrite else { return false };
        let scratch = self.scratch.as_os_str().as_bytes();
        replacements.iter().any(|it| it.bytes.windows(scratch.len()).any(|part| part == scratch))
    }

    fn names_scratch(&mut self, thread: Thread, number: i64, arguments: &Arguments) -> bool {
        for file in paths::uses(number, arguments) {
            let Some((path, true)) = named_file(thread, file.target, arguments) else { continue };
            if path.starts_with(&self.scratch) {
                return true;
            } else if let Some(lookups) = self.own_lookups() {
                lookups.note_path(&path);
            }
        }
        false
    }

    /// `None` if there is no room for it.
    fn keep_printed(
        &mut self,
        stream: usize,
        thread: Thread,
        number: i64,
        arguments: &Arguments,
    ) -> Option<()> {
        let mut parts = vec![(arguments[1], arguments[2])];
        if number == libc::SYS_writev {
            let word = |index: u64| thread.bytes(arguments[1] + 8 * index).map(u64::from_ne_bytes);
            let part = |index| word(2 * index).zip(word(2 * index + 1));
            parts = (0..arguments[2]).map(part).collect::<Option<_>>()?;
        }
        let mut all = self.printed[stream].clone();
        for (address, length) in parts {
            let start = all.len();
            let end = start.saturating_add(length as usize);
            if end > MAX_PRINTED_BYTES {
                return None;
            }
            all.resize(end, 0);
            thread.read(address, &mut all[start..])?;
        }
        self.printed[stream] = all;
        Some(())
    }
}
