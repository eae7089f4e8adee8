//! The bytes of the database's files before a reader ran. Comparing them shows a write however it
//! was made: through a mapping, an inherited descriptor or a call that is not traced.

use crate::files::Files;
use staleproof_intercept::Role;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A larger file is judged by its size, its real time and the writes that were traced.
const MAX_COMPARED_BYTES: u64 = 4 << 20;

struct Watched {
    role: Role,
    inode: u64,
    file: File,
    bytes: Option<Vec<u8>>,
}

/// Every file stays open until the case ends: closing one would drop this process's locks on it.
#[derive(Default)]
pub struct Contents(Vec<Watched>);

impl Contents {
    pub fn remember(&mut self, paths: &[PathBuf; 4], files: &Files) {
        self.0.iter_mut().for_each(|watched| watched.bytes = None);
        // SQLite takes no lock on a WAL or a journal.
        self.0.retain(|watched| watched.role == Role::Db);
        for role in [Role::Db, Role::Wal, Role::Journal] {
            let state = files.0[role as usize].filter(|state| state.size <= MAX_COMPARED_BYTES);
            let Some(state) = state else { continue };
            if self.0.iter().all(|watched| watched.inode != state.inode) {
                let file = File::open(&paths[role as usize]).ok();
                self.0.extend(file.map(|file| Watched {
                    role,
                    inode: state.inode,
                    file,
                    bytes: None,
                }));
            }
            if let Some(watched) = self.0.iter_mut().find(|watched| watched.inode == state.inode) {
                watched.bytes = read(&watched.file, state.size as usize);
            }
        }
    }

    pub fn has_changed(&self, role: Role) -> Option<bool> {
        self.0.iter().filter(|watched| watched.role == role).find_map(|watched| {
            let before = watched.bytes.as_ref()?;
            Some(read(&watched.file, before.len()).as_ref() != Some(before))
        })
    }
}

fn read(file: &File, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, 0).ok().map(|()| bytes)
}
