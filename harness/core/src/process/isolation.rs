//! What keeps one backend's processes away from the user's files and ports, and from other machines.

use super::{Placeholders, Program};
use crate::error::Result;
use crate::temporary::Temporary;
use staleproof_intercept::{Census, Guard, Network, Overlay};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

const DNS_PORT: u16 = 53;
const MAX_NAMED: usize = 5;

/// Clones share what they learn.
#[derive(Clone, Default)]
pub struct Isolation {
    pub network: Arc<Network>,
    /// Where a program that is told no path keeps its database.
    pub usual_database: Arc<OnceLock<PathBuf>>,
    /// Set to find out which databases such a program uses.
    pub census: Option<Arc<Census>>,
    caches: Arc<OnceLock<Arc<Temporary>>>,
}

/// The folder for what runtimes compile. It lasts for as long as someone holds it.
pub fn runtime_caches() -> Result<Arc<Temporary>> {
    static CACHES: Mutex<Weak<Temporary>> = Mutex::new(Weak::new());
    let mut shared = CACHES.lock().unwrap_or_else(PoisonError::into_inner);
    let caches = match shared.upgrade() {
        Some(caches) => caches,
        None => Arc::new(Temporary::on_disk()?),
    };
    *shared = Arc::downgrade(&caches);
    Ok(caches)
}

/// The path with no link in it. Its last parts need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    let path = &std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into());
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}

impl Isolation {
    pub fn new(has_network: bool, usual_database: Option<&Path>) -> Self {
        let usual_database = usual_database.map_or_else(OnceLock::new, |it| real_path(it).into());
        Isolation {
            network: Network::new(has_network),
            usual_database: Arc::new(usual_database),
            ..Isolation::default()
        }
    }

    pub(super) fn overlay(
        &self,
        program: &Program,
        placeholders: &Placeholders,
        guard: &Guard,
    ) -> Result<Overlay> {
        let caches = runtime_caches()?;
        Ok(Overlay {
            database: placeholders.database().into(),
            usual_database: self.usual_database.clone(),
            original: guard.original.clone(),
            project: real_path(&program.folder),
            home: std::env::home_dir().and_then(|home| home.canonicalize().ok()),
            caches: self.caches.get_or_init(|| caches).path().into(),
            scratch: guard.scratch.clone(),
            census: self.census.clone(),
        })
    }

    /// Names the other machines that the program was kept from reaching, if it tried any.
    pub fn refusals(&self) -> Option<String> {
        let name = |address: &SocketAddr| match address.port() {
            DNS_PORT => format!("the name server {}", address.ip()),
            _ => address.to_string(),
        };
        let refused = self.network.refused();
        let mut names: Vec<_> = refused.iter().take(MAX_NAMED).map(name).collect();
        if refused.len() > MAX_NAMED {
            names.push("others".into());
        }
        (!names.is_empty()).then(|| {
            format!(
                "the program was refused a connection to {}. If it may reach other machines \
                 hundreds of times, set `network = true` under [reader]",
                names.join(", ")
            )
        })
    }
}
