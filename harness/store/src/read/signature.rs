//! What tells one quiet state of the main file from another.

use super::files::{FileStat, Files};
use super::lock::read_bytes;
use crate::Result;
use crate::tables::meta;
use rusqlite::{Connection, OptionalExtension};

const HEADER_BYTES: i32 = 100;
/// The first byte of a page that holds a table's rows and points to no other.
const TABLE_LEAF: u8 = 0x0d;
/// Even the smallest page keeps a value of this length whole.
const SURELY_INLINE: usize = 400;
const PRAGMAS: [&str; 5] =
    ["schema_version", "page_count", "freelist_count", "user_version", "application_id"];

/// Offsets in the file, each with the bytes there.
type Image = [(i64, Vec<u8>); 2];

/// There is no value for a failed read, so a failure can never compare equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    stat: FileStat,
    pragmas: [i64; 5],
    /// The counter, and a random token that differs even when a restore brings the counter back.
    generation: [Option<String>; 2],
    /// Of the pragmas and the generation. `None` if that is not in one page that the schema names.
    image: Option<Image>,
}

impl Signature {
    /// `fresh` must be an immutable connection that has cached no page yet.
    pub(super) fn read(files: &Files, fresh: &Connection) -> Result<Self> {
        let stat = files.stat()?;
        let mut pragmas = [0; 5];
        for (value, name) in pragmas.iter_mut().zip(PRAGMAS) {
            *value = fresh.pragma_query_value(None, name, |row| row.get(0))?;
        }
        let generation = [meta(fresh, "write_generation")?, meta(fresh, "write_token")?];
        let is_inline = generation.iter().flatten().all(|value| value.len() <= SURELY_INLINE);
        let image = if is_inline { image(fresh)? } else { None };
        Ok(Signature { stat, pragmas, generation, image })
    }

    /// Whether it is still the file's. The header holds the schema's version, so while that is
    /// unchanged `meta` has the same root. Equal bytes then spare us a new connection, which
    /// would parse the schema.
    pub(super) fn holds(&self, files: &Files, kept: &Connection) -> Result<bool> {
        let mut is_same = self.image.is_some() && files.stat()? == self.stat;
        for (offset, bytes) in self.image.iter().flatten() {
            is_same = is_same && read_bytes(kept, *offset, bytes.len() as i32)? == *bytes;
        }
        if is_same {
            return Ok(true);
        }
        let now = Signature::read(files, &files.connect(true)?)?;
        Ok(self.compare(&now).iter().all(|(_, differs)| !differs))
    }

    pub(super) fn stat(&self) -> FileStat {
        self.stat
    }

    /// Each component's name, and whether it differs in `other`.
    pub fn compare(&self, other: &Signature) -> Vec<(&'static str, bool)> {
        let (ours, theirs) = (self.stat, other.stat);
        let mut components = vec![
            ("device", ours.device != theirs.device),
            ("inode", ours.inode != theirs.inode),
            ("size", ours.size != theirs.size),
            ("mtime", ours.modified != theirs.modified),
            ("ctime", ours.changed != theirs.changed),
        ];
        let pragmas = self.pragmas.iter().zip(other.pragmas).map(|(ours, theirs)| *ours != theirs);
        components.extend(PRAGMAS.into_iter().zip(pragmas));
        components.push(("generation", self.generation != other.generation));
        components
    }
}

fn image(connection: &Connection) -> Result<Option<Image>> {
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'meta' AND rootpage > 1";
    let found =
        connection.query_row(sql, [], |row| Ok((row.get::<_, u32>(0)?, row.get::<_, i32>(1)?)));
    let Some((root, page_size)) = found.optional()? else { return Ok(None) };
    let offset = i64::from(root - 1) * i64::from(page_size);
    let (header, page) =
        (read_bytes(connection, 0, HEADER_BYTES)?, read_bytes(connection, offset, page_size)?);
    Ok((page.first() == Some(&TABLE_LEAF)).then_some([(0, header), (offset, page)]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FILE_NAME, Writer};

    #[test]
    fn the_image_is_the_page_of_the_generation_and_does_not_outweigh_the_stat() {
        let folder = tempfile::tempdir().unwrap();
        Writer::open(&folder).unwrap().create_collection("c").unwrap();
        let files = Files::at(&folder.path().join(FILE_NAME), FileStat::of).unwrap();
        let connection = files.connect(true).unwrap();
        let mut signature = Signature::read(&files, &connection).unwrap();
        let ([_, (_, page)], [_, token]) =
            (signature.image.as_ref().unwrap(), &signature.generation);
        let row = format!("write_token{}", token.as_ref().unwrap());
        assert!(page.windows(row.len()).any(|bytes| bytes == row.as_bytes()));
        assert!(signature.holds(&files, &connection).unwrap());
        signature.stat.modified += 1;
        assert!(!signature.holds(&files, &connection).unwrap());
    }
}
