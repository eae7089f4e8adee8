use super::{Backend, Commands, Database, Program};
use crate::contract::Contract;
use std::sync::Arc;
use std::time::Duration;

/// A backend of any kind, described but not yet started.
#[derive(Clone)]
pub struct Subject {
    /// As `--backend` takes it.
    pub name: String,
    pub(crate) database: Database,
    pub(crate) contract: Contract,
    pub(crate) driver: Driver,
    /// The application's own writer, which then plays `w1`.
    pub(crate) writer: Option<Program>,
    pub(crate) timeout: Option<Duration>,
    /// Each listed file's name and SHA-256.
    pub(crate) digests: Vec<(String, String)>,
    /// Whether child processes are traced, where the system allows it.
    pub trace: bool,
}

#[derive(Clone)]
pub enum Driver {
    InProcess(Arc<dyn Backend>),
    Protocol(Program),
    Commands(Arc<Commands>),
}

impl Subject {
    pub fn in_process(name: &str, backend: impl Backend) -> Self {
        Subject::new(
            name,
            backend.database(),
            backend.contract(),
            Driver::InProcess(Arc::new(backend)),
        )
    }

    /// A command reader with the default contract.
    pub fn command(program: Program, database: Database) -> Self {
        let commands =
            Commands::new(vec![program], &[], None, &[]).expect("the defaults are valid");
        let contract = Contract::default().reads([staleproof_model::ReadKind::Run(0)]);
        Subject::new("command", database, contract, Driver::Commands(Arc::new(commands)))
    }

    pub(crate) fn new(name: &str, database: Database, contract: Contract, driver: Driver) -> Self {
        let (name, digests) = (name.into(), Vec::new());
        Subject {
            name,
            database,
            contract,
            driver,
            writer: None,
            timeout: None,
            digests,
            trace: true,
        }
    }

    pub(crate) fn commands(&self) -> Option<&Arc<Commands>> {
        match &self.driver {
            Driver::Commands(commands) => Some(commands),
            _ => None,
        }
    }

    pub(crate) fn is_in_process(&self) -> bool {
        matches!(self.driver, Driver::InProcess(_))
    }
}
