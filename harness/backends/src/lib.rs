//! The backends that come with staleproof: its store, the planted faults and their controls. This
//! crate is internal to `staleproof`.

mod planted;
mod store;

pub use planted::{CONTROLS, PLANTED, Planted};
pub use store::VOCABULARY;

use staleproof_core::backend::BackendSpec;
use staleproof_core::scenario::{NamedScenario, Scenario};
use staleproof_core::text::suggest;
use staleproof_core::{Backend, Error, Result};
use staleproof_store::Strategy;
use std::sync::Arc;

/// `None` if `name` is not that of a built-in backend, and so may be a file's.
pub fn rust_backend(name: &str) -> Option<Result<Arc<dyn Backend>>> {
    let (list, wanted) = match name.split_once(':') {
        None if name == "store" => return Some(Ok(Arc::new(store::Store(Strategy::Signature)))),
        Some(("store", "locked")) => return Some(Ok(Arc::new(store::Store(Strategy::Locked)))),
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

/// Knows the words of every built-in backend. `name` stands for the file in error messages.
pub fn parse(text: &str, name: &str) -> Result<Scenario> {
    Scenario::parse(text, name, &VOCABULARY)
}

pub fn built_in_scenarios() -> Vec<NamedScenario> {
    let named = |(name, text): (&str, &str)| NamedScenario {
        name: name.into(),
        scenario: parse(text, name).expect("the built-in scenarios are tested"),
        pinned: None,
        built_in: true,
    };
    staleproof_scenarios::all().into_iter().map(named).collect()
}
