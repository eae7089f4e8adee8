//! What `stat` shows of a database's files.

use staleproof_intercept::Role;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileState {
    pub size: u64,
    pub inode: u64,
    pub modified: (i64, i64),
}

/// The database and its sidecars at one instant, in the order of [`Role::FILES`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Files(pub [Option<FileState>; 4]);

impl Files {
    pub fn size(&self, role: Role) -> Option<u64> {
        self.0[role as usize].map(|file| file.size)
    }

    pub fn has(&self, role: Role) -> bool {
        self.size(role).is_some()
    }

    pub fn wal_holds_data(&self) -> bool {
        self.size(Role::Wal) > Some(0)
    }

    pub fn lone_sidecar(&self) -> bool {
        self.has(Role::Wal) != self.has(Role::Shm)
    }
}
