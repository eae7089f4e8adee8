//! Answers `getdents64` for a folder whose contents an [`Overlay`] has changed.
//!
//! Entries come in the order of their names' hashes, and the hash of the next one is kept as the
//! descriptor's own position. So a listing survives `dup`, `rewinddir` and removals while it is read.

use super::registers::Arguments;
use super::rewrite::Rewrite;
use super::thread::Thread;
use crate::Overlay;
use std::ffi::OsStr;
use std::fs::FileType;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

/// Above the counters that some file systems use as positions, and below the hashes and end marks
/// of others. The end of the range marks the end of a listing.
const POSITIONS: Range<u64> = 1 << 30..3 << 29;
/// The size of a `linux_dirent64` without its name.
const HEADER_BYTES: usize = 19;

struct Entry<'a> {
    position: u64,
    name: &'a OsStr,
    inode: u64,
    kind: u8,
}

pub fn rewrite(overlay: &Overlay, thread: Thread, arguments: &Arguments) -> Rewrite {
    let (descriptor, capacity) = (arguments[0] as i32, arguments[2] as u32 as usize);
    let Some(listing) = thread.file(descriptor).and_then(|it| overlay.changed_listing(&it)) else {
        return Rewrite::Unchanged;
    };
    let start = match thread.position(descriptor) {
        Some(position) if position == POSITIONS.end => return Rewrite::Answer(0),
        Some(position) if position == 0 || POSITIONS.contains(&position) => position,
        // The kernel has begun this listing.
        _ => return Rewrite::Unchanged,
    };
    let dots = [".", ".."].map(|name| (OsStr::new(name), 1, libc::DT_DIR));
    let named = listing.iter().map(|(name, file)| (&**name, file.inode, type_code(file.kind)));
    let mut entries: Vec<_> = (dots.into_iter().chain(named))
        .map(|(name, inode, kind)| Entry { position: position_of(name), name, inode, kind })
        .filter(|entry| entry.position >= start)
        .collect();
    entries.sort_by_key(|entry| entry.position);

    let (mut bytes, mut next) = (Vec::new(), POSITIONS.end);
    for (index, entry) in entries.iter().enumerate() {
        let following = entries.get(index + 1).map_or(POSITIONS.end, |it| it.position);
        let record = entry.record(following);
        if bytes.len() + record.len() > capacity {
            next = entry.position;
            break;
        }
        bytes.extend(record);
    }
    if bytes.is_empty() && !entries.is_empty() {
        return Rewrite::failure(libc::EINVAL);
    } else if !bytes.is_empty() && !thread.write(arguments[1], &bytes) {
        return Rewrite::failure(libc::EFAULT);
    }
    Rewrite::Substitute {
        number: libc::SYS_lseek,
        arguments: [arguments[0], next, libc::SEEK_SET as u64, 0, 0, 0],
        result: bytes.len() as i64,
    }
}

fn position_of(name: &OsStr) -> u64 {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
    POSITIONS.start + hash % (POSITIONS.end - POSITIONS.start)
}

fn type_code(kind: FileType) -> u8 {
    if kind.is_dir() {
        libc::DT_DIR
    } else if kind.is_file() {
        libc::DT_REG
    } else if kind.is_symlink() {
        libc::DT_LNK
    } else {
        libc::DT_UNKNOWN
    }
}

impl Entry<'_> {
    fn record(&self, next_position: u64) -> Vec<u8> {
        let length = (HEADER_BYTES + self.name.len() + 1).next_multiple_of(8);
        let mut record = [self.inode.to_ne_bytes(), next_position.to_ne_bytes()].concat();
        record.extend((length as u16).to_ne_bytes());
        record.push(self.kind);
        record.extend(self.name.as_bytes());
        record.resize(length, 0);
        record
    }
}
