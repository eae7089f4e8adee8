//! The built-in scenarios, embedded so that an installed binary has them. This crate is internal
//! to `staleproof`.

use include_dir::{Dir, include_dir};

static SUITE: Dir = include_dir!("$CARGO_MANIFEST_DIR/suite");

/// Each scenario's name, such as `core/1-immutable`, and its text, in order of name.
pub fn all() -> Vec<(&'static str, &'static str)> {
    let files = SUITE.dirs().flat_map(Dir::files);
    let named = files.filter_map(|file| {
        Some((file.path().to_str()?.strip_suffix(".scenario")?, file.contents_utf8()?))
    });
    let mut scenarios: Vec<_> = named.collect();
    scenarios.sort_unstable();
    scenarios
}
