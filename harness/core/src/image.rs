//! A state: the bytes of a database file, with the program's other files. An image shares with an earlier one each block that has not
//! changed, so a state costs only what differs from the last.

use crate::error::{Doing, Result};
use crate::other_files::OtherFiles;
use crate::temporary::Temporary;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// SQLite's usual page size.
const BLOCK_BYTES: usize = 4096;
const BUFFER_BYTES: usize = 128 << 10;
/// The places in the header of the change counter and of the two fields that go with it. They
/// depend on checkpoints and on who wrote last, and not on the state.
const COUNTERS: [Range<usize>; 2] = [24..28, 92..100];

#[derive(Clone, Default)]
pub struct Image {
    blocks: Vec<Arc<Block>>,
    /// There is no database file, not even an empty one.
    is_missing: bool,
    other_files: Arc<OtherFiles>,
    /// The folder of the case in which the other files were read.
    home: Option<PathBuf>,
    digest: OnceLock<String>,
}

struct Block {
    bytes: Vec<u8>,
    digest: OnceLock<[u8; 32]>,
}

impl Image {
    pub fn missing() -> Image {
        Image { is_missing: true, ..Image::default() }
    }

    pub fn is_missing(&self) -> bool {
        self.is_missing
    }

    pub fn other_files(&self) -> &OtherFiles {
        &self.other_files
    }

    pub fn with_other_files(self, files: OtherFiles) -> Image {
        Image { other_files: Arc::new(files), digest: OnceLock::new(), ..self }
    }

    pub fn found_in(self, case_folder: &Path) -> Image {
        Image { home: Some(case_folder.into()), ..self }
    }

    /// Rows may name the other files by their absolute paths, as a journal does a second
    /// database's, so a copy goes into their former folder where that is free.
    pub fn former_place_in(&self, scratch: &Temporary) -> Option<PathBuf> {
        let home = self.home.as_ref()?;
        let is_free = home.starts_with(scratch.path()) && !home.exists();
        (is_free && self.other_files.size() > 0).then(|| home.clone())
    }

    /// Whether the two are of one database, whatever their other files.
    pub fn has_pages_of(&self, other: &Image) -> bool {
        self.clone().with_other_files(other.other_files().clone()).digest() == other.digest()
    }

    /// The header holds a 2 at offset 18 then.
    pub fn is_in_wal_mode(&self) -> bool {
        self.blocks.first().is_some_and(|first| first.bytes.get(18) == Some(&2))
    }

    /// Shares what it can with `earlier`, and has its other files.
    pub fn read(source: impl Read, earlier: &Image) -> io::Result<Image> {
        let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
        let mut blocks = Vec::with_capacity(earlier.blocks.len());
        let mut bytes = Vec::with_capacity(BLOCK_BYTES);
        loop {
            // Most blocks are as they were, and are compared where they lie.
            if let Some(block) = earlier.blocks.get(blocks.len())
                && source.fill_buf()?.get(..BLOCK_BYTES) == Some(&block.bytes)
            {
                source.consume(BLOCK_BYTES);
                blocks.push(block.clone());
                continue;
            }
            bytes.clear();
            if source.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut bytes)? == 0 {
                return Ok(Image {
                    blocks,
                    other_files: earlier.other_files.clone(),
                    ..Image::default()
                });
            }
            blocks.push(earlier.block_with(blocks.len(), &bytes));
        }
    }

    /// Its own block in that place, if that holds these bytes.
    fn block_with(&self, place: usize, bytes: &[u8]) -> Arc<Block> {
        match self.blocks.get(place) {
            Some(block) if block.bytes == bytes => block.clone(),
            _ => Arc::new(Block { bytes: bytes.into(), digest: OnceLock::new() }),
        }
    }

    /// For a file that held this image, and has since changed only in its length and in these
    /// ranges. The result shares what it can with `earlier`, and has its other files.
    pub fn reread(
        &self,
        file: &File,
        changed: &[Range<u64>],
        earlier: &Image,
    ) -> io::Result<Image> {
        let length = file.metadata()?.len() as usize;
        let count = length.div_ceil(BLOCK_BYTES);
        let mut places = BTreeSet::from_iter(self.blocks.len().min(count).saturating_sub(1)..count);
        for range in changed {
            let end = (range.end as usize).div_ceil(BLOCK_BYTES).min(count);
            places.extend(range.start as usize / BLOCK_BYTES..end);
        }
        let mut blocks = self.blocks[..self.blocks.len().min(count)].to_vec();
        for place in places {
            let start = place * BLOCK_BYTES;
            let mut bytes = vec![0; BLOCK_BYTES.min(length - start)];
            file.read_exact_at(&mut bytes, start as u64)?;
            match blocks.get_mut(place) {
                Some(block) => *block = earlier.block_with(place, &bytes),
                None => blocks.push(earlier.block_with(place, &bytes)),
            }
        }
        Ok(Image { blocks, other_files: earlier.other_files.clone(), ..Image::default() })
    }

    /// Writes what differs from the image that the file `holds`.
    pub fn write_over(&self, file: &File, holds: &Image) -> io::Result<()> {
        for (place, block) in self.blocks.iter().enumerate() {
            if holds.blocks.get(place).is_none_or(|old| !Arc::ptr_eq(old, block)) {
                file.write_all_at(&block.bytes, (place * BLOCK_BYTES) as u64)?;
            }
        }
        file.set_len(self.size() as u64)
    }

    /// Its first `bytes`, or all if it is shorter.
    pub fn truncated(&self, bytes: usize) -> Image {
        let mut blocks: Vec<_> =
            self.blocks.iter().take(bytes.div_ceil(BLOCK_BYTES)).cloned().collect();
        if let (true, Some(last)) = (bytes < self.size(), blocks.len().checked_sub(1)) {
            blocks[last] =
                self.block_with(last, &self.blocks[last].bytes[..bytes - last * BLOCK_BYTES]);
        }
        Image { blocks, other_files: self.other_files.clone(), ..Image::default() }
    }

    pub fn load(path: &Path, earlier: &Image) -> Result<Image> {
        File::open(path).and_then(|file| Image::read(file, earlier)).doing("read", path)
    }

    pub fn write(&self, destination: impl Write) -> io::Result<()> {
        let mut destination = BufWriter::with_capacity(BUFFER_BYTES.min(self.size()), destination);
        self.blocks.iter().try_for_each(|block| destination.write_all(&block.bytes))?;
        destination.flush()
    }

    /// Writes the database alone.
    pub fn save(&self, path: &Path) -> Result<()> {
        if self.is_missing {
            return Ok(());
        }
        File::create(path).and_then(|file| self.write(file)).doing("write", path)
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.blocks
            .last()
            .map_or(0, |last| (self.blocks.len() - 1) * BLOCK_BYTES + last.bytes.len())
    }

    /// The header holds it at offset 16, with 1 for 65,536.
    pub fn page_size(&self) -> u64 {
        match self.blocks.first().and_then(|first| first.bytes.get(16..18)) {
            Some([high @ (1..), 0]) => u64::from(*high) << 8,
            _ => 1 << 16,
        }
    }

    /// The numbers of the pages that may differ from those of `earlier`.
    pub fn changed_pages(&self, earlier: &Image) -> BTreeSet<u64> {
        let (mut pages, page_size) = (BTreeSet::new(), self.page_size());
        for (index, block) in self.blocks.iter().enumerate() {
            if earlier
                .blocks
                .get(index)
                .is_none_or(|old| !Arc::ptr_eq(old, block) && old.bytes != block.bytes)
            {
                let start = (index * BLOCK_BYTES) as u64;
                pages.extend(
                    start / page_size + 1..=(start + BLOCK_BYTES as u64 - 1) / page_size + 1,
                );
            }
        }
        pages
    }

    /// The same for two images of one state.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            let mut header =
                self.blocks.first().map(|first| first.bytes.clone()).unwrap_or_default();
            for place in COUNTERS {
                if let Some(counter) = header.get_mut(place) {
                    counter.fill(0);
                }
            }
            let mut whole = Sha256::new_with_prefix(header);
            for block in self.blocks.iter().skip(1) {
                whole.update(block.digest.get_or_init(|| Sha256::digest(&block.bytes).into()));
            }
            whole.update([u8::from(self.is_missing)]);
            self.other_files.add_to(&mut whole);
            hex::encode(whole.finalize())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_image_holds_only_its_own_changes_and_is_written_whole() {
        let mut bytes = vec![7; 3 * BLOCK_BYTES + 10];
        let first = Image::read(&bytes[..], &Image::default()).unwrap();
        bytes[BLOCK_BYTES] = 8;
        let second = Image::read(&bytes[..], &first).unwrap();
        let pairs = first.blocks.iter().zip(&second.blocks);
        let shared: Vec<_> = pairs.map(|(old, new)| Arc::ptr_eq(old, new)).collect();
        assert_eq!(shared, [true, false, true, true]);
        assert_ne!(first.digest(), second.digest());

        let mut written = Vec::new();
        second.write(&mut written).unwrap();
        assert!(written == bytes && second.size() == bytes.len());
    }

    #[test]
    fn a_file_is_patched_into_any_image_and_reread_after_any_change() {
        let image = |bytes: &[u8], earlier: &Image| Image::read(bytes, earlier).unwrap();
        let (file, mut holds) = (tempfile::tempfile().unwrap(), Image::default());
        for (length, byte) in
            [(3 * BLOCK_BYTES, 1), (2 * BLOCK_BYTES + 512, 2), (5 * BLOCK_BYTES, 3)]
        {
            let mut bytes = vec![7; length];
            bytes[BLOCK_BYTES] = byte;
            let patched = image(&bytes, &holds);
            patched.write_over(&file, &holds).unwrap();
            bytes[200] = byte;
            bytes.extend([byte; 512]);
            file.write_all_at(&[byte], 200).unwrap();
            file.write_all_at(&[byte; 512], length as u64).unwrap();
            holds = patched.reread(&file, std::slice::from_ref(&(200..201)), &holds).unwrap();
            let mut on_disk = vec![0; bytes.len()];
            file.read_exact_at(&mut on_disk, 0).unwrap();
            assert_eq!(on_disk, bytes);
            assert_eq!(holds.digest(), image(&bytes, &Image::default()).digest());
            assert_eq!(holds.truncated(length).digest(), image(&bytes[..length], &holds).digest());
        }
    }

    #[test]
    fn the_change_counter_is_no_part_of_a_state() {
        let with_byte_set = |place: usize| {
            let mut bytes = vec![0; BLOCK_BYTES];
            bytes[place] = 1;
            Image::read(&bytes[..], &Image::default()).unwrap().digest().to_owned()
        };
        assert_eq!(with_byte_set(27), with_byte_set(95));
        assert_ne!(with_byte_set(27), with_byte_set(28));
    }
}
