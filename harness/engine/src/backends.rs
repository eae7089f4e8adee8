//! Backends by name.

use crate::{Error, Result};
use staleproof_core::backend::{self, BackendSpec};
use staleproof_core::evidence::Situation;
use std::io::{BufRead, Write};
use std::path::Path;
use strum::VariantArray;

/// The name and the fault of each planted reader, simplest first. `planted:NAME` loads one.
pub fn planted() -> Vec<(&'static str, &'static str)> {
    staleproof_backends::PLANTED.iter().map(|planted| (planted.name, planted.about)).collect()
}

/// The names that [`Harness::require`](crate::Harness::require) takes, besides `all`.
pub fn situations() -> Vec<&'static str> {
    Situation::VARIANTS.iter().copied().map(Situation::name).collect()
}

/// Speaks the reader protocol for a built-in backend, until the input ends.
pub fn serve(backend: &str, input: impl BufRead, output: impl Write) -> Result<()> {
    let unknown = || Err(Error::Usage("only a built-in backend can be served".into()));
    let backend = staleproof_backends::rust_backend(backend).unwrap_or_else(unknown)?;
    staleproof_core::driver::protocol::serve(backend, input, output)
}

pub(crate) fn spec(name: &str) -> Result<BackendSpec> {
    staleproof_backends::spec(name).unwrap_or_else(|| if Path::new(name).exists() { backend::load(name.as_ref()) } else { Err(Error::Usage(format!(
        "there is no backend file {name}; a backend is a file, store, store:locked, planted:NAME or control:NAME"
    ))) })
}
