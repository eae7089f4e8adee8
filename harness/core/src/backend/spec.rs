use super::{How, NamedWrite};
use crate::answers::Patterns;
use crate::contract::Contract;
use crate::database::Database;
use crate::driver::{InProcess, ReaderDriver};
use crate::error::Result;
use crate::halt::Halt;
use crate::process::{Copies, Isolation, Launcher, Program};
use crate::reader::Backend;
use crate::redact::Redactor;
use crate::temporary::Temporary;
use crate::workload::{Statements, Workload};
use staleproof_intercept::Guard;
use staleproof_model::OwnModel;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A backend of any kind, described but not yet started.
#[derive(Clone)]
pub struct BackendSpec {
    /// As `--backend` takes it.
    pub name: String,
    pub database: Database,
    /// The user's own database that the cases start from, by its real path.
    pub original: Option<std::path::PathBuf>,
    pub isolation: Isolation,
    pub copies: Arc<Copies>,
    pub redactor: Redactor,
    pub contract: Contract,
    /// How to read the output of its commands that write.
    pub patterns: Patterns,
    pub driver: Arc<dyn ReaderDriver>,
    pub workload: &'static dyn Workload,
    pub own_reads: Option<&'static dyn OwnModel>,
    /// The application's own writer, which then plays `w1`.
    pub writer: Option<Program>,
    pub writes: Vec<NamedWrite>,
    /// How many copies of the reader may write at once, if not as many as its driver says.
    pub instances: Option<u8>,
    /// The command of the database's `create`.
    pub create: Option<Program>,
    pub timeout: Option<Duration>,
    /// Each listed file's name and SHA-256.
    pub digests: Vec<(String, String)>,
    /// Those files by their real paths. `None` if the backend is not the user's, and has no source to show.
    pub sources: Option<Vec<std::path::PathBuf>>,
    /// Whether child processes are traced, where the system allows it.
    pub trace: bool,
}

impl BackendSpec {
    pub fn in_process(name: &str, backend: Arc<dyn Backend>) -> Self {
        let writes: Vec<_> =
            backend.writes().iter().map(|name| NamedWrite::new(name, How::Reader)).collect();
        let mut contract = backend.contract();
        contract.rules.commits |= !writes.is_empty();
        BackendSpec {
            writes,
            ..BackendSpec::new(name, backend.database(), contract, Arc::new(InProcess(backend)))
        }
    }

    /// Every command that a case or `create` may run.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        let commands = self.writes.iter().filter_map(|write| match &write.how {
            How::Run(program) => Some(program),
            _ => None,
        });
        self.driver.programs().iter().chain(&self.writer).chain(commands).chain(&self.create)
    }

    pub fn needs_overlay(&self) -> bool {
        self.programs().any(Program::needs_overlay)
    }

    /// For processes that may change the databases in `scratch`, and no other.
    pub fn launcher(&self, scratch: &Path, traced: bool, halt: Halt) -> Launcher {
        let guard = Guard { scratch: scratch.into(), original: self.original.clone() };
        Launcher::new(guard, self.isolation.clone(), self.copies.clone(), traced, halt)
    }

    /// A folder for cases. Under an overlay it also takes the programs' own temporary files.
    pub fn temporary(&self, bytes_needed: u64) -> Result<Temporary> {
        if self.needs_overlay() {
            Temporary::executable(bytes_needed)
        } else {
            Temporary::new(bytes_needed)
        }
    }

    pub fn instances(&self) -> u8 {
        self.instances.unwrap_or(self.driver.usual_instances())
    }

    pub fn new(
        name: &str,
        database: Database,
        contract: Contract,
        driver: Arc<dyn ReaderDriver>,
    ) -> Self {
        BackendSpec {
            name: name.into(),
            original: database.from.as_ref().and_then(|path| path.canonicalize().ok()),
            isolation: Isolation::default(),
            copies: Arc::default(),
            redactor: Redactor::for_database(database.from.as_deref()),
            database,
            contract,
            driver,
            patterns: Patterns::default(),
            workload: &Statements,
            own_reads: None,
            writer: None,
            writes: Vec::new(),
            instances: None,
            create: None,
            timeout: None,
            digests: Vec::new(),
            sources: Some(Vec::new()),
            trace: true,
        }
    }
}
