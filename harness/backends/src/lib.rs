//! The backends that come with staleproof: its store, the planted faults and their controls. This
//! crate is internal to `staleproof`.

mod planted;
mod store;

pub use planted::{CONTROLS, PLANTED, Planted};

use staleproof_core::backend::BackendSpec;
use staleproof_core::text::suggest;
use staleproof_core::{Backend, Error, Result};
use staleproof_store::Strategy;
use std::sync::Arc;

/// `None` if `name` is not that of a built-in backend, and so may be a file's.
pub fn rust_backend(name: &str) -> Option<Result<Arc<dyn Backend>>> {
    let (list, wanted) = match name.split_once(':') {
        None if name == "store" => return Some(Ok(Arc::new(store::Store(Strategy::Signature)))),
        Some(("store", "locked")) => return Some(Ok(Arc::new(store::Store(Strategy::Locked)))),
        // A released name for the same reader.
        Some(("planted", "fingerprint-inside-commit")) => (PLANTED, "fingerprints-both-files"),
        Some(("planted", wanted)) => (PLANTED, wanted),
        Some(("control", wanted)) => (CONTROLS, wanted),
        _ => return None,
    };
    let found = list.iter().find(|planted| planted.name == wanted);
    Some(found.map(|planted| Arc::new(*planted) as _).ok_or_else(|| {
        let names: Vec<_> = list.iter().map(|planted| planted.name).collect();
        Error::Usage(format!("there is no backend {name}; {}", suggest(wanted, &names)))
    }))
}

pub fn spec(name: &str) -> Option<Result<BackendSpec>> {
    Some(rust_backend(name)?.map(|rust_backend| {
        let plain = BackendSpec { sources: None, ..BackendSpec::in_process(name, rust_backend) };
        if name.starts_with("store") { store::with_own_parts(plain) } else { plain }
    }))
}
