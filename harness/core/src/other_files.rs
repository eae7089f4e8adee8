//! The files that a program keeps beside its database, such as uploads, indexes and further
//! databases. They are part of each state.

use crate::error::{Doing, Error, Result};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_BYTES: u64 = 256 << 20;

/// By their paths within the folder. A file that has not changed is shared with the earlier state.
#[derive(Clone, Default, PartialEq)]
pub struct OtherFiles(BTreeMap<PathBuf, Entry>);

#[derive(Clone, PartialEq)]
enum Entry {
    Folder,
    File(Arc<Contents>),
}

#[derive(PartialEq)]
struct Contents {
    bytes: Vec<u8>,
    mode: u32,
    digest: [u8; 32],
}

/// What becomes of one name directly in the folder.
#[derive(PartialEq)]
pub enum Choice {
    Read,
    AsEarlier,
    LeaveOut,
}

impl OtherFiles {
    /// Links are left out, and so is each database's index, which SQLite rebuilds.
    pub fn read(
        folder: &Path,
        earlier: &OtherFiles,
        choose: impl Fn(&str) -> Choice,
    ) -> Result<Self> {
        let choice =
            |name: &Path| choose(&name.iter().next().unwrap_or_default().to_string_lossy());
        let mut files = earlier.clone();
        files.0.retain(|name, _| choice(name) == Choice::AsEarlier);
        let (mut folders, mut total) = (vec![PathBuf::new()], 0);
        while let Some(parent) = folders.pop() {
            for (name, about) in listing(folder, &parent)? {
                if choice(&name) != Choice::Read || name.to_string_lossy().ends_with("-shm") {
                    continue;
                }
                if about.is_dir() {
                    folders.push(name.clone());
                    files.0.insert(name, Entry::Folder);
                } else if about.is_file() {
                    total += about.len();
                    if total > MAX_BYTES {
                        return Err(Error::Usage(
                            "the files beside the database pass the limit of 256 MiB".into(),
                        ));
                    }
                    let path = folder.join(&name);
                    match fs::read(&path) {
                        Ok(bytes) => {
                            let entry = earlier.file(&name, bytes, about.permissions().mode());
                            files.0.insert(name, entry);
                        }
                        Err(error) if error.kind() == ErrorKind::NotFound => {}
                        Err(error) => return Err(error).doing("read", &path),
                    }
                }
            }
        }
        Ok(files)
    }

    fn file(&self, name: &Path, bytes: Vec<u8>, mode: u32) -> Entry {
        match self.0.get(name) {
            Some(Entry::File(old)) if old.bytes == bytes && old.mode == mode => {
                Entry::File(old.clone())
            }
            _ => Entry::File(Arc::new(Contents {
                digest: Sha256::digest(&bytes).into(),
                bytes,
                mode,
            })),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        for (name, entry) in &self.0 {
            let path = folder.join(name);
            match entry {
                Entry::Folder => fs::create_dir(&path).doing("create", &path)?,
                Entry::File(contents) => {
                    fs::write(&path, &contents.bytes).doing("write", &path)?;
                    fs::set_permissions(&path, Permissions::from_mode(contents.mode))
                        .doing("write", &path)?;
                }
            }
        }
        Ok(())
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let size = |entry: &Entry| if let Entry::File(file) = entry { file.bytes.len() } else { 0 };
        self.0.values().map(size).sum()
    }

    pub fn add_to(&self, digest: &mut Sha256) {
        for (name, entry) in &self.0 {
            digest.update(name.as_os_str().as_encoded_bytes());
            digest.update([0]);
            if let Entry::File(contents) = entry {
                digest.update(contents.digest);
            }
        }
    }
}

/// A thread of the program's may remove a file at any time.
fn listing(folder: &Path, parent: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let path = folder.join(parent);
    let entries = match fs::read_dir(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.doing("read", &path)?,
    };
    let described =
        |entry: fs::DirEntry| Some((parent.join(entry.file_name()), entry.metadata().ok()?));
    Ok(entries.flatten().filter_map(described).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_read_kept_or_left_out_and_the_rest_is_written_back() {
        let [source, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let write = |name: &str, text: &str| fs::write(source.path().join(name), text).unwrap();
        fs::create_dir_all(source.path().join("uploads/empty")).unwrap();
        for name in ["app.db", "cache", "second.db-shm", "uploads/a", "uploads/b"] {
            write(name, "old");
        }
        let earlier =
            OtherFiles::read(source.path(), &OtherFiles::default(), |_| Choice::Read).unwrap();
        write("cache", "new");
        write("uploads/a", "new");
        fs::remove_file(source.path().join("uploads/b")).unwrap();
        let choose = |name: &str| match name {
            "app.db" => Choice::LeaveOut,
            "cache" => Choice::AsEarlier,
            _ => Choice::Read,
        };
        OtherFiles::read(source.path(), &earlier, choose).unwrap().write(copy.path()).unwrap();

        let text = |name| fs::read_to_string(copy.path().join(name)).unwrap_or("none".into());
        let texts = ["app.db", "cache", "second.db-shm", "uploads/a", "uploads/b"].map(text);
        assert_eq!(texts, ["none", "old", "none", "new", "none"]);
        assert!(copy.path().join("uploads/empty").is_dir());
    }
}
