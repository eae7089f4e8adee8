//! Reads the files that users type.

use crate::error::{Doing, Error, Result};
use std::io::Read;
use std::path::Path;

/// The limit for scenario and backend files.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).doing("read", path)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).doing("read", path)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::Usage(format!("{} is larger than the limit of 1 MiB", path.display())));
    }
    String::from_utf8(bytes).map_err(|_| {
        Error::Usage(format!("{} is not UTF-8 text; save it as UTF-8", path.display()))
    })
}
